// Decides a communicator's first error, so that all ranks of a node report the same one.
//
// A rank that sees a failure writes it to its own entry of the control block, and then tries to make that entry the
// first error with one compare-and-swap. No lock is shared, so a rank that dies part-way blocks nobody. A kernel that
// fails writes only a report and the abort flag, and the first rank to notice turns the report into the error.
//
//   rank 1 (sees a failure)           control block                 rank 0 (waiting)
//   write own ErrorRecord   ------->  error[1]
//   compare-and-swap        ------->  first_error_of = 1 + 1
//   set the abort flag      ------->  abort = 1            ------>  the wait ends
//   load the first error    <-------  error[1]             ------>  load the first error
//   ControlPlane::Fail: ends pending exchanges, and carries the error to other nodes
//
// Some programs treat a drained stream as a success. For them (PeerInfo::HoldsStreams) a failed call keeps its stream
// blocked until the program aborts the communicator. If the program does not do so in time, the process exits.
#ifndef YALI_RUNTIME_FAULT_ERROR_STATE_H_
#define YALI_RUNTIME_FAULT_ERROR_STATE_H_

#include <mutex>
#include <thread>

#include "base/condition_variable.h"
#include "runtime/fault/error_sink.h"
#include "runtime/recorder/flight_recorder.h"

namespace yali {

// The process's exit code under YALI_ON_FAILURE=exit, or when a hold runs out.
constexpr int kFailureExitCode = 70;
[[noreturn]] void ExitAfterFailure(std::string_view why = "as YALI_ON_FAILURE=exit asks");

class ErrorState final : public ErrorSink {
 public:
  ErrorState(ControlPlane& control_plane, const ControlBlock& control, const PeerInfos& peers, WakeFunction wake);
  ~ErrorState() override;

  void FailAsync(const Status& status) override;
  void FailAsync(const Diagnosis& diagnosis) override;
  Status FailLocal(const Status& error) override;
  void Abort(std::string_view reason) override;
  void RecordWait(WaitKind kind, std::optional<Diagnosis> blocked) override { waits_.Set(kind, std::move(blocked)); }
  WaitRecord& waits() override { return waits_; }
  FlightRecorder* recorder() override { return &recorder_; }
  void MarkGone(int rank, Presence how) override;
  void Poll() override;
  bool Unreported() override;
  bool IsFirst(const Status& status) override;
  std::string Label() const override { return LabelOf(control_plane_.rank(), peers_); }
  // Returns the first error without marking it as reported. The communicator must have failed.
  Status Peek();

 private:
  Status Report() override;
  Status WithJobRanks(const Status& status) const override;
  Status ExplainFor(int reporter, const Diagnosis& diagnosis) const override;

  // These four need the mutex.
  // Offers `status` as the first error, and sets the abort flag.
  void PublishFirst(const Status& status);
  // Makes the first error this rank's, logs it, and ends the waits. If `own` is a failure, this rank keeps that
  // instead.
  void LoadFirst(const Status& own);
  void ReleaseStreams();
  void StartHold();

  void LogLastCalls() const noexcept;

  // The body of the hold timer's thread. It ends the process unless the program ends the hold in time.
  void TimeHold();

  WaitRecord waits_{control_plane_.rank(), peers_};
  FlightRecorder recorder_;
  std::mutex mutex_;
  Status failure_;
  bool reported_ = false;
  bool exits_;
  bool holds_;  // Cleared when the program aborts or destroys the communicator.
  ConditionVariable hold_ended_;
  std::thread hold_timer_;
  std::atomic<bool> death_logged_ = false;
};

}  // namespace yali

#endif  // YALI_RUNTIME_FAULT_ERROR_STATE_H_
