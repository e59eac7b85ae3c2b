#include "base/status.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace yali {

Status Status::Within(std::string_view context) const {
  if (ok()) return *this;
  return {code_, fmt::format("{}: {}", context, message_), ranks_};
}

Status SystemError(std::string_view what, int error) {
  const bool memory = error == ENOMEM || error == ENOSPC;
  const char* hint = error == EMFILE ? "; raise the limit with `ulimit -n`" : "";
  return Error(memory ? Code::kOutOfMemory : Code::kSystemError, "{}: {}{}", what,
               std::generic_category().message(error), hint);
}

std::string NameRanks(const std::vector<int>& ranks) {
  constexpr size_t kMostNamed = 16;
  if (ranks.empty()) return "no rank";
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t i = 0; i < std::min(ranks.size(), kMostNamed); ++i) {
    text += fmt::format("{}{}", i == 0 ? "" : ", ", ranks[i]);
  }
  if (ranks.size() > kMostNamed) text += fmt::format(" and {} more", ranks.size() - kMostNamed);
  return text;
}

}  // namespace yali
