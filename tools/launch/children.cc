// Reaps children and orphans.
#include "tools/launch/children.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace yali::launch {

Children::Children(Loop& loop, Callback after_reaping)
    : order_(epoll_create1(EPOLL_CLOEXEC)),
      after_reaping_(std::move(after_reaping)),
      on_child_(loop, SIGCHLD, [this] { Reap(); }) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
#ifdef __SANITIZE_THREAD__
  // GCC 12's TSan makes a thread's queue of signals at its first blocking call, and loses one that comes meanwhile.
  poll(nullptr, 0, 0);
#endif
}

Result<pid_t> Children::Start(Command command, OnExit on_exit, bool with_tripwire) {
  std::array<int, 2> ends = {-1, -1};
  if (with_tripwire && pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe", errno);
  Fd tripwire(ends[0]);
  Fd theirs(ends[1]);
  command.tripwire = theirs.get();
  YALI_ASSIGN(const pid_t pid, Spawn(command));
  theirs = Fd();

  // Either sign may be missing (no pidfd before Linux 5.3, no room for the tripwire), which costs only the order.
  Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  epoll_event death = {.events = EPOLLIN | EPOLLONESHOT, .data = {.fd = pid}};
  epoll_ctl(order_.get(), EPOLL_CTL_ADD, pidfd.get(), &death);
  if (pollfd tripped = {tripwire.get(), 0, 0}; with_tripwire && poll(&tripped, 1, 0) == 0) {
    epoll_event hangup = {.events = EPOLLONESHOT, .data = {.fd = pid}};
    epoll_ctl(order_.get(), EPOLL_CTL_ADD, tripwire.get(), &hangup);
  }
  children_[pid] = {std::move(pidfd), std::move(tripwire), std::move(on_exit)};
  return pid;
}

bool Children::BeganToEndSooner(pid_t pid) const {
  const auto child = children_.find(pid);
  return child != children_.end() && child->second.first_sign < reported_sign_;
}

bool Children::Any() {
  siginfo_t info = {};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void Children::Reap() {
  for (;;) {
    siginfo_t info = {};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) break;
    ReadSigns();
    const pid_t pid = dead_.empty() ? info.si_pid : dead_.front();
    if (!dead_.empty()) dead_.pop_front();
    int status = 0;
    if (waitpid(pid, &status, WNOHANG) != pid) continue;
    if (auto child = children_.extract(pid)) {
      reported_sign_ = child.mapped().first_sign;
      child.mapped().on_exit(status);
    }
  }
  after_reaping_();
}

void Children::ReadSigns() {
  for (epoll_event sign = {}; epoll_wait(order_.get(), &sign, 1, 0) == 1;) {
    const pid_t pid = sign.data.fd;
    const auto child = children_.find(pid);
    if (child == children_.end()) continue;
    child->second.first_sign = std::min(child->second.first_sign, ++signs_);
    if ((sign.events & EPOLLIN) != 0) dead_.push_back(pid);
  }
}

std::string DescribeEnd(int wait_status) {
  if (WIFEXITED(wait_status)) return fmt::format("exited with code {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return fmt::format("was killed by signal {} ({})", signal, strsignal(signal));
}

}  // namespace yali::launch
