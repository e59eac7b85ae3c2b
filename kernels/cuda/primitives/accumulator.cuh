// Holds the running totals of the elements in one Pack, which is the unit that a thread loads at once.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_ACCUMULATOR_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_ACCUMULATOR_CUH_

#include "kernels/cuda/primitives/packs.cuh"
#include "kernels/reduce/arithmetic.h"

namespace yali {

// Whether R is one of the reductions that training and inference use, which are worth more code than the others.
template <typename R>
constexpr bool kCommon = false;
template <typename T, RedOp kOp>
constexpr bool kCommon<Reduction<T, kOp>> = (kOp == RedOp::kSum || kOp == RedOp::kAvg) && !std::is_integral_v<T> &&
                                            (sizeof(T) == 2 || sizeof(T) == 4);

template <typename R, typename Pack>
struct Accumulator {
  using T = typename R::T;
  static constexpr int kCount = PackOf<T, Pack>::kCount;

  template <bool kFirst>
  __device__ __forceinline__ void Take(Pack pack, typename R::Total scalar) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const typename R::Total term = R::Term(ElementOf<T>(pack, i), scalar);
      if constexpr (kFirst) {
        at[i] = term;
      } else {
        at[i] = R::Fold(at[i], term);
      }
    }
  }

  // Sets the totals to the tree sums of the first `count` of `packs`.
  template <int kSources>
  __device__ __forceinline__ void TakeTree(const Pack (&packs)[kSources], int count) {
    Pack values[kSources];
#pragma unroll
    for (int source = 0; source < kSources; ++source) {
      values[source] = source < count ? packs[source] : NegativeZeros<T, Pack>();
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      at[i] = UnrolledTreeSum<kSources>([&](int source) { return R::Term(ElementOf<T>(values[source], i), {}); });
    }
  }

  // Sets the totals to the sums of `packs`, in R's order. R must be a sum, and an absent source must be NegativeZeros.
  template <int kSources>
  __device__ __forceinline__ void TakeAll(const Pack (&packs)[kSources]) {
    if constexpr (R::kTree) {
      TakeTree(packs, kSources);
    } else {
      Take<true>(packs[0], {});
#pragma unroll
      for (int source = 1; source < kSources; ++source) Take<false>(packs[source], {});
    }
  }

  __device__ __forceinline__ Accumulator operator+(const Accumulator& other) const {
    Accumulator sum;
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum.at[i] = R::Fold(at[i], other.at[i]);
    return sum;
  }

  __device__ __forceinline__ Pack Finish(int sources) const {
    return RoundToPack<T, Pack>([&](int i) { return R::Unrounded(at[i], sources); });
  }

  typename R::Total at[kCount];
};

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_ACCUMULATOR_CUH_
