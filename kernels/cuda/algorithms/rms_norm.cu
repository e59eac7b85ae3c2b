// The kernels that run the residual add and the RMSNorm alone, after an all-reduce that did not include them.
#include "kernels/cuda/algorithms/rms_norm.h"
#include "kernels/cuda/primitives/launch.cuh"
#include "kernels/cuda/primitives/rms_norm.cuh"

namespace yali {
namespace {

constexpr uint64_t kMaxNormBlocks = 1024;
constexpr uint64_t kMaxRowBlocks = 1 << 20;
// The thread blocks of a launch that overlaps wait on the GPU, so they should be few.
constexpr uint64_t kMaxOverlappingRows = 256;

// A thread block takes one row at a time.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    AlignedNormKernel(const __grid_constant__ RmsNorm norm) {
  const uint32_t row_bytes = norm.width * sizeof(T);
  AwaitPreviousKernel();
#pragma unroll 1
  for (uint64_t row = blockIdx.x; row < norm.rows; row += gridDim.x) {
    const uint64_t begin = row * row_bytes;
    NormalizeRows<T, kMaxSpanSegments>(norm, begin, row_bytes,
                                       [&](uint32_t offset) { return norm.x + begin + offset; });
    __syncthreads();
  }
}

// A thread takes one element at a time, and the thread block a run of kBlockThreads elements.
template <typename T>
__device__ void NormalizeAnyRow(const RmsNorm& norm, uint64_t row, float* warp_squares) {
  using Math = RmsNormMath<T>;
  constexpr int kWarps = kBlockThreads / kWarp;
  T* const x = reinterpret_cast<T*>(norm.x) + row * norm.width;
  T* const residual = reinterpret_cast<T*>(norm.residual) + row * norm.width;
  TreeSum<float, kRowLevels> tree;
  for (uint32_t at = threadIdx.x; at - threadIdx.x < norm.width; at += kBlockThreads) {
    if (at < norm.width) residual[at] = Math::AddResidual(x[at], residual[at]);
    warp_squares[threadIdx.x / kWarp] = TreeSumOverWarp(at < norm.width ? Math::Square(residual[at]) : 0.0F);
    __syncthreads();
    tree.Add(UnrolledTreeSum<kWarps>([&](int warp) { return warp_squares[warp]; }));
    __syncthreads();
  }
  const float factor = NormFactor(norm, tree.Total());
  for (uint32_t at = threadIdx.x; at < norm.width; at += kBlockThreads) {
    x[at] = Math::Normalize(residual[at], factor, reinterpret_cast<const T*>(norm.weight)[at]);
    if (norm.quantized == nullptr) continue;
    reinterpret_cast<Float8e4m3*>(norm.quantized)[row * norm.width + at] = Math::Quantize(x[at], InverseScale(norm));
  }
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    AnyNormKernel(const __grid_constant__ RmsNorm norm) {
  __shared__ float warp_squares[kBlockThreads / kWarp];
  VisitNormType(norm.type, [&]<typename T>(T) {
    for (uint64_t row = blockIdx.x; row < norm.rows; row += gridDim.x) NormalizeAnyRow<T>(norm, row, warp_squares);
  });
}

}  // namespace

cudaError_t LoadRmsNormKernels() {
  return LoadKernels(nullptr, AlignedNormKernel<float>, AlignedNormKernel<Float16>, AlignedNormKernel<Bfloat16>,
                     AnyNormKernel);
}

cudaError_t LaunchRmsNorm(const RmsNorm& norm, cudaStream_t stream, bool overlaps) {
  if (!CanFuseRows(norm.row_bytes()) || !IsAligned(norm)) {
    return LaunchKernel(AnyNormKernel, {static_cast<unsigned>(Least(norm.rows, kMaxNormBlocks)), kBlockThreads, stream},
                        norm);
  }
  const Grid grid{static_cast<unsigned>(Least(norm.rows, kMaxRowBlocks)),
                  static_cast<unsigned>(DivideUp(norm.row_bytes(), kMaxSpanSegments * kSegmentBytes) * kWarp), stream,
                  overlaps && norm.rows <= kMaxOverlappingRows};
  return LaunchKernel(ForNormType(norm.type, []<typename T>(T) { return AlignedNormKernel<T>; }), grid, norm);
}

}  // namespace yali
