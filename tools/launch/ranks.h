// The ranks' processes: starts them, signals them, and remembers which failed first.
#ifndef YALI_TOOLS_LAUNCH_RANKS_H_
#define YALI_TOOLS_LAUNCH_RANKS_H_

#include <functional>
#include <map>
#include <vector>

#include "tools/launch/children.h"
#include "tools/launch/output.h"
#include "tools/launch/plan.h"

namespace yali::launch {

class Ranks {
 public:
  // `on_failure` runs for the first rank that fails.
  Ranks(const Plan& plan, Children& children, Output& output, Callback on_failure);

  Status Start();
  // To the ranks alone: their children may have no handler for it.
  void Warn(int signal) const;
  // To each rank's process group, and to those of `others` that are in none of them.
  void Signal(int signal, const std::vector<Process>& others) const;

  std::vector<int> running() const;
  bool any_running() const { return !running_.empty(); }
  const Verdict& first_failure() const { return first_failure_; }

 private:
  void Ended(int rank, int wait_status);

  const Plan& plan_;
  Children& children_;
  Output& output_;
  Callback on_failure_;
  std::map<int, pid_t> running_;
  Verdict first_failure_;
  bool first_was_struck_ = false;
  // Those that were already dying when the first failure was reported, and whether they began sooner than it.
  std::map<pid_t, bool> suspects_;
};

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_RANKS_H_
