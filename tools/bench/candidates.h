// The rules that the tuner tries for one size of call. docs/guides/tuning.md says what their fields mean.
#ifndef YALI_TOOLS_BENCH_CANDIDATES_H_
#define YALI_TOOLS_BENCH_CANDIDATES_H_

#include <cstddef>
#include <string>
#include <vector>

namespace yali::tools {

struct Rule {
  std::string algorithm = "built-in";
  // A field that is 0 or empty is left out of the file.
  size_t lanes = 0;
  size_t chunk_bytes = 0;
  std::string access{};

  bool operator==(const Rule&) const = default;
};

// Returns words such as "ring, 32 lanes, 15 KiB chunks".
std::string Describe(const Rule& rule);

// Returns a coarse grid over the algorithms and their parameters.
std::vector<Rule> FirstCandidates(size_t bytes, bool on_gpu);

// Returns rules that each differ from `best` in one parameter. There are at most kMaxVariations.
constexpr size_t kMaxVariations = 7;
std::vector<Rule> VariationsOf(const Rule& best);

}  // namespace yali::tools

#endif  // YALI_TOOLS_BENCH_CANDIDATES_H_
