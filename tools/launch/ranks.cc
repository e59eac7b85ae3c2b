// Starts each rank with its own variables, output and cores.
#include "tools/launch/ranks.h"

#include <sys/wait.h>

#include <set>

namespace yali::launch {

Ranks::Ranks(const Plan& plan, Children& children, Output& output, Callback on_failure)
    : plan_(plan), children_(children), output_(output), on_failure_(std::move(on_failure)) {}

Status Ranks::Start() {
  Command command = plan_.rank;
  cpu_set_t cpus;
  if (!plan_.cpus.empty()) command.cpus = &cpus;
  for (int local_rank = 0; local_rank < plan_.options.ranks; ++local_rank) {
    const int rank = plan_.first_rank + local_rank;
    command.environment.resize(plan_.rank.environment.size());
    for (std::string& word : RankVariables(rank, local_rank)) command.environment.push_back(std::move(word));
    if (!plan_.cpus.empty()) {
      CPU_ZERO(&cpus);
      for (const int cpu : plan_.cpus[local_rank]) CPU_SET(cpu, &cpus);
    }
    YALI_ASSIGN(const auto ends, output_.Connect(rank));
    const int input = rank == 0 && plan_.pass_stdin ? STDIN_FILENO : plan_.no_input.get();
    command.stdio = {input, ends[0].get(), ends[1].get()};
    const auto on_exit = [this, rank](int status) { Ended(rank, status); };
    YALI_ASSIGN(const pid_t pid, children_.Start(command, on_exit, plan_.tripwires));
    running_[rank] = pid;
  }
  return {};
}

void Ranks::Ended(int rank, int wait_status) {
  const pid_t pid = running_.extract(rank).mapped();
  if (wait_status == 0) return;
  const bool killed = WIFSIGNALED(wait_status);
  const bool first = first_failure_.exit_code == 0;
  // Where a child of the rank holds its tripwire, a kill is still taken for the cause rather than the effect. An abort
  // is not: that is how many programs react to a peer's failure.
  const bool struck = killed && WTERMSIG(wait_status) != SIGABRT;
  const auto suspect = suspects_.find(pid);
  if (!first && (suspect == suspects_.end() || !(suspect->second || (struck && !first_was_struck_)))) return;

  first_failure_ = {killed ? kExitSignalBase + WTERMSIG(wait_status) : WEXITSTATUS(wait_status),
                    fmt::format("rank {} (pid {}) {}", rank, pid, DescribeEnd(wait_status))};
  first_was_struck_ = struck;
  if (first && any_running()) {
    for (const Process& process : Descendants()) {
      if (process.exiting) suspects_[process.pid] = false;
    }
  }
  for (auto& [other, sooner] : suspects_) sooner = children_.BeganToEndSooner(other);
  if (first) on_failure_();
}

void Ranks::Warn(int signal) const {
  for (const auto& [rank, pid] : running_) kill(pid, signal);
}

void Ranks::Signal(int signal, const std::vector<Process>& others) const {
  // A rank that has not been reaped keeps its id, and so its group's, from being used again.
  std::set<pid_t> groups;
  for (const auto& [rank, pid] : running_) {
    if (kill(-pid, signal) == 0) groups.insert(pid);
  }
  for (const Process& process : others) {
    if (!groups.contains(process.group)) kill(process.pid, signal);
  }
}

std::vector<int> Ranks::running() const {
  std::vector<int> ranks;
  ranks.reserve(running_.size());
  for (const auto& [rank, pid] : running_) ranks.push_back(rank);
  return ranks;
}

}  // namespace yali::launch
