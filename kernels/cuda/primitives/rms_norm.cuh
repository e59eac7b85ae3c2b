// The residual add and the RMSNorm of whole rows by one thread block. kernels/reduce/rms_norm.h has the arithmetic.
//
// A segment is the part of a row that one warp loads with one instruction, and a span is the consecutive segments that
// a warp holds at once. The squares of a row are summed as a tree in four stages: within each thread's word, over the
// segment, over the span, and over the row's spans.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_RMS_NORM_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_RMS_NORM_CUH_

#include "kernels/cuda/primitives/memory_order.cuh"
#include "kernels/cuda/primitives/packs.cuh"
#include "kernels/cuda/primitives/view.h"
#include "kernels/reduce/rms_norm.h"

namespace yali {

// Returns the tree sum of the threads' values to all of them. Partners add the same two numbers, and so get the same
// bits.
__device__ __forceinline__ float TreeSumOverWarp(float value) {
#pragma unroll
  for (unsigned distance = 1; distance < kWarp; distance *= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
  return value;
}

// The arithmetic on the elements of one Word, which is the unit that a thread loads at once.
template <typename T, typename Word>
struct RmsNormWords {
  using Math = RmsNormMath<T>;
  static constexpr int kCount = PackOf<T, Word>::kCount;
  struct alignas(kCount) Quantized {
    Float8e4m3 at[kCount];
  };

  // Adds `sums` to `residual`, and returns the sum of the squares of the results over the whole segment.
  __device__ __forceinline__ static float AddResidual(Word sums, Word& residual) {
    residual = RoundToPack<T, Word>(
        [&](int i) { return Math::UnroundedResidual(ElementOf<T>(sums, i), ElementOf<T>(residual, i)); });
    return TreeSumOverWarp(UnrolledTreeSum<kCount>([&](int i) { return Math::Square(ElementOf<T>(residual, i)); }));
  }

  // Writes the outputs for the word at byte `at` of the rows.
  __device__ __forceinline__ static void WriteNormed(const RmsNorm& norm, uint64_t at, Word residual, Word weight,
                                                     float factor, float inverse_scale) {
    const Word normed = RoundToPack<T, Word>(
        [&](int i) { return Math::UnroundedNorm(ElementOf<T>(residual, i), factor, ElementOf<T>(weight, i)); });
    *reinterpret_cast<Word*>(norm.x + at) = normed;
    if (norm.quantized == nullptr) return;
    Quantized quantized;
#pragma unroll
    for (int i = 0; i < kCount; ++i) quantized.at[i] = Math::Quantize(ElementOf<T>(normed, i), inverse_scale);
    *reinterpret_cast<Quantized*>(norm.quantized + at / sizeof(T)) = quantized;
  }
};

// Returns whether this rank's pointers allow whole words. Other ranks may get another answer.
inline bool IsAligned(const RmsNorm& norm) {
  const auto bits = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  return (bits(norm.x) | bits(norm.residual) | bits(norm.weight) | 2 * bits(norm.quantized)) % sizeof(uint4) == 0;
}

constexpr uint32_t kSegmentBytes = kWarp * sizeof(uint4);
constexpr int kMaxSpanSegments = 4;
static_assert(kBlockThreads * sizeof(uint4) * kMaxSpanSegments == kMaxFusedRowBytes);

// Normalises the whole rows that fill `bytes` from byte `begin`. They must be aligned, and pass CanFuseRows.
// `sums(offset)` returns the address of the sums for the word that lies `offset` bytes after `begin`.
//
// The thread block must have a warp for each span of a row, and takes as many rows at once as it has warps for. All its
// threads call this together, and need a barrier before they call it again.
template <typename T, int kSpanSegments, typename Sums>
__device__ __forceinline__ void NormalizeRows(const RmsNorm& norm, uint64_t begin, uint32_t bytes, const Sums& sums) {
  using Words = RmsNormWords<T, uint4>;
  constexpr uint32_t kNormSpanBytes = kSpanSegments * kSegmentBytes;
  // The longest span has no registers for its weights until it has added its sums.
  constexpr bool kLateWeights = kSpanSegments == kMaxSpanSegments;
  // Successive iterations alternate between two arrays, so that one barrier for each is enough.
  __shared__ float all_squares[2][kBlockThreads / kWarp];
  const uint32_t row_bytes = norm.width * sizeof(T);
  const uint32_t spans = (row_bytes + kNormSpanBytes - 1) / kNormSpanBytes;
  const uint32_t step = blockDim.x / kWarp / spans * row_bytes;
  const uint32_t warp = threadIdx.x / kWarp;
  const uint32_t thread = threadIdx.x % kWarp;
  const uint32_t row_offset = warp / spans * row_bytes;
  const uint32_t column = warp % spans * kNormSpanBytes + thread * uint32_t{sizeof(uint4)};
  const float inverse_scale = InverseScale(norm);
#pragma unroll 1
  for (uint32_t done = 0, parity = 0; done < bytes; done += step, parity ^= 1U) {
    const bool has_row = row_offset < Least(step, bytes - done);
    const uint32_t offset = done + row_offset + column;
    const auto present = [&](int i) { return column + i * kSegmentBytes < row_bytes; };
    auto* const residual = reinterpret_cast<uint4*>(norm.residual + begin + offset);
    const auto load_weight = [&](int i) {
      return present(i) ? reinterpret_cast<const uint4*>(norm.weight + column)[i * kWarp] : uint4{};
    };
    // Without the zeros, the compiler would reserve these registers for the whole kernel.
    uint4 words[kSpanSegments] = {};
    uint4 weights[kSpanSegments] = {};
    uint4 residuals[kSpanSegments] = {};
    if (has_row) {
#pragma unroll
      for (int i = 0; i < kSpanSegments; ++i) {
        words[i] = present(i) ? __ldcg(reinterpret_cast<const uint4*>(sums(offset + i * kSegmentBytes))) : uint4{};
        residuals[i] = present(i) ? __ldcg(residual + i * kWarp) : uint4{};
        if (!kLateWeights) weights[i] = load_weight(i);
      }
      float squares[kSpanSegments];
#pragma unroll
      for (int i = 0; i < kSpanSegments; ++i) {
        squares[i] = Words::AddResidual(words[i], residuals[i]);
        if (kLateWeights) weights[i] = load_weight(i);
        if (present(i)) residual[i * kWarp] = residuals[i];
      }
      all_squares[parity][warp] = UnrolledTreeSum<kSpanSegments>([&](int i) { return squares[i]; });
    }
    __syncthreads();
    if (!has_row) continue;
    const float factor =
        NormFactor(norm, TreeSumOverWarp(thread < spans ? all_squares[parity][warp - warp % spans + thread] : 0.0F));
#pragma unroll
    for (int i = 0; i < kSpanSegments; ++i) {
      if (present(i))
        Words::WriteNormed(norm, begin + offset + i * kSegmentBytes, residuals[i], weights[i], factor, inverse_scale);
    }
  }
}

// Returns `choose(T{})` for the element type T, such as the instance of a kernel for that type.
template <typename Choose>
auto ForNormType(DataType type, const Choose& choose) {
  decltype(choose(float{})) chosen{};
  VisitNormType(type, [&](auto element) { chosen = choose(element); });
  return chosen;
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_RMS_NORM_CUH_
