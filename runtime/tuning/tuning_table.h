// A tuning table: the algorithm that `yali-bench --tune` has measured to be the fastest for each collective and size.
#ifndef YALI_RUNTIME_TUNING_TUNING_TABLE_H_
#define YALI_RUNTIME_TUNING_TUNING_TABLE_H_

#include <array>
#include <optional>
#include <vector>

#include "kernels/plan/signature.h"

namespace yali {

// How a two-shot or a ring accesses the peers' memory.
enum class PeerAccess : uint8_t {
  kReadWrite,  // It reads the peers' inputs, and writes the results to them.
  kWrite,      // See Plan::push.
  kRead,       // See Schedule::pull_results.
};

enum class TunedAlgorithm : uint8_t { kBuiltIn, kOneShot, kOneShotPull, kTwoShot, kRing };

// A rule may ask for more than the scratch or the GPU has room for. runtime/algorithms/tuned.cc then reduces it to fit.
struct TuningRule {
  uint64_t max_bytes = ~uint64_t{0};
  TunedAlgorithm algorithm = TunedAlgorithm::kBuiltIn;
  uint32_t lanes = 1;
  // Where these are unset, the built-in values apply.
  std::optional<uint64_t> chunk_bytes{};
  std::optional<PeerAccess> access{};
};

// The collectives before this one in the enumeration can have rules.
constexpr auto kTunedCollectives = static_cast<size_t>(Collective::kBarrier);

// Holds each collective's rules, in ascending order of `max_bytes`. A call follows the first rule that its size fits.
using TuningTable = std::array<std::vector<TuningRule>, kTunedCollectives>;

}  // namespace yali

#endif  // YALI_RUNTIME_TUNING_TUNING_TABLE_H_
