#include "bootstrap/ledger.h"

namespace yali {

Ledger::Ledger(Service& service, int rank, Roster roster, std::function<void(const Change&)> on_change)
    : rank_(rank), roster_(std::move(roster)), on_change_(std::move(on_change)), tick_(service) {}

void Ledger::Observe(Links::Observer observer) {
  observer_ = std::move(observer);
  ScheduleTick();
  Report(!failure_.ok(), roster_.gone_ranks());
}

void Ledger::ScheduleTick() {
  if (!observer_.on_tick || observer_.tick_seconds <= 0) return tick_.Stop();
  tick_.Start(observer_.tick_seconds, [this] {
    ScheduleTick();
    observer_.on_tick();
  });
}

// The failure comes first, since it is usually why its rank has gone.
void Ledger::Report(bool failure, const std::vector<int>& gone) const {
  if (failure && failed_rank_ != rank_ && observer_.on_failure) observer_.on_failure(failed_rank_, failure_);
  if (!observer_.on_gone) return;
  for (const int rank : gone) observer_.on_gone(rank, roster_.presence(rank) == Attendance::kLeft);
}

void Ledger::Merge(const wire::News& news) {
  const bool first_failure = failure_.ok() && news.has_failure() && roster_.Has(news.failed_rank());
  const bool first_verdict = verdict_.ok() && news.has_verdict();
  if (first_failure) {
    failure_ = FromWire(news.failure());
    failed_rank_ = news.failed_rank();
  }
  if (first_verdict) verdict_ = FromWire(news.verdict());
  Change change{first_failure || first_verdict, {}};
  for (const bool goodbye : {true, false}) {
    for (const int rank : goodbye ? news.left() : news.dead()) {
      if (rank != rank_ && roster_.Has(rank) && roster_.MarkGone(rank, goodbye)) change.gone.push_back(rank);
    }
  }
  if (!change.trouble && change.gone.empty()) return;
  on_change_(change);
  Report(first_failure, change.gone);
}

void Ledger::RecordFailure(const Status& failure) {
  wire::News news;
  *news.mutable_failure() = ToWire(failure);
  news.set_failed_rank(rank_);
  Merge(news);
}

void Ledger::RecordVerdict(const Status& verdict) {
  wire::News news;
  *news.mutable_verdict() = ToWire(verdict);
  Merge(news);
}

void Ledger::RecordDeaths(const std::vector<int>& ranks) {
  wire::News news;
  for (const int rank : ranks) news.add_dead(rank);
  Merge(news);
}

wire::Message Ledger::ToMessage(bool goodbye) const {
  wire::Message message;
  wire::News& news = *message.mutable_news();
  if (!failure_.ok()) {
    *news.mutable_failure() = ToWire(failure_);
    news.set_failed_rank(failed_rank_);
  }
  if (!verdict_.ok()) *news.mutable_verdict() = ToWire(verdict_);
  for (const int rank : roster_.gone_ranks()) {
    (roster_.presence(rank) == Attendance::kLeft ? news.mutable_left() : news.mutable_dead())->Add(rank);
  }
  if (goodbye) news.add_left(rank_);
  return message;
}

}  // namespace yali
