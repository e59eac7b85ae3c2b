// A helper for the tests of whom an error names while a rank is stopped.
#ifndef YALI_TESTS_SUPPORT_STOPPED_RANK_ZERO_H_
#define YALI_TESTS_SUPPORT_STOPPED_RANK_ZERO_H_

#include <csignal>

#include "tests/support/ranks.h"

namespace yali {

// Stops rank 0 of four from Freeze until the other three have reported.
class StoppedRankZero {
 public:
  // Every rank calls it. It returns true on rank 0, once that has been resumed.
  bool Freeze(const Rank& rank) const {
    ready_.Raise();
    stopped_.Await();
    if (rank.rank() == 0) reported_.Await(3);
    return rank.rank() == 0;
  }
  void Report() const {
    reported_.Raise();
    reported_.Await(3);
  }
  void Drive(const std::unique_ptr<Job>& job) const {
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
