// Lets a kernel start while the one before it on the stream is ending, which hides most of a launch.
#ifndef YALI_KERNELS_CUDA_OVERLAP_CUH_
#define YALI_KERNELS_CUDA_OVERLAP_CUH_

#include <cuda_runtime_api.h>

namespace yali {

// Before the kernel touches memory, or returns.
__device__ __forceinline__ void AwaitLastKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next kernel may take room on the GPU from now on. So every block that this one waits for must have its own.
__device__ __forceinline__ void AdmitNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// `overlaps` is cleared if the kernel was compiled without the instructions above.
inline cudaError_t LoadKernel(const void* kernel, bool& overlaps) {
  cudaFuncAttributes attributes{};
  const cudaError_t error = cudaFuncGetAttributes(&attributes, kernel);
  overlaps = overlaps && attributes.ptxVersion >= 90;
  return error;
}

inline cudaError_t LaunchKernel(const void* kernel, unsigned blocks, unsigned threads, void** arguments, bool overlaps,
                                cudaStream_t stream) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(blocks), dim3(threads), 0, stream, &attribute, overlaps ? 1U : 0U};
  return cudaLaunchKernelExC(&config, kernel, arguments);
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_OVERLAP_CUH_
