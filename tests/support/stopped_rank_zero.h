// Stops a rank with SIGSTOP, for tests that check which rank a time-out blames.
#ifndef YALI_TESTS_SUPPORT_STOPPED_RANK_ZERO_H_
#define YALI_TESTS_SUPPORT_STOPPED_RANK_ZERO_H_

#include <csignal>

#include "tests/support/ranks.h"

namespace yali {

// Keeps rank 0 of a job of four ranks stopped until the other three have called Report.
class StoppedRankZero {
 public:
  // Every rank calls this. The other ranks get false once rank 0 has stopped, and rank 0 gets true once it has resumed.
  bool AwaitStop(const Rank& rank) const {
    ready_.Raise();
    stopped_.Await();
    if (rank.rank() == 0) reported_.Await(3);
    return rank.rank() == 0;
  }
  void Report() const {
    reported_.Raise();
    reported_.Await(3);
  }
  // The test's own process calls this, after it has started the job.
  void StopAndResume(const std::unique_ptr<Job>& job) const {
    ready_.Await(4);
    job->Stop(0);
    stopped_.Raise();
    reported_.Await(3);
    kill(job->pid(0), SIGCONT);
  }

 private:
  Signal ready_;
  Signal stopped_;
  Signal reported_;
};

}  // namespace yali

#endif  // YALI_TESTS_SUPPORT_STOPPED_RANK_ZERO_H_
