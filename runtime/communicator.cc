// The way of a call from the program to the engine.
#include "runtime/communicator.h"

namespace yali {
namespace {

constexpr uint32_t kHeapRegion = 1;

}  // namespace

Status Communicator::Run(const Call& call, Stream stream) {
  const std::lock_guard lock(calling_);
  Work work;
  // A refused call fails the communicator, or this rank's next call would be paired with its peers' last.
  if (const Status bad = Prepare(call, work); !bad.ok()) return health_->Refuse(bad.Within(NameOf(call.collective)));
  YALI_TRY(health_->Check());
  return engine_->Run(work, stream);
}

Status Communicator::Prepare(const Call& call, Work& work) {
  YALI_ASSIGN(const Signature signature, SignatureOf(call, size()));
  if (shaped_ != signature) {
    shape_ = ChooseShape(tuning_, signature, size());
    shaped_ = signature;
  }
  const Plan& plan = shape_.plan;
  YALI_TRY(CheckBuffers(call, plan, rank()));
  YALI_ASSIGN(const Location send, LocationOf("send", call.send, SendBytes(plan, rank())));
  YALI_ASSIGN(const Location recv, LocationOf("receive", call.recv, RecvBytes(plan, rank())));
  work = {.header = {signature, 0, send, recv},
          .plan = plan,
          .schedule = shape_.schedule,
          .type = signature.type(),
          .op = signature.op(),
          .send = static_cast<const char*>(call.send),
          .recv = static_cast<char*>(call.recv),
          .device_scalar = nullptr,
          .scalar_bytes = 0};
  return {};
}

Result<Location> Communicator::LocationOf(const char* name, const void* pointer, uint64_t bytes) const {
  if (bytes == 0) return kUnused;
  if (uint64_t offset = 0; heap_->Holds(pointer, offset)) {
    if (bytes > heap_->window().bytes() - offset) {
      return Error(Code::kInvalidArgument, "the {} buffer of {} bytes runs past the end of the heap", name, bytes);
    }
    return heap_published_ ? Locate(kHeapRegion, offset) : kStaged;
  }
  if (const Status bad = engine_->CheckBuffer(pointer, bytes); !bad.ok()) {
    return Error(bad.code(), "the {} buffer {} {}", name, pointer, bad.message());
  }
  return kStaged;
}

Status Communicator::Synchronize(Stream stream) {
  YALI_TRY(engine_->Synchronize(stream));
  return health_->Check();
}

Status Communicator::Allocate(void** pointer, uint64_t bytes) {
  const std::lock_guard lock(calling_);
  YALI_TRY(RefuseDuringCapture("yaliMemAlloc"));
  if (pointer == nullptr) return health_->Refuse(Error(Code::kInvalidArgument, "yaliMemAlloc: `pointer` is NULL"));
  *pointer = nullptr;
  YALI_TRY(health_->Check());
  const Exchange exchange{"yaliMemAlloc", Deadline(facts_[rank()].timeout_seconds)};
  const Result<char*> block = heap_->Allocate(exchange, bytes, [this] { return engine_->Drain(); });
  if (!block.ok()) return FailIfBroken(exchange, block.status());
  if (!heap_published_ && *block != nullptr && engine_->heap_memory().shared()) {
    std::vector<char*> bases(size());
    for (int peer = 0; peer < size(); ++peer) bases[peer] = heap_->window().Part(peer);
    if (const Status set = engine_->SetRegion(kHeapRegion, bases); !set.ok()) return health_->Refuse(set);
    // No rank may name the region in a header before all can find it.
    if (const Status all = links_->Barrier(exchange); !all.ok()) return health_->Fail(all);
    heap_published_ = true;
  }
  *pointer = *block;
  return {};
}

Status Communicator::Free(void* pointer) {
  YALI_TRY(RefuseDuringCapture("yaliMemFree"));
  return pointer == nullptr ? Status() : heap_->Free(pointer).Within("yaliMemFree");
}

Status Communicator::RefuseDuringCapture(const char* name) const {
  if (!engine_->Capturing()) return {};
  return Error(Code::kInvalidUsage, "{} cannot be called while a graph is being captured", name);
}

// After a failure that they agreed on, all ranks are here, and the links still work.
Status Communicator::FailIfBroken(const Exchange& exchange, const Status& status) {
  if (status.code() == Code::kTimeout) return health_->Fail(status);
  const Status links = links_->Barrier({"giving up", exchange.deadline});
  if (links.ok()) return status;
  return health_->Fail(status.ranks().empty() ? links : status);
}

}  // namespace yali
