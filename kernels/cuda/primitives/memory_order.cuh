// Helpers that extend one thread's view of memory to its warp, and one thread block's to the grid.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_MEMORY_ORDER_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_MEMORY_ORDER_CUH_

#include "kernels/cuda/primitives/ptx.cuh"

namespace yali {

constexpr unsigned kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffU;

__device__ __forceinline__ bool IsFirstInWarp() { return threadIdx.x % kWarp == 0; }

// Returns whether `value` holds on any thread of the warp. The barrier extends one thread's acquire to all of them.
__device__ __forceinline__ bool AnyThread(bool value) {
  __syncwarp();
  return __any_sync(kWholeWarp, value) != 0;
}

// Runs `function` in the thread block's first warp, and returns its result to all threads after a barrier.
template <typename Function>
__device__ __forceinline__ bool InFirstWarp(const Function& function) {
  return __syncthreads_and(threadIdx.x >= kWarp || function() ? 1 : 0) != 0;
}

// Returns the bitwise OR of `bits` over the warp.
__device__ __forceinline__ uint32_t OrOverWarp(uint32_t bits) {
#if __CUDA_ARCH__ >= 800
  return __reduce_or_sync(kWholeWarp, bits);
#else
  for (unsigned other = 1; other < kWarp; other *= 2) bits |= __shfl_xor_sync(kWholeWarp, bits, other);
  return bits;
#endif
}

// Returns true in the last thread block of the grid to call it. One warp of each thread block calls it after a block
// barrier, and `finished` must start at 0. The fence here releases the thread block's writes. It pairs with a fence
// that the last thread block must issue afterwards, to acquire them all.
__device__ __forceinline__ bool IsLastBlock(uint32_t& finished) {
  if (gridDim.x == 1) return true;
  Fence(Scope::kGpu);
  const bool last = __any_sync(kWholeWarp, IsFirstInWarp() && atomicAdd(&finished, 1U) == gridDim.x - 1) != 0;
  __syncwarp();
  return last;
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_MEMORY_ORDER_CUH_
