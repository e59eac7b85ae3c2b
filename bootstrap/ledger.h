// What one rank knows to have gone wrong or away. It only grows, so ranks can merge theirs in any order.
#ifndef YALI_BOOTSTRAP_LEDGER_H_
#define YALI_BOOTSTRAP_LEDGER_H_

#include <functional>

#include "bootstrap/handles.h"
#include "bootstrap/links.h"
#include "bootstrap/wire.h"

namespace yali {

// Lives on the service thread, and keeps the observer up to date.
class Ledger {
 public:
  struct Change {
    bool trouble = false;  // A first failure or a first verdict.
    std::vector<int> gone;
  };

  Ledger(Service& service, int rank, Roster roster, std::function<void(const Change&)> on_change);

  const Roster& roster() const { return roster_; }
  const Status& failure() const { return failure_; }
  const Status& verdict() const { return verdict_; }
  bool troubled() const { return !failure_.ok() || !verdict_.ok(); }
  bool empty() const { return !troubled() && roster_.gone_ranks().empty(); }

  void Observe(Links::Observer observer);
  void Deliver(int rank, const std::string& letter) const {
    if (observer_.on_letter) observer_.on_letter(rank, letter);
  }

  void Merge(const wire::News& news);
  void RecordFailure(const Status& failure);
  void RecordVerdict(const Status& verdict);
  void RecordDeaths(const std::vector<int>& ranks);

  // With `goodbye`, this rank is listed as having left.
  wire::Message ToMessage(bool goodbye) const;

 private:
  void Report(bool failure, const std::vector<int>& gone) const;
  void ScheduleTick();

  int rank_;
  Roster roster_;
  std::function<void(const Change&)> on_change_;
  Status failure_;
  int failed_rank_ = 0;
  Status verdict_;
  Links::Observer observer_;
  Timer tick_;
};

}  // namespace yali

#endif  // YALI_BOOTSTRAP_LEDGER_H_
