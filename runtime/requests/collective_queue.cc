#include "runtime/requests/collective_queue.h"

#include <sched.h>

#include "base/condition_variable.h"
#include "base/settings.h"
#include "base/thread.h"

namespace yali {

class CollectiveQueue::Entry final : public RequestPart {
 public:
  Entry(CollectiveQueue& queue, Body body, std::shared_ptr<Request> request)
      : RequestPart(std::move(request)), queue_(queue), body_(std::move(body)) {}

  void Run() {
    const Status status = std::exchange(body_, nullptr)();
    const std::lock_guard lock(mutex_);
    Finish(status);
    finished_.notify_all();
  }

  // A small collective takes less time than waking a thread does, so the waiter first runs it or polls.
  void Wait(const Deadline& limit) override {
    constexpr double kPollSeconds = 100e-6;
    if (limit.seconds() >= kNoTimeoutSeconds) RunHere();
    for (const Deadline polling(std::min(kPollSeconds, limit.Remaining())); !done() && !polling.Passed();)
      sched_yield();
    std::unique_lock lock(mutex_);
    while (!done() && !limit.Passed()) finished_.wait_for(lock, std::chrono::duration<double>(limit.Remaining()));
  }

 private:
  // The queue exists as long as this entry is unfinished, and the mutex keeps it unfinished. After that, holding the
  // call lock keeps the queue from closing.
  void RunHere() {
    std::unique_lock lock(mutex_);
    if (done()) return;
    const std::unique_lock calls(queue_.call_mutex_, std::try_to_lock);
    lock.unlock();
    while (calls && !done()) queue_.RunOldest();
  }

  CollectiveQueue& queue_;
  Body body_;
  std::mutex mutex_;
  ConditionVariable finished_;
};

Result<std::shared_ptr<RequestPart>> CollectiveQueue::Start(Body body, std::shared_ptr<Request> request) {
  auto entry = std::make_shared<Entry>(*this, std::move(body), std::move(request));
  {
    const std::lock_guard lock(mutex_);
    if (entries_.size() == kMaxPendingParts) {
      return Error(Code::kInvalidUsage, "a communicator may have {} pending requests with collectives",
                   kMaxPendingParts);
    }
    if (!thread_.joinable()) {
      YALI_ASSIGN(thread_, StartThreadWithoutSignals([this] { RunInBackground(); }));
    }
    entries_.push_back(entry);
    ++queued_;
  }
  started_.notify_one();
  return {std::move(entry)};
}

void CollectiveQueue::RunOldest() {
  std::unique_lock lock(mutex_);
  if (entries_.empty()) return;
  const std::shared_ptr<Entry> entry = std::move(entries_.front());
  entries_.pop_front();
  --queued_;
  lock.unlock();
  entry->Run();
}

void CollectiveQueue::RunInBackground() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      started_.wait(lock, [this] { return closing_ || !entries_.empty(); });
      if (entries_.empty()) return;
    }
    const std::lock_guard calls(call_mutex_);
    RunOldest();
  }
}

void CollectiveQueue::Close() noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) return;
    closing_ = true;
  }
  started_.notify_one();
  thread_.join();
  const std::lock_guard calls(call_mutex_);  // A waiter may still be running the last one.
}

}  // namespace yali
