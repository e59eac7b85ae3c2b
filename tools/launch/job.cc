// The life of a job, as phases that only move forward. Whatever ends a job first gives the exit code.
#include "tools/launch/job.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <deque>

#include "base/settings.h"
#include "tools/launch/front.h"
#include "tools/launch/partners.h"
#include "tools/launch/ranks.h"

namespace yali::launch {
namespace {

constexpr double kReportSeconds = 1.5;    // For the other ranks to notice a failure and say so.
constexpr double kLeftoverSeconds = 0.5;  // For the ranks' children, such as a tee, to finish after them.
constexpr double kSweepSeconds = 0.05;
constexpr int kMaxSweeps = 200;
constexpr double kLastOutputSeconds = 2;
constexpr uint64_t kSecondInterruptMs = 200;  // timeout(1) and pkill deliver one signal twice.

enum class Phase {
  kStarting,  // The hosts are meeting, or MPS is coming up.
  kRunning,
  kGrace,          // The job is over, and its processes may end by themselves.
  kAsking,         // They get a signal that they can catch.
  kKilling,        // They get SIGKILL.
  kStoppingMps,    // They are gone.
  kSweeping,       // What is left of MPS gets SIGKILL.
  kAwaitingHosts,  // All went well here.
  kFlushing,
};

class Job {
 public:
  Job(Loop& loop, Plan& plan)
      : loop_(loop),
        plan_(plan),
        output_(loop, plan.options, [this](int error) { OutputBroke(error); }),
        children_(loop, [this] { Advance(); }),
        ranks_(plan, children_, output_, [this] { RankFailed(); }),
        phase_timer_(loop),
        limit_timer_(loop) {
    for (const int signal : RelayedSignals()) signals_.emplace_back(loop, signal, [this, signal] { Handle(signal); });
    signals_.emplace_back(loop, FrontDiedSignal(), [this] { FrontDied(); });
  }

  int Run() {
    // Blocked, these turn into errors of write(), or let a background process write to the terminal.
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int signal : {SIGPIPE, SIGXFSZ, SIGTTOU}) sigaddset(&blocked, signal);
    pthread_sigmask(SIG_SETMASK, &blocked, nullptr);

    Start();
    uv_run(loop_.get(), UV_RUN_DEFAULT);

    // Closing a watch restores the signal's default action.
    sigfillset(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
    if (partners_ && !partners_->meeting()) partners_.reset();  // Which says goodbye.
    if (!output_.idle() || partners_) _exit(ExitCode());        // A thread is stuck, and cannot be joined.
    return ExitCode();
  }

 private:
  void Start() {
    if (const double limit = plan_.options.time_limit_seconds; limit > 0) {
      limit_timer_.Start(limit, [this, limit] {
        Interrupt({kExitTimeLimit, fmt::format("the time limit of {} s has passed", limit)}, SIGTERM);
      });
    }
    plan_.options.nodes > 1 ? MeetPartners() : StartHere();
  }

  void MeetPartners() {
    if (plan_.options.node_rank == 0 && ReadText(ProcessEnvironment(), "YALI_UNIQUE_ID").empty()) {
      output_.Say(
          fmt::format("whoever can reach {} could join this job; set YALI_UNIQUE_ID to the same secret on all hosts",
                      plan_.options.root));
    }
    const auto met = [this](const Place& place) {
      Settle(plan_, place);
      if (phase_ == Phase::kStarting) StartHere();
    };
    const auto all_done = [this] {
      if (phase_ == Phase::kAwaitingHosts) Flush();
    };
    partners_.emplace(loop_, plan_, Partners::Events{met, std::bind_front(&Job::PartnerFailed, this), all_done});
    if (const Status status = partners_->Start(); !status.ok()) End({kExitLauncherFailed, status.message()}, SIGTERM);
  }

  void PartnerFailed(const Verdict& verdict) {
    if (rank_failed_ || verdict_) return;
    if (phase_ != Phase::kRunning) return End(verdict, SIGTERM);
    Conclude(verdict);
    Wait(kReportSeconds);
  }

  void Conclude(const Verdict& verdict) {
    if (!verdict_) verdict_ = verdict;
    if (partners_) partners_->Fail(verdict);
  }

  void StartHere() {
    if (!plan_.mps) return StartRanks();
    const auto fail = [this](const Status& status) { End({kExitLauncherFailed, status.message()}, SIGTERM); };
    mps_.emplace(loop_, children_, *plan_.mps, fail);
    mps_->Start([this, fail](const Status& status) {
      if (phase_ == Phase::kStarting) status.ok() ? StartRanks() : fail(status);
    });
  }

  void StartRanks() {
    phase_ = Phase::kRunning;
    if (const Status status = ranks_.Start(); !status.ok()) End(CannotStart(status), SIGTERM);
  }

  void Handle(int signal) {
    if (signal == SIGUSR1 || signal == SIGUSR2) return ranks_.Warn(signal);
    if (signal == SIGTSTP || signal == SIGCONT) return ranks_.Signal(signal, {});
    if (signal == SIGINT) {
      const uint64_t now = uv_now(loop_.get());
      if (now - first_interrupt_.value_or(now) > kSecondInterruptMs) Kill();
      if (!first_interrupt_) first_interrupt_ = now;
    }
    const char* name = strsignal(signal);
    Interrupt({kExitSignalBase + signal, fmt::format("got signal {} ({})", signal, name)}, signal);
  }

  void FrontDied() {
    hurried_ = true;
    Conclude({kExitSignalBase + SIGKILL, ""});
    if (phase_ == Phase::kAwaitingHosts) return Flush();
    phase_ == Phase::kFlushing ? LimitFlush() : Kill();
  }

  void OutputBroke(int error) {
    // As with any filter, a reader that has had enough is no cause for a message.
    if (error == EPIPE) {
      if (phase_ <= Phase::kRunning) End({kExitSignalBase + SIGPIPE, ""}, SIGTERM);
      return;
    }
    const Verdict verdict = {kExitLauncherFailed, SystemError("cannot write the ranks' output", error).message()};
    if (phase_ == Phase::kFlushing && !verdict_) output_.Say(verdict.message);
    End(verdict, SIGTERM);
  }

  void RankFailed() {
    if (phase_ != Phase::kRunning) return;
    rank_failed_ = true;
    if (partners_) partners_->Fail(ranks_.first_failure());
    Wait(kReportSeconds);
  }

  // An end that comes from outside, and so does not wait for a stalled reader.
  void Interrupt(const Verdict& verdict, int signal) {
    hurried_ = true;
    End(verdict, signal);
    if (phase_ == Phase::kFlushing) LimitFlush();
  }

  void End(const Verdict& verdict, int signal) {
    Conclude(verdict);
    Ask(signal);
    Advance();
  }

  void Wait(double seconds) {
    phase_ = Phase::kGrace;
    phase_timer_.Start(seconds, [this] { Ask(SIGTERM); });
  }

  void Ask(int signal) {
    AfterDraining(Phase::kAsking, [this, signal] {
      const std::vector<Process> processes = JobProcesses();
      ended_ = ranks_.running();
      ranks_.Signal(signal, processes);
      ranks_.Signal(SIGCONT, processes);  // A stopped process acts on no other.
      phase_timer_.Start(plan_.options.kill_after_seconds, [this] { Kill(); });
    });
  }

  void Kill() {
    AfterDraining(Phase::kKilling, [this] { Sweep(kMaxSweeps); });
  }

  // Enters `phase`, unless the job is past it, and calls `then` once it is safe to signal the ranks.
  void AfterDraining(Phase phase, const Callback& then) {
    if (phase_ >= phase) return;
    const bool started = std::exchange(phase_, phase) != Phase::kStarting;
    phase_timer_.Stop();
    if (!mps_ || !started) return then();
    after_draining_ = then;
    if (std::exchange(draining_, true)) return;
    mps_->Drain([this](const Status& status) {
      draining_ = false;
      if (!status.ok())
        output_.Say("--mps: cannot end the ranks' GPU work before signalling them: " + status.message());
      after_draining_();
      Advance();
    });
  }

  // Repeats, since a process can fork between being listed and being killed.
  void Sweep(int sweeps_left) {
    const std::vector<Process> processes = JobProcesses();
    ranks_.Signal(SIGKILL, processes);
    if (sweeps_left > 0) {
      phase_timer_.Start(kSweepSeconds, [this, sweeps_left] {
        Sweep(sweeps_left - 1);
        Advance();
      });
      return;
    }
    output_.Say(fmt::format("cannot end {}, even with SIGKILL",
                            processes.empty() ? "a process" : fmt::format("pid {}", processes.front().pid)));
    phase_ == Phase::kKilling&& mps_ ? StopMps() : Flush();
  }

  std::vector<Process> JobProcesses() const {
    std::vector<Process> processes = Descendants();
    if (mps_ && phase_ < Phase::kSweeping) std::erase_if(processes, [this](const Process& p) { return mps_->Owns(p); });
    return processes;
  }

  // Moves on where the phase has no process left to wait for.
  void Advance() {
    if (phase_ == Phase::kAwaitingHosts && verdict_) return Flush();
    if (phase_ == Phase::kSweeping && !Children::Any()) return Flush();
    if (phase_ == Phase::kStarting || phase_ > Phase::kKilling || ranks_.any_running()) return;
    limit_timer_.Stop();
    if (mps_ ? JobProcesses().empty() : !Children::Any()) return mps_ ? StopMps() : Flush();
    if (phase_ == Phase::kRunning) Wait(kLeftoverSeconds);
  }

  void StopMps() {
    phase_ = Phase::kStoppingMps;
    phase_timer_.Stop();
    mps_->Stop([this] {
      phase_ = Phase::kSweeping;
      Sweep(kMaxSweeps);
      Advance();
    });
  }

  void Flush() {
    phase_timer_.Stop();
    plan_.mps_folder.Remove();
    if (partners_ && phase_ != Phase::kAwaitingHosts && !verdict_ && !rank_failed_) {
      phase_ = Phase::kAwaitingHosts;
      return partners_->Finish();
    }
    phase_ = Phase::kFlushing;
    if (rank_failed_) verdict_ = ranks_.first_failure();
    std::string message = verdict_ ? verdict_->message : "";
    if (!message.empty() && !ended_.empty()) message += "; ended " + NameRanks(ended_);
    output_.Finish(message, [this] { uv_stop(loop_.get()); });
    if (hurried_) LimitFlush();
  }

  void LimitFlush() {
    if (!phase_timer_.running()) phase_timer_.Start(kLastOutputSeconds, [this] { uv_stop(loop_.get()); });
  }

  int ExitCode() const {
    if (verdict_) return verdict_->exit_code;
    if (output_.log_failed()) return kExitLauncherFailed;
    return output_.lossy() ? kExitSignalBase + SIGPIPE : 0;
  }

  Loop& loop_;
  Plan& plan_;
  Output output_;
  Children children_;
  Ranks ranks_;
  std::optional<Mps> mps_;
  std::optional<Partners> partners_;
  std::deque<SignalWatch> signals_;
  Timer phase_timer_;
  Timer limit_timer_;

  Phase phase_ = Phase::kStarting;
  std::optional<Verdict> verdict_;
  bool rank_failed_ = false;  // Before anything else ended the job.
  std::vector<int> ended_;    // The ranks that had to be signalled.
  bool hurried_ = false;
  std::optional<uint64_t> first_interrupt_;
  bool draining_ = false;
  Callback after_draining_;
};

}  // namespace

int RunJob(Plan& plan) {
  Loop loop;
  if (loop.error() == 0) return Job(loop, plan).Run();
  std::fprintf(stderr, "yali-launch: %s\n", SystemError("cannot start the event loop", loop.error()).message().c_str());
  return kExitLauncherFailed;
}

}  // namespace yali::launch
