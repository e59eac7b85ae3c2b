// Reads and builds the elements of a Pack, which is the unit that a thread loads at once. 16-bit floats are handled in
// pairs, because the GPU rounds a pair with one instruction, and does so faster than it rounds a single value.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_PACKS_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_PACKS_CUH_

#include <type_traits>

#include "kernels/reduce/narrow_floats.h"

namespace yali {

template <typename Element, typename Pack>
struct PackOf {
  static constexpr int kCount = sizeof(Pack) / sizeof(Element);  // NOLINT(bugprone-sizeof-expression): one may fill it
  Element at[kCount];
};

template <typename T, typename Pack>
__device__ __forceinline__ T ElementOf(Pack pack, int index) {
  if constexpr (sizeof(T) == 2) {
    const uint32_t pair = BitCast<PackOf<uint32_t, Pack>>(pack).at[index / 2];
    return {static_cast<uint16_t>(index % 2 == 0 ? pair : pair >> 16U)};
  } else {
    return BitCast<PackOf<T, Pack>>(pack).at[index];
  }
}

// Adding -0 changes no sum, so this stands for a source that is absent.
template <typename T, typename Pack>
__device__ __forceinline__ Pack NegativeZeros() {
  constexpr int kBits = 8 * sizeof(T);
  constexpr uint64_t kSignBits = ~uint64_t{0} / (~uint64_t{0} >> (64 - kBits)) << (kBits - 1);
  PackOf<uint64_t, Pack> zeros;
  for (uint64_t& word : zeros.at) word = kSignBits;
  return BitCast<Pack>(zeros);
}

// Returns the pack whose element i is `value(i)`, rounded to T if that is a narrow float.
template <typename T, typename Pack, typename Function>
__device__ __forceinline__ Pack RoundToPack(const Function& value) {
  PackOf<std::conditional_t<sizeof(T) == 2, uint32_t, T>, Pack> pack;
#pragma unroll
  for (int i = 0; i < pack.kCount; ++i) {
    if constexpr (sizeof(T) == 2) {
      pack.at[i] = NarrowPair<T>(value(2 * i), value(2 * i + 1));
    } else if constexpr (std::is_arithmetic_v<T>) {
      pack.at[i] = value(i);
    } else {
      pack.at[i] = NarrowFrom<T>(value(i));
    }
  }
  return BitCast<Pack>(pack);
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_PACKS_CUH_
