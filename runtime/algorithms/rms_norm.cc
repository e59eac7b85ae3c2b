// The kernels that fuse an all-reduce with its residual add and RMSNorm, for ranks whose kernels spin. If this declines
// such a call, another algorithm runs it as a plain all-reduce, and the engine then runs the norm.
#include "kernels/sync/abort_flags.h"
#include "runtime/algorithms/chunking.h"

namespace yali {

std::optional<AlgorithmChoice> TryFusedRmsNorm(const Tuning& tuning, Signature signature, int ranks) {
  if (signature.collective() != Collective::kAllReduceRmsNorm || !tuning.ll_packets || signature.elements() == 0 ||
      !CanFuseRows(signature.row_bytes())) {
    return std::nullopt;
  }
  const uint64_t row_bytes = signature.row_bytes();
  std::optional<AlgorithmChoice> one_shot = TryOneShot(tuning, signature, ranks);
  // Beyond this size each warp takes several spans, and waits twice for each.
  constexpr uint64_t kMaxFusedOneShotBytes = 512 << 10;
  const bool small = signature.bytes() <= kMaxFusedOneShotBytes || tuning.forced == ForcedAlgorithm::kOneShot;
  if (one_shot && small && row_bytes % kOneShotSegmentBytes == 0) {
    const auto lanes =
        static_cast<uint32_t>(CountLanes(signature.bytes(), tuning.one_shot_lane_bytes, tuning.wide_lanes));
    return AlgorithmChoice{one_shot->plan, {Protocol::kOneShot, false, lanes, lanes, 0, 0}, Kernel::kRmsNormOneShot};
  }

  // The fused two-shot reads the peers' memory, and keeps a word from each rank in registers.
  if (tuning.two_shot_access == PeerAccess::kWrite || ranks > kMaxOneShotGpuRanks) return std::nullopt;
  if (signature.bytes() > tuning.fused_norm_max_bytes && tuning.forced == ForcedAlgorithm::kNone) return std::nullopt;

  // Each step costs a fence, and the more ranks share a GPU, the fewer fences it completes in a given time. So a lane
  // takes all its rows as one chunk if there is room, and the ring's chunks grow with the number of ranks.
  constexpr uint64_t kLargestOnlyChunk = 1280 << 10;
  constexpr uint64_t kRingSliceBytes = 64 << 10;
  const Plan plan = MakePlan(signature, ranks, 1);
  const uint64_t share = DivideUp(signature.rows(), tuning.wide_lanes) * row_bytes;
  Schedule schedule = MakeSchedule(plan, Protocol::kTwoShot, tuning.wide_lanes, share);
  if (share > kLargestOnlyChunk || schedule.StagingBytes(plan) > tuning.staging_bytes ||
      tuning.forced == ForcedAlgorithm::kRing) {
    const uint64_t room = tuning.staging_bytes / 3;
    const uint64_t chunk_bytes =
        std::max<uint64_t>(std::min(kRingSliceBytes * ranks, room / tuning.wide_lanes) / row_bytes, 1) * row_bytes;
    if (chunk_bytes > room) return std::nullopt;
    schedule =
        MakeSchedule(plan, Protocol::kRing, std::min<uint64_t>(tuning.wide_lanes, room / chunk_bytes), chunk_bytes);
  } else {
    schedule.two_shot_in_pull_buffers = schedule.StagingBytes(plan) <= tuning.pull_buffer_bytes;
  }
  schedule.handshake = plan.total_bytes > kWideHandshakeBytes;
  return AlgorithmChoice{plan, schedule, Kernel::kRmsNormTwoShot};
}

}  // namespace yali
