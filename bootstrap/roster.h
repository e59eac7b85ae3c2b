// Who each rank is and whether it is still there; and the words in which errors name ranks.
#ifndef YALI_BOOTSTRAP_ROSTER_H_
#define YALI_BOOTSTRAP_ROSTER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"

namespace yali {

struct Process {
  int pid = 0;  // 0: not known.
  std::string host;

  bool operator==(const Process&) const = default;
  std::string ToString() const { return fmt::format("pid {} on {}", pid, host); }
};

enum class Attendance { kHere, kLeft, kDead };

class Roster {
 public:
  explicit Roster(int size) : entries_(static_cast<size_t>(size)) {}

  int size() const { return static_cast<int>(entries_.size()); }
  bool Has(int rank) const { return rank >= 0 && rank < size(); }
  Process& process(int rank) { return entries_[static_cast<size_t>(rank)].process; }
  const Process& process(int rank) const { return entries_[static_cast<size_t>(rank)].process; }
  Attendance presence(int rank) const { return entries_[static_cast<size_t>(rank)].presence; }
  bool gone(int rank) const { return presence(rank) != Attendance::kHere; }
  const std::vector<int>& gone_ranks() const { return gone_; }  // In the order in which they went.

  // False if the rank had gone already.
  bool MarkGone(int rank, bool goodbye);

  // "rank 2 (pid 4711 on node-a)".
  std::string Name(const std::vector<int>& ranks) const;
  // The error of an exchange that needs these gone ranks. If some died, the ones that left are taken to be innocent.
  Status BlameGone(std::vector<int> ranks) const;

 private:
  struct Entry {
    Process process;
    Attendance presence = Attendance::kHere;
  };
  std::vector<Entry> entries_;
  std::vector<int> gone_;
};

// What its peers are told when `rank` fails for a reason of its own.
Status PeerFailed(int rank, const Status& reason);
// Code::kMismatch unless all ranks gave the same name. It blames those outside the largest group.
Status CheckSameExchange(const std::vector<std::string>& names);
Status CheckMessageSize(size_t bytes);
Status VersionsDiffer(std::string_view one, uint32_t its_version, std::string_view other, uint32_t other_version);

}  // namespace yali

#endif  // YALI_BOOTSTRAP_ROSTER_H_
