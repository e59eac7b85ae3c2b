#include "runtime/fault/verdict_messages.h"

#include <algorithm>

namespace yali {
namespace {

using Members = std::vector<const Member*>;

const char* Has(size_t count) { return count == 1 ? "has" : "have"; }
const char* Is(size_t count) { return count == 1 ? "is" : "are"; }

std::vector<int> JobRanksOf(const Members& members) {
  std::vector<int> ranks;
  for (const Member* member : members) ranks.push_back(member->job_rank);
  return ranks;
}

// Leaves out those that are not members of the communicator.
std::vector<int> RanksIn(const Roster& roster, const Members& members) {
  std::vector<int> ranks;
  for (const Member* member : members) {
    const auto found = std::ranges::find(roster.members, member->id, &Member::id);
    if (found != roster.members.end()) ranks.push_back(static_cast<int>(found - roster.members.begin()));
  }
  return ranks;
}

std::string NameMembers(Members members, const Roster& roster) {
  constexpr size_t kMaxRanksLocated = 4;
  std::ranges::sort(members, {}, &Member::job_rank);
  std::string details;
  for (size_t i = 0; i < std::min(members.size(), kMaxRanksLocated); ++i) {
    details += fmt::format("{}pid {} on {}", i == 0 ? "" : ", ", members[i]->pid, members[i]->host);
  }
  if (members.size() > kMaxRanksLocated) details += ", ...";
  const std::vector<int> job_ranks = JobRanksOf(members);
  const std::vector<int> ranks = RanksIn(roster, members);
  if (ranks.empty() && !members.empty()) {
    details += "; not in this communicator";
  } else if (ranks != job_ranks) {
    details += fmt::format("; in {}, {}", roster.name.empty() ? "this communicator" : roster.name, NameRanks(ranks));
  }
  return fmt::format("{} ({})", NameRanks(job_ranks), details);
}

std::string Lateness(const Members& late, const Wait& wait, const Roster& roster) {
  const std::string who = fmt::format("{} {}", NameMembers(late, roster), Has(late.size()));
  if (wait.kind == WaitKind::kScratch) return who + " not finished allocating scratch memory";
  if (wait.peer_called && !wait.awaited.empty()) return who + " called it but stopped part-way";
  if (wait.pairwise()) return who + " not made the matching call";
  if (wait.kind == WaitKind::kSetUp || wait.number <= 1) return who + " not called it";
  return fmt::format("{} not called it; {} last call was #{}", who, late.size() == 1 ? "its" : "their",
                     wait.number - 1);
}

// Lists the call of each rank. Ranks in the same call are named together.
std::string Calls(const std::vector<Verdict::Waiter>& waiters, const char* how) {
  constexpr size_t kMaxCallsNamed = 8;
  std::vector<std::pair<const Wait*, std::vector<int>>> calls;
  for (const Verdict::Waiter& waiter : waiters) {
    const auto same = std::ranges::find_if(calls, [&](const auto& call) { return call.first->SameCall(*waiter.wait); });
    (same != calls.end() ? *same : calls.emplace_back(waiter.wait, 0)).second.push_back(waiter.member->job_rank);
  }
  std::string text;
  for (size_t index = 0; index < std::min(calls.size(), kMaxCallsNamed); ++index) {
    auto& [wait, ranks] = calls[index];
    std::ranges::sort(ranks);
    text += fmt::format("{}{} {} {} {}", index == 0 ? "" : "; ", NameRanks(ranks), Is(ranks.size()), how, wait->call);
  }
  if (calls.size() > kMaxCallsNamed) text += fmt::format("; and {} more calls", calls.size() - kMaxCallsNamed);
  return text;
}

std::string Reasons(const Verdict& verdict, const Wait& wait, const Roster& roster) {
  if (verdict.deadlock) return "deadlock: " + Calls(verdict.waiters, "waiting in");
  std::string text;
  const auto add = [&](const char* separator, const std::string& part) {
    text += (text.empty() ? "" : separator) + part;
  };
  if (const Members& silent = verdict.silent; !silent.empty())
    text = fmt::format("{} {} stopped or been cut off", NameMembers(silent, roster), Has(silent.size()));
  if (!verdict.late.empty()) add(", and ", Lateness(verdict.late, wait, roster));
  if (const Members& idle = verdict.idle; !idle.empty()) {
    add(", and ", fmt::format("{} {} late for a call that others wait in", NameMembers(idle, roster), Is(idle.size())));
  }
  if (!verdict.waiters.empty()) add("; ", Calls(verdict.waiters, "only waiting, in"));
  if (!verdict.failed.empty()) {
    std::vector<int> ranks;
    ranks.reserve(verdict.failed.size());
    for (const auto& [member, failure] : verdict.failed) ranks.push_back(member->job_rank);
    std::ranges::sort(ranks);
    add("; ", fmt::format("{} {} late after this failure of another communicator: {}", NameRanks(ranks),
                          Is(ranks.size()), verdict.failed[0].second->message));
  }
  return text.empty() ? "the ranks' answers were too slow or too changeable to show the cause" : text;
}

}  // namespace

std::string NameRanks(const std::vector<int>& ranks, const Roster& roster) {
  Members members;
  for (const int rank : ranks) members.push_back(&roster.members[rank]);
  return NameMembers(std::move(members), roster);
}

Status ExplainVerdict(const Verdict& verdict, const Wait& wait, const Roster& roster) {
  std::vector<int> blamed = RanksIn(roster, verdict.Causes());
  std::ranges::sort(blamed);
  return {Code::kTimeout, Reasons(verdict, wait, roster), std::move(blamed)};
}

Status ExplainStuckCall(const Roster& roster, const std::vector<int>& suspects) {
  return Error(Code::kTimeout, "{} {} called it but stopped part-way", NameRanks(suspects, roster),
               Has(suspects.size()))
      .Blaming(suspects);
}

}  // namespace yali
