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

// The headers of Linux 4.18, against which the portable wheel is built, lack this number. It is the same on x86-64 and
// Arm.
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434  // NOLINT(readability-identifier-naming)
#endif

namespace yali::launch {

Children::Children(EventLoop& loop, std::function<void()> after_reaping)
    : exit_events_(epoll_create1(EPOLL_CLOEXEC)),
      after_reaping_(std::move(after_reaping)),
      on_child_(loop, SIGCHLD, [this] { Reap(); }) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
#ifdef __SANITIZE_THREAD__
  // GCC 12's TSan creates a thread's signal queue at the thread's first blocking call, and loses a signal that arrives
  // while it does so. This call creates the queue before any child exists.
  poll(nullptr, 0, 0);
#endif
}

Result<pid_t> Children::Start(Command command, OnExit on_exit, bool with_exit_pipe) {
  std::array<int, 2> ends = {-1, -1};
  if (with_exit_pipe && pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe", errno);
  Fd exit_pipe(ends[0]);
  Fd child_end(ends[1]);
  command.exit_pipe = child_end.get();
  YALI_ASSIGN(const pid_t pid, Spawn(command));
  child_end = Fd();

  // Either descriptor may be unusable: there is no pidfd before Linux 5.3, and the child may have had no room for its
  // exit pipe. The exit is then still reported, but possibly out of order.
  Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  epoll_event exited = {.events = EPOLLIN | EPOLLONESHOT, .data = {.fd = pid}};
  epoll_ctl(exit_events_.get(), EPOLL_CTL_ADD, pidfd.get(), &exited);
  if (pollfd closed = {exit_pipe.get(), 0, 0}; with_exit_pipe && poll(&closed, 1, 0) == 0) {
    epoll_event hangup = {.events = EPOLLONESHOT, .data = {.fd = pid}};
    epoll_ctl(exit_events_.get(), EPOLL_CTL_ADD, exit_pipe.get(), &hangup);
  }
  children_[pid] = {std::move(pidfd), std::move(exit_pipe), std::move(on_exit)};
  return pid;
}

bool Children::StartedExitingEarlier(pid_t pid) const {
  const auto child = children_.find(pid);
  return child != children_.end() && child->second.first_event < reported_event_;
}

bool Children::Any() {
  siginfo_t info = {};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void Children::Reap() {
  for (;;) {
    siginfo_t info = {};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) break;
    ReadExitEvents();
    const pid_t pid = exited_.empty() ? info.si_pid : exited_.front();
    if (!exited_.empty()) exited_.pop_front();
    int status = 0;
    if (waitpid(pid, &status, WNOHANG) != pid) continue;
    if (auto child = children_.extract(pid)) {
      reported_event_ = child.mapped().first_event;
      child.mapped().on_exit(status);
    }
  }
  after_reaping_();
}

void Children::ReadExitEvents() {
  for (epoll_event event = {}; epoll_wait(exit_events_.get(), &event, 1, 0) == 1;) {
    const pid_t pid = event.data.fd;
    const auto child = children_.find(pid);
    if (child == children_.end()) continue;
    child->second.first_event = std::min(child->second.first_event, ++event_count_);
    if ((event.events & EPOLLIN) != 0) exited_.push_back(pid);
  }
}

std::string DescribeExit(int wait_status) {
  if (WIFEXITED(wait_status)) return fmt::format("exited with code {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return fmt::format("was killed by signal {} ({})", signal, strsignal(signal));
}

}  // namespace yali::launch
