// Part of <yali/device.cuh>: the threads that make one call together.
#ifndef YALI_DEVICE_SCOPE_CUH_
#define YALI_DEVICE_SCOPE_CUH_

#include "device_copy.cuh"

namespace yali::device {

/// The threads that make one call together, with the same arguments, and get the same result. A block may have any
/// shape, and its last warp may be short.
enum class Scope { kThread, kWarp, kBlock };

namespace detail {

template <Scope kScope>
__device__ __forceinline__ Member MemberOf() {
  constexpr unsigned kWarp = 32;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  const unsigned from_warp_on = threads - thread / kWarp * kWarp;
  if (kScope == Scope::kBlock) return {thread, threads};
  return kScope == Scope::kWarp ? Member{thread % kWarp, from_warp_on < kWarp ? from_warp_on : kWarp} : Member{0, 1};
}

__device__ __forceinline__ unsigned WarpMask() { return 0xffffffffU >> (32 - MemberOf<Scope::kWarp>().count); }

// After this, one thread's fence covers what all of the scope did before it.
template <Scope kScope>
__device__ __forceinline__ void Sync() {
  if constexpr (kScope == Scope::kBlock) __syncthreads();
  if constexpr (kScope == Scope::kWarp) __syncwarp(WarpMask());
  // This is a compiler barrier. The copies use their own types, which the compiler may assume not to alias the
  // program's.
  asm volatile("" : : : "memory");
}

// Runs `act` on the scope's first thread. Every thread of the scope gets its result, and is ordered after it.
template <Scope kScope, typename Act>
__device__ __forceinline__ bool ByFirst(const Act& act) {
  const bool done = MemberOf<kScope>().index != 0 || act();
  if constexpr (kScope == Scope::kBlock) {
    return __syncthreads_and(done) != 0;
  } else if constexpr (kScope == Scope::kWarp) {
    Sync<kScope>();
    return __all_sync(WarpMask(), done) != 0;
  } else {
    return done;
  }
}

template <Scope kScope>
__device__ __forceinline__ void CopyTogether(void* to, const void* from, size_t bytes) {
  Sync<kScope>();
  Copy(MemberOf<kScope>(), to, from, bytes);
  Sync<kScope>();
}

}  // namespace detail
}  // namespace yali::device

#endif  // YALI_DEVICE_SCOPE_CUH_
