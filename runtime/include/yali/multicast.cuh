/// @file
/// Device functions that sum and store across GPUs, through a view from `<yali/multicast.h>`. This code has never run
/// on NVSwitch.
///
/// Each access moves 16 bytes, at a byte offset that is a multiple of 16, and is not atomic as a whole. Accesses are
/// relaxed, at system scope, and do not wait for other GPUs. So you must provide the barriers between GPUs: a release
/// and an acquire at system scope, or draining the streams and meeting on the host. Compile for compute capability 9.0
/// or later. On earlier GPUs these functions trap.
#ifndef YALI_MULTICAST_CUH_
#define YALI_MULTICAST_CUH_

#include <cuda_runtime.h>

#include "multicast.h"

namespace yali {

/// Returns the sum over all GPUs, as the bits of 4 float32 values or of 8 16-bit values. The 16-bit types are summed in
/// float32. The switch chooses the order of the sum.
template <yaliDataType_t kType>
__device__ __forceinline__ uint4 MulticastLoadSum(const yaliMulticastView& view, size_t offset) {
  static_assert(kType == yaliFloat32 || kType == yaliFloat16 || kType == yaliBfloat16, "not a type for multicast");
  uint4 sum = {0, 0, 0, 0};
#if __CUDA_ARCH__ >= 900
#define YALI_LOAD_SUM(kind)                                                                \
  asm volatile("multimem.ld_reduce.relaxed.sys.global.add" kind " {%0, %1, %2, %3}, [%4];" \
               : "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w)                        \
               : "l"(static_cast<char*>(view.multicast) + offset)                          \
               : "memory")
  if (kType == yaliFloat32) YALI_LOAD_SUM(".v4.f32");
  if (kType == yaliFloat16) YALI_LOAD_SUM(".acc::f32.v4.f16x2");
  if (kType == yaliBfloat16) YALI_LOAD_SUM(".acc::f32.v4.bf16x2");
#undef YALI_LOAD_SUM
#else
  __trap();
#endif
  return sum;
}

/// Writes `bits` on every GPU, this one included.
__device__ __forceinline__ void MulticastStore(const yaliMulticastView& view, size_t offset, uint4 bits) {
#if __CUDA_ARCH__ >= 900
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(static_cast<char*>(view.multicast) + offset), "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w)
               : "memory");
#else
  __trap();
#endif
}

/// Orders this thread's accesses through `local` with its accesses through `multicast`, as seen by all GPUs. The fences
/// come in pairs around a barrier between the GPUs: a writer calls MulticastFence after its writes and before the
/// barrier, and a reader calls it after the barrier and before its reads.
__device__ __forceinline__ void MulticastFence() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.alias; fence.acq_rel.sys; fence.proxy.alias;" ::: "memory");
#else
  __trap();
#endif
}

}  // namespace yali

#endif  // YALI_MULTICAST_CUH_
