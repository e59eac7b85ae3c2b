// The arithmetic that the algorithms share, for dividing a plan into lanes and chunks.
#ifndef YALI_RUNTIME_ALGORITHMS_CHUNKING_H_
#define YALI_RUNTIME_ALGORITHMS_CHUNKING_H_

#include <algorithm>

#include "runtime/algorithms/algorithm.h"

namespace yali {

// Above this size, a wide kernel starts only once all ranks have arrived. See Schedule::handshake.
constexpr uint64_t kWideHandshakeBytes = uint64_t{4} << 20U;

// Returns one lane for each `lane_bytes` of `bytes`, but at least 1 and at most `max_lanes`.
inline uint64_t CountLanes(uint64_t bytes, uint64_t lane_bytes, uint32_t max_lanes) {
  return max_lanes == 1 ? 1 : std::clamp<uint64_t>(DivideUp(bytes, lane_bytes), 1, max_lanes);
}

// Returns the size of each of `parts` equal parts of `bytes`, rounded up to whole cache lines.
inline uint64_t PartBytes(uint64_t bytes, uint64_t parts) {
  return std::max(RoundUp(DivideUp(bytes, parts), kGpuCacheLine), kGpuCacheLine);
}

// Returns the largest chunk size at which the staging buffer holds `chunks` chunks for each of the plan's slots. Chunks
// keep a buffer's alignment for 16-byte accesses, and for whole cache lines where there is room.
inline uint64_t MaxStagedChunkBytes(const Tuning& tuning, const Plan& plan, uint64_t chunks) {
  const uint64_t bytes = tuning.staging_bytes / chunks / plan.StagingSlots();
  const uint64_t unit = bytes >= kGpuCacheLine ? kGpuCacheLine : 16;
  return bytes / unit * unit;
}

// Returns a schedule with chunks of `chunk_bytes`. It has fewer than `lanes` lanes if there are fewer chunks.
inline Schedule MakeSchedule(const Plan& plan, Protocol protocol, uint64_t lanes, uint64_t chunk_bytes) {
  const uint64_t chunks = std::max<uint64_t>(DivideUp(plan.block_bytes, chunk_bytes), 1);
  return {protocol,    false, static_cast<uint32_t>(std::min(lanes, chunks)), static_cast<uint32_t>(chunks),
          chunk_bytes, 0};
}

// A plan in which each rank reduces one block for all ranks, and the number of lanes that run it.
struct SlicedPlan {
  // The number of lanes follows from the size.
  SlicedPlan(const Tuning& tuning, Signature signature, int ranks, PeerAccess access)
      : tuning(tuning),
        access(access),
        float_sum(IsFloatSum(signature, ranks)),
        plan(MakePlan(signature, ranks, ranks)) {
    // A plan whose rows read only their own rank's input has nothing to push.
    plan.push = access == PeerAccess::kWrite && plan.from.ranks != Pick::kRow;
    lanes = CountLanes(
        plan.block_bytes * plan.columns, tuning.lane_bytes,
        plan.total_bytes >= tuning.dynamic_grid_min_bytes ? tuning.dynamic_grid_lanes : tuning.co_resident_lanes);
  }

  // An all-gather stages each byte once if its readers pull, and once for each reader if its owner pushes.
  bool Pulls() const {
    return access != PeerAccess::kWrite && plan.from.ranks == Pick::kRow && plan.to.ranks == Pick::kAll;
  }

  // Returns whether the ring gains most from chunks that stay in the cache. That holds if results pass through the
  // staging buffers too, as in an all-reduce, or if a step costs little, as in a float sum. Any other reduce-scatter,
  // or an all-gather that pulls, gains more from fewer steps.
  bool TakesSmallChunks() const { return float_sum || (!Pulls() && plan.to.ranks != Pick::kRow); }

  // Gives each lane one chunk, or several if that chunk would be larger than `max_chunk_bytes`.
  AlgorithmChoice Choose(Protocol protocol, uint64_t max_chunk_bytes) const {
    Schedule schedule =
        MakeSchedule(plan, protocol, lanes, std::min(PartBytes(plan.block_bytes, lanes), max_chunk_bytes));
    schedule.zero_copy_chunk_bytes =
        std::min(PartBytes(plan.block_bytes, schedule.lanes), tuning.zero_copy_chunk_bytes);
    schedule.pull = Pulls();
    schedule.pulls_own_input = schedule.pull && protocol == Protocol::kRing && access == PeerAccess::kReadWrite;
    schedule.pull_results = access == PeerAccess::kRead && plan.to.ranks == Pick::kAll && !schedule.pull;
    if (schedule.lanes <= tuning.co_resident_lanes) return {plan, schedule, Kernel::kCoResident};
    const bool wide = schedule.lanes <= tuning.wide_lanes && plan.total_bytes < tuning.dynamic_grid_min_bytes &&
                      plan.total_bytes <= kWideHandshakeBytes;
    return {plan, schedule, wide ? Kernel::kWide : Kernel::kDynamicGrid};
  }

  const Tuning& tuning;
  const PeerAccess access;
  const bool float_sum;
  Plan plan;
  uint64_t lanes;
};

// These build an algorithm's choice whatever the thresholds say. The first two fail if the call does not fit their
// buffers. The ring takes the built-in chunk size unless it is given one.
std::optional<AlgorithmChoice> OneShotChoice(const Tuning& tuning, const Plan& plan, uint64_t lanes);
std::optional<AlgorithmChoice> OneShotPullChoice(const SlicedPlan& sliced);
AlgorithmChoice TwoShotChoice(const SlicedPlan& sliced);
AlgorithmChoice RingChoice(const SlicedPlan& sliced, std::optional<uint64_t> chunk_bytes = std::nullopt);

}  // namespace yali

#endif  // YALI_RUNTIME_ALGORITHMS_CHUNKING_H_
