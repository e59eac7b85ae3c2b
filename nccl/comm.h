// What stands behind an ncclComm_t: one of Yali's communicators, and the stages of life that NCCL gives it.
#ifndef YALI_NCCL_COMM_H_
#define YALI_NCCL_COMM_H_

#include <unistd.h>

#include "nccl/errors.h"
#include "nccl/gpu.h"
#include "nccl/tickets.h"

namespace yali::nccl {

class Comm {
 public:
  enum class Stage { kStarting, kStillborn, kRunning, kFinalized, kRevoked };

  Comm(int device, bool blocking) : device_(device), blocking_(blocking) {}
  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;
  ~Comm() { yaliCommDestroy(inner_); }

  static Result<std::shared_ptr<Comm>> Make(int device, bool blocking) {
    auto comm = std::make_shared<Comm>(device, blocking);
    if (device != YALI_DEVICE_HOST) YALI_TRY(comm->watch_.Start(device));
    return comm;
  }

  int device() const { return device_; }
  bool blocking() const { return blocking_; }
  Stage stage() const { return stage_; }
  Tickets<size_t>& registrations() { return registrations_; }

  // Yali's init writes here. Only after Started may another thread read it.
  yaliComm_t& inner() { return inner_; }
  // `failure` counts only if there is no communicator: in a group it may be another call's.
  void Started(const Status& failure) {
    if (inner_ == nullptr) failure_ = failure;
    stage_ = inner_ != nullptr ? Stage::kRunning : Stage::kStillborn;
  }

  Status CheckStarted(const char* function) const {
    const Stage stage = stage_;
    if (stage == Stage::kStillborn) return failure_;
    if (stage != Stage::kStarting) return {};
    return Refuse(Code::kInvalidUsage, "{}: the communicator's init has not finished", function);
  }

  Status CheckRunning(const char* function) const {
    YALI_TRY(CheckStarted(function));
    if (stage_ == Stage::kRunning) return {};
    return Refuse(Code::kInvalidUsage, "{}: the communicator has been {}", function,
                  stage_ == Stage::kRevoked ? "revoked" : "finalized");
  }

  // Asking counts as reading the error. The program that has revoked a communicator knows what became of its calls.
  Status Failure() const {
    const Stage stage = stage_;
    if (stage == Stage::kStarting || stage == Stage::kRevoked) return {};
    return stage == Stage::kStillborn ? failure_ : StatusOf(yaliCommGetAsyncError(inner_));
  }

  bool InProgress() const {
    return stage_ == Stage::kStarting || (!blocking_ && stage_ == Stage::kFinalized && Busy());
  }

  // Around each call, until it has run on the host or is on its stream. A call that finds the communicator failed
  // enqueues nothing, so Yali would not hold its stream.
  void BeginCall() { ++calls_; }
  void EndCall(yaliStream_t stream, bool failed) {
    watch_.Follow(stream, failed && !Failure().ok());
    --calls_;
  }

  bool Busy() const { return calls_ != 0 || watch_.Pending(); }
  bool MayBeBusy() const { return Busy() || watch_.Blind(); }

  // Waits for this rank's calls, or until a failure holds them.
  Status Flush() const {
    const auto holding = [this] { return watch_.Released() ? Status() : Failure(); };
    for (; Busy(); usleep(100)) YALI_TRY(holding());
    return watch_.Blind() ? holding() : Status();
  }

  void Finalize() { stage_ = Stage::kFinalized; }
  void Revoke() {
    Interrupt();
    stage_ = Stage::kRevoked;
  }

  // Fails the communicator on all ranks, and lets this rank's streams go.
  void Interrupt() {
    if (stage_ == Stage::kStarting || stage_ == Stage::kStillborn) return;
    yaliCommAbort(inner_);
    watch_.Release();
  }

 private:
  const int device_;
  const bool blocking_;
  yaliComm_t inner_ = nullptr;
  Status failure_;  // Of the init.
  std::atomic<Stage> stage_ = Stage::kStarting;
  std::atomic<int> calls_ = 0;
  StreamWatch watch_;
  Tickets<size_t> registrations_;
};

// Each call shares the ownership, so that one thread can abort a communicator in which another is waiting.
using SharedComm = std::shared_ptr<Comm>;

// Never destroyed: what a program leaves open ends with its process, and must not wait for peers then.
inline Tickets<SharedComm>& Comms() {
  static auto* const comms = new Tickets<SharedComm>;
  return *comms;
}

inline Result<SharedComm> Find(const char* function, Handle handle) {
  YALI_TRY(NotNull(function, "the communicator", handle));
  if (std::optional<SharedComm> comm = Comms().Find(handle)) return std::move(*comm);
  return Refuse(Code::kInvalidArgument, "{}: the communicator has been destroyed or aborted, or never was one",
                function);
}

}  // namespace yali::nccl

#endif  // YALI_NCCL_COMM_H_
