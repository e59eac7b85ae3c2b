// Starts this process's children, and reports their ends in the order in which they happened.
#ifndef YALI_TOOLS_LAUNCH_CHILDREN_H_
#define YALI_TOOLS_LAUNCH_CHILDREN_H_

#include <functional>
#include <map>

#include "base/fd.h"
#include "tools/launch/loop.h"
#include "tools/launch/spawn.h"

namespace yali::launch {

// Also adopts every orphan among the descendants, so none can slip away by forking twice.
class Children {
 public:
  using OnExit = std::function<void(int wait_status)>;

  // `after_reaping` runs after each batch of ends, orphans' included.
  Children(Loop& loop, Callback after_reaping);

  Result<pid_t> Start(const Command& command, OnExit on_exit);
  // False once no descendant at all is left.
  static bool Any();

 private:
  struct Child {
    Fd pidfd;
    OnExit on_exit;
  };

  void Reap();

  std::map<pid_t, Child> children_;
  Fd order_;  // An epoll set of pidfds, whose ready list is in order of death; wait() goes by order of birth.
  Callback after_reaping_;
  SignalWatch on_child_;
};

// "exited with code 7" or "was killed by signal 9 (Killed)".
std::string DescribeEnd(int wait_status);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_CHILDREN_H_
