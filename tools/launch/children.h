// Starts this process's children, and reports their ends in the order in which they happened.
#ifndef YALI_TOOLS_LAUNCH_CHILDREN_H_
#define YALI_TOOLS_LAUNCH_CHILDREN_H_

#include <cstdint>
#include <deque>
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

  // A process's sockets close before the kernel reports its end, so a peer can notice, fail and be reported sooner.
  // Linux releases the highest descriptor first: a pipe up there, the tripwire, shows who began to end before whom.
  Result<pid_t> Start(Command command, OnExit on_exit, bool with_tripwire = false);
  // For use inside `on_exit`: whether `pid`, which has not been reported yet, hit its tripwire before that child ended.
  bool BeganToEndSooner(pid_t pid) const;
  // False once no descendant at all is left.
  static bool Any();

 private:
  struct Child {
    Fd pidfd;
    Fd tripwire;
    OnExit on_exit;
    uint64_t first_sign = UINT64_MAX;  // Its place in the order of ends.
  };

  void Reap();
  void ReadSigns();

  std::map<pid_t, Child> children_;
  Fd order_;  // An epoll set, whose ready list is in order of time; wait() goes by order of birth.
  std::deque<pid_t> dead_;
  uint64_t signs_ = 0;
  uint64_t reported_sign_ = 0;
  Callback after_reaping_;
  SignalWatch on_child_;
};

// "exited with code 7" or "was killed by signal 9 (Killed)".
std::string DescribeEnd(int wait_status);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_CHILDREN_H_
