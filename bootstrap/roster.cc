#include "bootstrap/roster.h"

#include <algorithm>
#include <map>

#include "bootstrap/bootstrap.h"

namespace yali {

bool Roster::MarkGone(int rank, bool goodbye) {
  if (gone(rank)) return false;
  entries_[static_cast<size_t>(rank)].presence = goodbye ? Attendance::kLeft : Attendance::kDead;
  gone_.push_back(rank);
  return true;
}

std::string Roster::Name(const std::vector<int>& ranks) const {
  constexpr size_t kMostDetailed = 4;
  std::string details;
  for (const int rank : ranks) {
    if (ranks.size() > kMostDetailed || process(rank).pid == 0) return NameRanks(ranks);
    details += (details.empty() ? "" : "; ") + process(rank).ToString();
  }
  return fmt::format("{} ({})", NameRanks(ranks), details);
}

Status Roster::BlameGone(std::vector<int> ranks) const {
  const auto left = [this](int rank) { return presence(rank) == Attendance::kLeft; };
  const bool all_left = std::all_of(ranks.begin(), ranks.end(), left);
  if (!all_left) std::erase_if(ranks, left);
  std::sort(ranks.begin(), ranks.end());
  return Error(Code::kPeerFailed, "{} {}", Name(ranks),
               all_left ? "left the communicator" : "died, or left without destroying the communicator")
      .Blaming(ranks);
}

Status PeerFailed(int rank, const Status& reason) {
  return Error(Code::kPeerFailed, "rank {} failed: {}", rank, reason.message()).Blaming({rank});
}

Status CheckSameExchange(const std::vector<std::string>& names) {
  std::map<std::string_view, std::vector<int>> groups;
  for (size_t rank = 0; rank < names.size(); ++rank) groups[names[rank]].push_back(static_cast<int>(rank));
  if (groups.size() <= 1) return {};
  std::string_view usual = names[0];
  for (const auto& [name, ranks] : groups) {
    if (ranks.size() > groups[usual].size()) usual = name;
  }
  std::vector<int> blamed;
  for (size_t rank = 0; rank < names.size(); ++rank) {
    if (names[rank] != usual) blamed.push_back(static_cast<int>(rank));
  }
  const std::string& other = names[static_cast<size_t>(blamed[0])];
  return Error(Code::kMismatch, "the ranks made different calls: \"{}\" on {}, but \"{}\" on {}", other,
               NameRanks(groups[other]), usual, NameRanks(groups[usual]))
      .Blaming(blamed);
}

Status CheckMessageSize(size_t bytes) {
  if (bytes <= kMaxMessageBytes) return {};
  return Error(Code::kInvalidArgument, "a message of {} bytes is over the limit of {}", bytes, kMaxMessageBytes);
}

Status VersionsDiffer(std::string_view one, uint32_t its_version, std::string_view other, uint32_t other_version) {
  return Error(Code::kUnsupported,
               "{} speaks wire version {}, but {} speaks version {}; use the same Yali on all ranks", one, its_version,
               other, other_version);
}

}  // namespace yali
