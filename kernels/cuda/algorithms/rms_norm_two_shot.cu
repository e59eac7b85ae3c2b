// The fused all-reduce and norm for many rows. It is the float sum of primitives/float_sum_two_shot.cuh, with parts of
// whole rows. Each rank normalises a part from where its sums have arrived, so nothing is unstaged.
#include "kernels/cuda/algorithms/float_sum.h"
#include "kernels/cuda/algorithms/rms_norm.h"
#include "kernels/cuda/primitives/float_sum_two_shot.cuh"
#include "kernels/cuda/primitives/rms_norm.cuh"

namespace yali {
namespace {

template <typename T, int kRanks>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    RmsNormTwoShotKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call,
                         uint32_t part_bytes) {
  // These assignments change no value, but let the compiler leave out the code for other calls.
  CollectiveOp known = call;
  known.type = sizeof(T) == 4               ? DataType::kFloat32
               : std::is_same_v<T, Float16> ? DataType::kFloat16
                                            : DataType::kBfloat16;
  known.plan.to.ranks = Pick::kAll;
  RunFloatSumTwoShot<kRanks>(
      view, known, part_bytes, [&](const auto& mover, Part part, const char* staging, bool pulled) {
        if (pulled) __syncthreads();
        const char* const in_x = call.recv + part.begin;
        const char* const from_peers = pulled || call.header.recv != kStaged ? in_x : staging + part.staging_offset;
        const auto sums = [&](uint32_t offset) { return (mover.InOwnSlice(offset) ? in_x : from_peers) + offset; };
        // A warp works through its span in turn, so the shortest span that covers the part ends soonest.
        constexpr uint32_t kPassBytes = kBlockThreads * sizeof(uint4);
        if (part_bytes <= kPassBytes) return NormalizeRows<T, 1>(call.norm, part.begin, part.bytes, sums);
        if (part_bytes <= 2 * kPassBytes) return NormalizeRows<T, 2>(call.norm, part.begin, part.bytes, sums);
        NormalizeRows<T, kMaxSpanSegments>(call.norm, part.begin, part.bytes, sums);
      });
}

auto RmsNormTwoShotKernelFor(const SpinView& view, DataType type) {
  return ForRankCount(view, [&]<typename Ranks>(Ranks) {
    return ForNormType(type, []<typename T>(T) { return RmsNormTwoShotKernel<T, Ranks::value>; });
  });
}

}  // namespace

cudaError_t LoadRmsNormTwoShotKernel(SpinView& view) {
  return LoadKernels(&view.overlaps, RmsNormTwoShotKernelFor(view, DataType::kFloat32),
                     RmsNormTwoShotKernelFor(view, DataType::kFloat16),
                     RmsNormTwoShotKernelFor(view, DataType::kBfloat16));
}

// A rank whose pointers are not aligned runs the same protocol in the plain kernel, and then the norm.
cudaError_t LaunchRmsNormTwoShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  if (IsAligned(call.norm)) {
    return LaunchKernel(RmsNormTwoShotKernelFor(view, call.type), CoResidentGrid(view, call, stream), view, call,
                        RowPartBytes(call));
  }
  const cudaError_t error = LaunchFloatSumTwoShot(view, call, stream);
  return error != cudaSuccess ? error : LaunchRmsNorm(call.norm, stream);
}

}  // namespace yali
