// Reaps children and orphans.
#include "tools/launch/children.h"

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>

namespace yali::launch {

Children::Children(Loop& loop, Callback after_reaping)
    : order_(epoll_create1(EPOLL_CLOEXEC)),
      after_reaping_(std::move(after_reaping)),
      on_child_(loop, SIGCHLD, [this] { Reap(); }) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Result<pid_t> Children::Start(const Command& command, OnExit on_exit) {
  YALI_ASSIGN(const pid_t pid, Spawn(command));
  // Before Linux 5.3 this fails, which costs only the order of ends that are reaped together.
  Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data = {.fd = pid}};
  epoll_ctl(order_.get(), EPOLL_CTL_ADD, pidfd.get(), &event);
  children_[pid] = {std::move(pidfd), std::move(on_exit)};
  return pid;
}

bool Children::Any() {
  siginfo_t info = {};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void Children::Reap() {
  for (;;) {
    siginfo_t info = {};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) break;
    epoll_event earliest = {};
    const pid_t pid = epoll_wait(order_.get(), &earliest, 1, 0) == 1 ? earliest.data.fd : info.si_pid;
    int status = 0;
    if (waitpid(pid, &status, WNOHANG) != pid) continue;
    if (auto child = children_.extract(pid)) child.mapped().on_exit(status);
  }
  after_reaping_();
}

std::string DescribeEnd(int wait_status) {
  if (WIFEXITED(wait_status)) return fmt::format("exited with code {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return fmt::format("was killed by signal {} ({})", signal, strsignal(signal));
}

}  // namespace yali::launch
