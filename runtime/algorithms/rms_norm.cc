// The kernels that fuse an all-reduce with its residual add and RMSNorm, for ranks whose kernels spin. If this declines
// such a call, another algorithm runs it as a plain all-reduce, and the engine then runs the norm.
#include "runtime/algorithms/chunking.h"

namespace yali {

std::optional<AlgorithmChoice> TryFusedRmsNorm(const Tuning& tuning, Signature signature, int ranks) {
  if (signature.collective() != Collective::kAllReduceRmsNorm || !tuning.ll_packets || signature.elements() == 0 ||
      !CanFuseRows(signature.row_bytes())) {
    return std::nullopt;
  }
  const uint64_t row_bytes = signature.row_bytes();
  // The norm adds more to a two-shot than to a one-shot, which therefore stays ahead for longer than in a plain sum.
  const Plan whole = MakePlan(signature, ranks, 1);
  if (whole.total_bytes <= tuning.one_shot_max_bytes && whole.total_bytes / 2 <= tuning.float_sum_one_shot_max_bytes &&
      row_bytes % kOneShotSegmentBytes == 0 && OneShotChoice(tuning, whole, 1)) {
    const auto lanes =
        static_cast<uint32_t>(CountLanes(signature.bytes(), tuning.one_shot_lane_bytes, tuning.wide_lanes));
    return AlgorithmChoice{whole, {Protocol::kOneShot, false, lanes, lanes, 0, 0}, Kernel::kRmsNormOneShot};
  }

  // The fused two-shot reads the peers' memory, and gives each lane all its rows at once.
  if (tuning.two_shot_access != PeerAccess::kReadWrite || !IsFloatSum(signature, ranks) ||
      tuning.forced == ForcedAlgorithm::kRing || signature.bytes() > tuning.fused_norm_max_bytes) {
    return std::nullopt;
  }
  const Plan plan = MakePlan(signature, ranks, ranks);
  const auto lanes = static_cast<uint32_t>(DivideUp(signature.rows(), DivideUp(signature.rows(), tuning.wide_lanes)));
  const uint64_t slice_bytes = PartBytes(DivideUp(signature.rows(), lanes) * row_bytes, ranks);
  Schedule schedule{Protocol::kTwoShot, false, lanes, lanes, slice_bytes, 0};
  if (schedule.StagingBytes(plan) > tuning.staging_bytes) return std::nullopt;
  schedule.one_shot_pull = plan.total_bytes <= tuning.pull_max_bytes && tuning.forced != ForcedAlgorithm::kTwoShot &&
                           schedule.StagingBytes(plan) <= tuning.pull_buffer_bytes;
  return AlgorithmChoice{plan, schedule, Kernel::kRmsNormTwoShot};
}

}  // namespace yali
