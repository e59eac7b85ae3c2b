// The kernel for a float sum of medium size. primitives/float_sum_two_shot.cuh has its protocol.
#include "kernels/cuda/algorithms/float_sum.h"
#include "kernels/cuda/primitives/float_sum_two_shot.cuh"

namespace yali {
namespace {

template <int kRanks>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    FloatSumTwoShotKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call,
                          uint32_t part_stride) {
  RunFloatSumTwoShot<kRanks>(view, call, part_stride, [](const auto& mover, Part, const char* staging, bool pulled) {
    if (!pulled) mover.Unstage(staging);
  });
}

auto FloatSumTwoShotKernelFor(const SpinView& view) {
  return ForRankCount(view, [](auto ranks) { return FloatSumTwoShotKernel<ranks>; });
}

}  // namespace

cudaError_t LoadFloatSumTwoShotKernel(SpinView& view) {
  return LoadKernels(&view.overlaps, FloatSumTwoShotKernelFor(view));
}

cudaError_t LaunchFloatSumTwoShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  // The parts of a fused norm have whole rows, also on a rank that runs the norm afterwards.
  const uint32_t part_stride = call.kernel == Kernel::kRmsNormTwoShot ? RowPartBytes(call) : PartStride(call);
  return LaunchKernel(FloatSumTwoShotKernelFor(view), CoResidentGrid(view, call, stream), view, call, part_stride);
}

}  // namespace yali
