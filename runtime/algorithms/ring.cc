// The ring is for large calls. It is a pipelined two-shot: each lane cycles through three chunks of the staging buffer,
// and stages one while it reduces the second and copies out the third. Unlike NCCL's ring, it does not pass partial
// sums from neighbour to neighbour, because that would change the order of the additions.
#include "runtime/algorithms/chunking.h"

namespace yali {

AlgorithmChoice RingChoice(const SlicedPlan& sliced, std::optional<uint64_t> chunk_bytes) {
  constexpr uint64_t kChunksInFlight = 3;
  const Tuning& tuning = sliced.tuning;
  const uint64_t wanted =
      chunk_bytes.value_or(sliced.TakesSmallChunks() ? tuning.ring_chunk_bytes : tuning.pull_chunk_bytes);
  const uint64_t room = MaxStagedChunkBytes(tuning, sliced.plan, kChunksInFlight * sliced.lanes);
  return sliced.Choose(Protocol::kRing, std::min(RoundUp(wanted, kGpuCacheLine), room));
}

std::optional<AlgorithmChoice> TryRing(const Tuning& tuning, Signature signature, int ranks) {
  const SlicedPlan sliced(tuning, signature, ranks, tuning.ring_access);
  const bool large = tuning.forced != ForcedAlgorithm::kTwoShot && sliced.plan.total_bytes > tuning.two_shot_max_bytes;
  if (!large && tuning.forced != ForcedAlgorithm::kRing) return std::nullopt;
  return RingChoice(sliced);
}

}  // namespace yali
