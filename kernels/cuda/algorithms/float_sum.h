// The kernels for the sums that training and inference make: see IsFloatSum. They take the same schedules as
// SpinKernel and give the same bits, with a small fraction of its instructions. That matters because a kernel starts
// with a cold instruction cache, and ranks that share a GPU evict each other's code from it.
//
// They lay out the staging buffers in their own way, so all ranks must use them for a call, or none. spin.h has the
// rules for launches.
#ifndef YALI_KERNELS_CUDA_ALGORITHMS_FLOAT_SUM_H_
#define YALI_KERNELS_CUDA_ALGORITHMS_FLOAT_SUM_H_

#include <cuda_runtime_api.h>

#include "kernels/cuda/primitives/spin_view.h"

namespace yali {

// Returns whether these kernels can run the call. Every rank gets the same answer.
inline bool RunsAsFloatSum(const CollectiveOp& call) {
  const Schedule& schedule = call.schedule;
  return IsFloatSum(call.header.signature, call.plan.ranks) && !call.plan.push && !schedule.pull_results &&
         (schedule.HasOneStep() || schedule.protocol == Protocol::kRing);
}

// Returns the size of a lane's part in a fused norm, which is whole rows.
inline uint32_t RowPartBytes(const CollectiveOp& call) {
  const Signature signature = call.header.signature;
  return static_cast<uint32_t>(DivideUp(signature.rows(), call.schedule.lanes) * signature.row_bytes());
}

cudaError_t LoadFloatSumTwoShotKernel(SpinView& view);
cudaError_t LoadFloatSumRingKernel(SpinView& view);

// Launches a co-resident grid for a schedule that HasOneStep.
cudaError_t LaunchFloatSumTwoShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream);
// Launches a co-resident grid for a ring, or a `dynamic` grid for either schedule after its handshake kernel.
cudaError_t LaunchFloatSumRing(const SpinView& view, const CollectiveOp& call, bool dynamic, cudaStream_t stream);

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_ALGORITHMS_FLOAT_SUM_H_
