// The kernels that run the residual add and the RMSNorm alone, after an all-reduce that did not include them.
#include <limits>

#include "kernels/cuda/algorithms/rms_norm.h"
#include "kernels/cuda/primitives/launch.cuh"
#include "kernels/cuda/primitives/rms_norm.cuh"

namespace yali {
namespace {

constexpr uint64_t kMaxAnyNormBlocks = 1024;
constexpr uint64_t kMaxGridDimX = std::numeric_limits<int32_t>::max();
// One warp adds up the sums of all the warps, so a thread block has at most kWarp of them.
constexpr unsigned kMaxRowThreads = kWarp * kWarp;
// With this many registers a thread, the largest thread block needs no more than a spinning kernel's block does. So it
// always fits in the part of the GPU that GridBudget keeps free.
constexpr int kRowThreadRegisters = 32;
constexpr uint32_t kMaxOneWordRowBytes = kMaxRowThreads * sizeof(uint4);
static_assert(2 * kMaxOneWordRowBytes == kMaxFusedRowBytes);
// With programmatic dependent launch, the norm's thread blocks occupy multiprocessors until the all-reduce ends, which
// delays the kernels of other streams. So only calls of up to this size use it.
constexpr uint64_t kMaxOverlappingBytes = 8 << 20;

// Each thread block normalises one row, and each of its warps takes kSegments consecutive segments of that row. The
// kernel does not call NormalizeRows, whose loop over rows needs more than kRowThreadRegisters registers.
template <typename T, int kSegments>
__global__ void __maxnreg__(kRowThreadRegisters) AlignedNormKernel(const __grid_constant__ RmsNorm norm) {
  using Words = RmsNormWords<T, uint4>;
  __shared__ float warp_squares[kWarp];
  const uint32_t row_bytes = norm.width * sizeof(T);
  const uint32_t warp = threadIdx.x / kWarp;
  const uint32_t thread = threadIdx.x % kWarp;
  const uint32_t column = warp * kSegments * kSegmentBytes + thread * uint32_t{sizeof(uint4)};
  const uint64_t at = uint64_t{blockIdx.x} * row_bytes + column;
  const auto present = [&](int i) { return column + i * kSegmentBytes < row_bytes; };
  uint4 sums[kSegments] = {};
  uint4 residuals[kSegments] = {};
  uint4 weights[kSegments] = {};
  AwaitPreviousKernel();
#pragma unroll
  for (int i = 0; i < kSegments; ++i) {
    if (!present(i)) continue;
    sums[i] = __ldcg(reinterpret_cast<const uint4*>(norm.x + at) + i * kWarp);
    residuals[i] = __ldcg(reinterpret_cast<const uint4*>(norm.residual + at) + i * kWarp);
    weights[i] = reinterpret_cast<const uint4*>(norm.weight + column)[i * kWarp];
  }
  float squares[kSegments];
#pragma unroll
  for (int i = 0; i < kSegments; ++i) {
    squares[i] = Words::AddResidual(sums[i], residuals[i]);
    if (present(i)) reinterpret_cast<uint4*>(norm.residual + at)[i * kWarp] = residuals[i];
  }
  warp_squares[warp] = UnrolledTreeSum<kSegments>([&](int i) { return squares[i]; });
  __syncthreads();
  const float factor = NormFactor(norm, TreeSumOverWarp(thread < blockDim.x / kWarp ? warp_squares[thread] : 0.0F));
  const float inverse_scale = InverseScale(norm);
#pragma unroll
  for (int i = 0; i < kSegments; ++i) {
    if (present(i)) Words::WriteNormed(norm, at + i * kSegmentBytes, residuals[i], weights[i], factor, inverse_scale);
  }
}

auto AlignedNormKernelFor(DataType type, uint32_t segments) {
  return ForNormType(type,
                     [&]<typename T>(T) { return segments == 1 ? AlignedNormKernel<T, 1> : AlignedNormKernel<T, 2>; });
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
  for (const DataType type : {DataType::kFloat32, DataType::kFloat16, DataType::kBfloat16}) {
    const cudaError_t error = LoadKernels(nullptr, AlignedNormKernelFor(type, 1), AlignedNormKernelFor(type, 2));
    if (error != cudaSuccess) return error;
  }
  return LoadKernels(nullptr, AnyNormKernel);
}

cudaError_t LaunchRmsNorm(const RmsNorm& norm, cudaStream_t stream, bool overlaps) {
  if (!CanFuseRows(norm.row_bytes()) || !IsAligned(norm) || norm.rows > kMaxGridDimX) {
    return LaunchKernel(AnyNormKernel,
                        {static_cast<unsigned>(Least(norm.rows, kMaxAnyNormBlocks)), kBlockThreads, stream}, norm);
  }
  const uint32_t segments = norm.row_bytes() <= kMaxOneWordRowBytes ? 1 : 2;
  const Grid grid{static_cast<unsigned>(norm.rows),
                  static_cast<unsigned>(DivideUp(norm.row_bytes(), segments * kSegmentBytes) * kWarp), stream,
                  overlaps && norm.rows * norm.row_bytes() <= kMaxOverlappingBytes};
  return LaunchKernel(AlignedNormKernelFor(norm.type, segments), grid, norm);
}

}  // namespace yali
