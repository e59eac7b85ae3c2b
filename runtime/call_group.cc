#include "runtime/call_group.h"

#include <thread>

#include "base/thread.h"

namespace yali {
namespace {

thread_local std::unique_ptr<CallGroup> current;

// The result of an API call that this thread has just made.
Status StatusOf(yaliResult_t result) {
  return result == yaliSuccess ? Status() : Status(static_cast<Code>(result), LastError(nullptr));
}

template <typename Body>
Status On(yaliComm_t comm, const Body& body) {
  return StatusOf(With(comm, "yaliGroupEnd", body));
}

// Something that may wait for other ranks, which may in turn be waiting for another task of the same thread.
struct Task {
  yaliComm_t comm;
  std::function<Status()> body;
  Status outcome{};
};

// A task that cannot get a thread fails its communicator, since the peers will make its calls.
void RunTogether(std::vector<Task>& tasks, bool first_here) {
  std::vector<std::thread> threads;
  threads.reserve(tasks.size());
  const Cleanup join([&] { std::ranges::for_each(threads, &std::thread::join); });
  const auto run = [](Task& task) noexcept {
    try {
      task.outcome = task.body();
    } catch (const std::bad_alloc&) {
      task.outcome = {Code::kOutOfMemory, {}};
    }
  };
  for (size_t index = first_here ? 1 : 0; index < tasks.size(); ++index) {
    Task& task = tasks[index];
    Result<std::thread> thread = StartThreadWithoutSignals([&task, run] { run(task); });
    if (thread.ok()) {
      threads.push_back(std::move(*thread));
    } else if (task.comm == nullptr) {
      task.outcome = StatusOf(Record(nullptr, thread.status()));
    } else {
      task.outcome = On(task.comm, [&](Communicator& one) { return one.health().Refuse(thread.status()); });
    }
  }
  if (first_here && !tasks.empty()) run(tasks[0]);
}

}  // namespace

CallGroup* CallGroup::Current() { return current.get(); }

Status CallGroup::Start() {
  if (current == nullptr) current = std::make_unique<CallGroup>();
  if (current->depth_ == kMaxGroupDepth)
    return Error(Code::kInvalidUsage, "yaliGroupStart: {} groups are open already", kMaxGroupDepth);
  ++current->depth_;
  return {};
}

yaliResult_t CallGroup::End() {
  if (current == nullptr)
    return Record(nullptr, Error(Code::kInvalidUsage, "yaliGroupEnd: this thread has no open group"));
  if (--current->depth_ != 0) return yaliSuccess;
  const std::unique_ptr<CallGroup> group = std::move(current);
  group->RunSetUps();
  group->EnqueueOnGpus();
  group->RunOnHost();
  // In the child of a fork the communicators go on in the parent.
  for (Strand& strand : group->strands_) {
    if (strand.doomed != nullptr && strand.doomed->communicator->Inherited()) (void)strand.doomed.release();
  }
  return group->failure_.ok() ? yaliSuccess : Recall(group->failure_);
}

Result<CallGroup::Strand*> CallGroup::Enter(yaliComm_t comm) {
  if (calls_ == kMaxGroupCalls) {
    const Status full = Error(Code::kInvalidUsage, "a group may hold {} calls", kMaxGroupCalls);
    return comm == nullptr ? full : comm->communicator->health().Refuse(full);
  }
  ++calls_;
  const auto known = comm == nullptr ? strands_.end() : std::ranges::find(strands_, comm, &Strand::comm);
  return known != strands_.end() ? &*known : &strands_.emplace_back(Strand{comm});
}

Status CallGroup::Add(yaliComm_t comm, const Call& call, Stream stream) {
  YALI_ASSIGN(Strand* const strand, Enter(comm));
  YALI_ASSIGN(const Work work, comm->communicator->Admit(call));
  strand->collectives.emplace_back(work, stream);
  return {};
}

Status CallGroup::Add(yaliComm_t comm, std::span<const TransferCall> calls, Stream stream) {
  YALI_ASSIGN(Strand* const strand, Enter(comm));
  if (std::ranges::count(strand->streams, stream) == 0) strand->streams.push_back(stream);
  return comm->communicator->Admit(calls, strand->requests);
}

Status CallGroup::AddSetUp(yaliComm_t comm, ApiCall call) {
  YALI_ASSIGN(Strand* const strand, Enter(comm));
  // An init takes its GPU from the context that the program had when it made the call.
  strand->set_ups.emplace_back([call = std::move(call), borrow_context = LendContext()] {
    borrow_context();
    return call();
  });
  return {};
}

bool CallGroup::DestroyLater(yaliComm_t comm) noexcept {
  const auto strand = std::ranges::find(strands_, comm, &Strand::comm);
  if (strand == strands_.end()) return false;
  if (strand->doomed == nullptr) strand->doomed.reset(comm);
  return true;
}

yaliResult_t CallGroup::Note(yaliResult_t result) noexcept {
  if (result == yaliSuccess || !failure_.ok()) return result;
  failure_ = {static_cast<Code>(result), {}};
  Guard(nullptr, [&] {
    failure_ = StatusOf(result);
    return Status();
  });
  return result;
}

bool CallGroup::Holds(yaliComm_t comm) const { return std::ranges::count(strands_, comm, &Strand::comm) != 0; }

void CallGroup::Keep(const Status& status) {
  if (failure_.ok()) failure_ = status;
}

void CallGroup::RunSetUps() {
  std::vector<Task> tasks;
  for (const Strand& strand : strands_) {
    if (strand.set_ups.empty()) continue;
    tasks.push_back({strand.comm, [&strand] {
                       Status first;
                       for (const ApiCall& call : strand.set_ups) {
                         const Status status = StatusOf(call());
                         if (first.ok()) first = status;
                       }
                       return first;
                     }});
  }
  RunTogether(tasks, false);
  for (const Task& task : tasks) Keep(task.outcome);
}

// Calls on one stream run one after another, so all processes take their communicators in the same order. The ranks of
// one communicator take turns, call by call, or the first could fill its queue with kernels that wait for the second.
void CallGroup::EnqueueOnGpus() {
  std::vector<Strand*> strands;
  for (Strand& strand : strands_) {
    if (strand.comm != nullptr && strand.comm->communicator->device() != kHostDevice) strands.push_back(&strand);
  }
  const auto token = [](const Strand* strand) { return strand->comm->communicator->token(); };
  std::ranges::sort(strands, {}, token);
  for (auto first = strands.begin(); first != strands.end();) {
    const std::span<Strand*> ranks(first, std::ranges::upper_bound(strands, token(*first), {}, token));
    size_t calls = 0;
    for (const Strand* strand : ranks) calls = std::max(calls, strand->collectives.size());
    for (size_t index = 0; index < calls; ++index) {
      for (const Strand* strand : ranks) {
        if (index >= strand->collectives.size()) continue;
        const auto& call = strand->collectives[index];
        Keep(On(strand->comm, [&](Communicator& one) { return one.Run(call.first, call.second); }));
      }
    }
    for (Strand* strand : ranks) {
      if (strand->requests.empty()) continue;
      Keep(On(strand->comm, [&](Communicator& one) { return one.Run(std::move(strand->requests), strand->streams); }));
    }
    first += std::ssize(ranks);
  }
}

void CallGroup::RunOnHost() {
  std::vector<Task> tasks;
  for (Strand& strand : strands_) {
    if (strand.comm == nullptr || strand.comm->communicator->device() != kHostDevice) continue;
    const auto add = [&](auto body) {
      tasks.push_back({strand.comm, [&strand, body] { return On(strand.comm, body); }});
    };
    if (!strand.collectives.empty()) {
      add([&strand](Communicator& one) -> Status {
        for (const auto& [work, stream] : strand.collectives) YALI_TRY(one.Run(work, stream));
        return {};
      });
    }
    if (!strand.requests.empty()) add([&strand](Communicator& one) { return one.Run(std::move(strand.requests), {}); });
  }
  RunTogether(tasks, true);
  for (const Task& task : tasks) Keep(task.outcome);
}

}  // namespace yali
