#include "runtime/fault/watchdog.h"

#include "base/settings.h"
#include "runtime/fault/verdict_messages.h"

namespace yali {
namespace {

constexpr double kPollSeconds = 0.09;  // Every second tick.
// An inquiry that has sent no query for this long has ended.
constexpr double kQuietSeconds = 0.6;
// How long past its time-out a rank leaves the verdict to another rank's inquiry.
constexpr double kDeferenceSeconds = 0.5;
// How long a rank has to reach its next call after a long wait, before it counts as late.
constexpr double kCatchUpSeconds = 0.5;
// A stopped peer gets only this many queries, and one more for each later inquiry, because the control plane queues
// them.
constexpr int kMostUnanswered = 16;

// Returns how long a rank has to answer. A long time-out can afford to wait for a rank that is merely overloaded.
double AnswerSeconds(double timeout_seconds) { return std::clamp(timeout_seconds / 4, 0.5, 5.0); }

// Returns how long an inquiry goes on without reaching a new rank, if its verdict keeps changing.
double LongestInquiry(double timeout_seconds) { return 4 * AnswerSeconds(timeout_seconds); }

bool NearTimeout(const Wait& wait) {
  const double lead = AnswerSeconds(wait.timeout_seconds) + 3 * kPollSeconds;
  return wait.seconds >= std::max(wait.timeout_seconds - lead, wait.timeout_seconds / 2);
}

Purpose PurposeOf(const Wait& wait) { return NearTimeout(wait) ? Purpose::kTimeout : Purpose::kWarning; }

}  // namespace

double Watchdog::LongestDelay(double timeout_seconds) {
  return kDeferenceSeconds + LongestInquiry(timeout_seconds) + kQuietSeconds;
}

void Watchdog::Tick() {
  std::vector<Wait> waits = environment_.Waits();
  std::erase_if(watches_, [&](const auto& entry) {
    const Wait& old = entry.second.wait;
    // The thread blocks of one kernel began their waits at slightly different times, so a small decrease is no
    // progress.
    return std::ranges::none_of(waits, [&](const Wait& wait) {
      return wait.comm == old.comm && wait.kind == old.kind && (wait.pairwise() || wait.number == old.number) &&
             wait.seconds >= old.seconds / 2;
    });
  });
  std::erase_if(asked_at_, [&](const auto& entry) { return clock_.Now() - entry.second > kQuietSeconds; });
  if (clock_.Now() - recent_wait_at_ > kCatchUpSeconds) recent_wait_seconds_ = 0;
  for (Wait& wait : waits) {
    if (wait.seconds >= recent_wait_seconds_) {
      recent_wait_seconds_ = wait.seconds;
      recent_wait_at_ = clock_.Now();
    }
    if (wait.kind == WaitKind::kShrink) continue;
    Watch& watch = watches_[{wait.comm, wait.kind}];
    watch.wait = std::move(wait);
    if (!watch.closed && watch.wait.kind == WaitKind::kSetUp) CheckOrder(watch);
    if (!watch.closed) Advance(watch);
  }
}

// Ranks tend to time out together, and one verdict fails the communicator for all. So a rank that has just been asked
// about its communicator holds no inquiry of its own, unless the verdict is overdue.
bool Watchdog::Defers(const Wait& wait, Purpose purpose) const {
  return asked_at_.contains({wait.comm, purpose}) && wait.seconds < wait.timeout_seconds + kDeferenceSeconds;
}

void Watchdog::Advance(Watch& watch) {
  const Wait& wait = watch.wait;
  const bool slow = wait.seconds >= watch.next_warning;
  if (!slow && !NearTimeout(wait)) return watch.inquiry.reset();
  if (!watch.inquiry) {
    if (Defers(wait, PurposeOf(wait))) {
      if (slow) watch.next_warning += kSlowWaitIntervalSeconds;
      return;
    }
    watch.inquiry = Inquiry{rounds_ + 1, clock_.Now()};
  }
  Inquiry& inquiry = *watch.inquiry;
  const bool poll = clock_.Now() >= inquiry.next_poll;
  if (poll) inquiry.next_poll = clock_.Now() + kPollSeconds;
  Verdict verdict = Explore(watch, poll);
  if (!Confirmed(inquiry, verdict)) {
    if (clock_.Now() - inquiry.found_at < LongestInquiry(wait.timeout_seconds)) return;
    // The wait must end, but only a silence is certain without confirmation.
    verdict = {.silent = std::move(verdict.silent),
               .late = {},
               .idle = {},
               .failed = {},
               .waiters = {},
               .deadlock = false,
               .contacts = {},
               .complete = false};
  }
  if (slow || wait.seconds >= wait.timeout_seconds) Conclude(watch, verdict);
}

Verdict Watchdog::Explore(Watch& watch, bool poll) {
  Inquiry& inquiry = *watch.inquiry;
  const Wait& wait = watch.wait;
  std::vector<uint64_t> known;
  known.reserve(inquiry.survey.rosters.size());
  for (const auto& [comm, roster] : inquiry.survey.rosters) known.push_back(comm);
  inquiry.survey.Add(OwnReply(known));
  const Purpose purpose = PurposeOf(wait);
  Verdict verdict =
      FollowWaits(inquiry.survey, self_, wait, AnswerSeconds(purpose == Purpose::kTimeout ? wait.timeout_seconds : 0));
  if (known.empty()) known.push_back(wait.comm);
  ++rounds_;
  for (const Verdict::Contact& contact : verdict.contacts) {
    const bool added = inquiry.asked.try_emplace(contact.id, true).second;
    if (added) {
      ++inquiry.first_replies_due;
      inquiry.found_at = clock_.Now();
    }
    if (added || poll) Forward(ProgressQuery{rounds_, purpose, wait.comm, contact.id, contact.route, {}, known});
  }
  return verdict;
}

bool Watchdog::Confirmed(Inquiry& inquiry, const Verdict& verdict) const {
  std::optional<std::vector<RankId>> causes;
  if (verdict.complete) {
    causes.emplace();
    for (const Member* cause : verdict.Causes()) causes->push_back(cause->id);
  }
  if (causes != inquiry.causes) {
    inquiry.causes = std::move(causes);
    inquiry.causes_round = rounds_;
    inquiry.causes_at = clock_.Now();
  }
  return verdict.complete && std::ranges::all_of(verdict.contacts, [&](const Verdict::Contact& contact) {
           return contact.silent || inquiry.survey.replies.at(contact.id).number > inquiry.causes_round;
         });
}

void Watchdog::Conclude(Watch& watch, const Verdict& verdict) {
  const Wait& wait = watch.wait;
  const Roster& roster = *watch.inquiry->survey.rosters.at(wait.comm);
  const bool unexplained =
      verdict.complete && verdict.Causes().empty() && verdict.failed.empty() && verdict.waiters.empty();
  const std::vector<int> suspects = wait.awaited.empty() ? environment_.RanksOnOtherNodes(wait.comm) : wait.awaited;
  const Status reason = unexplained ? ExplainStuckCall(roster, suspects) : ExplainVerdict(verdict, wait, roster);
  // If every rank is in the set-up call, the step that is stuck has a deadline of its own, and knows more.
  const bool reports = !unexplained || wait.kind != WaitKind::kSetUp;
  if (wait.seconds >= wait.timeout_seconds) {
    // A rank that has just been resumed answers before its call has made any progress.
    if (unexplained && clock_.Now() - watch.inquiry->causes_at < 2 * AnswerSeconds(wait.timeout_seconds)) return;
    watch.closed = reports;  // Otherwise the inquiry goes on, since a rank may yet stop.
    const std::string call = fmt::format("{} timed out after {:g} s", wait.call, wait.timeout_seconds);
    if (reports) environment_.Fail(wait.comm, reason.Within(call));
    return;
  }
  if (reports) {
    const std::string limit =
        wait.timeout_seconds < kNoTimeoutSeconds ? fmt::format(", and will give up at {} s", wait.timeout_seconds) : "";
    environment_.Warn(wait.comm,
                      fmt::format("{} has waited {} s{}: {}", wait.call, watch.next_warning, limit, reason.message()));
  }
  while (watch.next_warning <= wait.seconds) watch.next_warning += kSlowWaitIntervalSeconds;
}

void Watchdog::CheckOrder(Watch& watch) {
  const Wait& wait = watch.wait;
  if (!watch.order_check) {
    if (!OrderCheck::IsDue(wait)) return;
    const RankProgress own = environment_.Progress();
    const Position* position = own.PositionIn(wait.comm);
    if (position == nullptr) return;
    watch.order_check.emplace(wait, *position, environment_.RosterOf(wait.comm));
  }
  OrderCheck& check = *watch.order_check;
  if (const Status mismatch = check.Result(clock_.Now()); !mismatch.ok()) {
    watch.closed = true;
    return environment_.Fail(wait.comm, mismatch);
  }
  ++rounds_;
  for (const int rank : check.RanksToAsk(clock_.Now(), wait.seconds)) {
    const RankId target = check.roster().members[rank].id;
    Forward(ProgressQuery{rounds_, Purpose::kOrderCheck, wait.comm, target, {{wait.comm, rank}}, {}, {wait.comm}});
  }
}

ProgressReply Watchdog::OwnReply(const std::vector<uint64_t>& known_rosters) {
  ProgressReply reply{0, self_, {}, environment_.Progress(), {}, {}};
  for (const Wait& wait : reply.progress.waits) {
    if (std::ranges::count(known_rosters, wait.comm) == 0) reply.rosters.push_back(environment_.RosterOf(wait.comm));
  }
  reply.progress.recent_wait_seconds = recent_wait_seconds_;
  const double now = clock_.Now();
  for (const auto& [id, queries] : unanswered_) {
    if (now - queries.latest <= kQuietSeconds) reply.silences.emplace_back(id, now - queries.since);
  }
  return reply;
}

void Watchdog::Forward(ProgressQuery query) {
  const Hop hop = query.route.back();
  query.route.pop_back();
  if (query.route.empty()) {
    const double now = clock_.Now();
    Unanswered& queries = unanswered_[query.target];
    // An earlier inquiry's queries may have been lost, so each inquiry times the silence afresh.
    const bool first = queries.sent == 0 || now - queries.latest > kQuietSeconds;
    if (first) queries.since = now;
    queries.latest = now;
    if (!first && queries.sent >= kMostUnanswered) return;
    ++queries.sent;
  }
  environment_.Send(hop, std::move(query));
}

void Watchdog::Forward(ProgressReply reply) {
  const Hop hop = reply.route.back();
  reply.route.pop_back();
  environment_.Send(hop, std::move(reply));
}

void Watchdog::OnMessage(Hop from, RankId sender, ProgressMessage message) {
  unanswered_.erase(sender);
  if (auto* reply = std::get_if<ProgressReply>(&message)) {
    return reply->route.empty() ? OnReply(*reply) : Forward(std::move(*reply));
  }
  auto& query = std::get<ProgressQuery>(message);
  query.back.push_back(from);
  if (!query.route.empty()) return Forward(std::move(query));
  asked_at_[{query.comm, query.purpose}] = clock_.Now();
  ProgressReply reply = OwnReply(query.known_rosters);
  reply.number = query.number;
  reply.route = std::move(query.back);
  Forward(std::move(reply));
}

void Watchdog::OnReply(const ProgressReply& reply) {
  for (auto& [key, watch] : watches_) {
    if (watch.order_check) watch.order_check->OnReply(reply.progress);
    if (watch.closed || !watch.inquiry || reply.number < watch.inquiry->first_round) continue;
    Inquiry& inquiry = *watch.inquiry;
    const auto asked = inquiry.asked.find(reply.from);
    if (asked == inquiry.asked.end()) continue;
    inquiry.survey.Add(reply);
    // Going on at once lets an inquiry follow a long chain in much less than a tick for each rank.
    if (std::exchange(asked->second, false) && --inquiry.first_replies_due == 0) Explore(watch, false);
  }
}

}  // namespace yali
