// One-shot is for small calls. Every rank receives all inputs and computes its own result, so the ranks synchronise
// only once. On a GPU the inputs are pushed as LL packets, which carry their own flags.
#include "kernels/sync/abort_flags.h"
#include "runtime/algorithms/chunking.h"

namespace yali {

namespace {

// An LL packet is half data and half flag.
bool FitsOneShotBuffer(const Tuning& tuning, const Plan& plan) {
  if (!tuning.ll_packets) return plan.total_bytes <= tuning.one_shot_buffer_bytes;
  return 2 * plan.block_bytes <= tuning.one_shot_buffer_bytes &&
         (plan.ranks <= kMaxOneShotGpuRanks || plan.block_bytes == 0);
}

}  // namespace

std::optional<AlgorithmChoice> OneShotChoice(const Tuning& tuning, const Plan& plan, uint64_t lanes) {
  if (!FitsOneShotBuffer(tuning, plan)) return std::nullopt;
  const auto count = static_cast<uint32_t>(std::min<uint64_t>(lanes, tuning.co_resident_lanes));
  return AlgorithmChoice{plan, {Protocol::kOneShot, false, count, count, 0, 0}, Kernel::kOneShot};
}

std::optional<AlgorithmChoice> TryOneShot(const Tuning& tuning, Signature signature, int ranks) {
  const Plan plan = MakePlan(signature, ranks, 1);
  if (plan.total_bytes > tuning.one_shot_max_bytes) return std::nullopt;
  if (plan.total_bytes > tuning.float_sum_one_shot_max_bytes && plan.to.ranks == Pick::kAll &&
      IsFloatSum(signature, ranks))
    return std::nullopt;
  return OneShotChoice(tuning, plan,
                       CountLanes(plan.block_bytes, tuning.one_shot_lane_bytes, tuning.co_resident_lanes));
}

}  // namespace yali
