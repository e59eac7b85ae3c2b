// How a kernel tells the host why it has stalled.
#ifndef YALI_KERNELS_CUDA_REPORT_CUH_
#define YALI_KERNELS_CUDA_REPORT_CUH_

#include "kernels/cuda/memory_order.cuh"
#include "kernels/cuda/view.h"

namespace yali {

__device__ __forceinline__ Scope ScopeOf(const GpuView& view) { return view.one_gpu ? Scope::kGpu : Scope::kSystem; }

// By one whole warp, whose thread r brings the signature to record at place r.
__device__ __forceinline__ void WriteStall(Stall& stall, StallKind kind, uint32_t ranks, bool opened, uint64_t call,
                                           Signature signature) {
  stall.signatures[threadIdx.x % kWarp] = signature;
  __syncwarp();
  if (!LeadsWarp()) return;
  stall.ranks = ranks;
  stall.opened = opened ? 1 : 0;
  stall.call = call;
  // Pairs with the host's acquire of `kind`.
  Release(reinterpret_cast<uint32_t*>(&stall.kind), static_cast<uint32_t>(kind), Scope::kSystem);
}

// A host that sees the abort word finds the fault that goes with it.
__device__ __forceinline__ void ReportFault(const GpuView& view, StallKind kind, uint32_t ranks, bool opened,
                                            uint64_t call, Signature signature) {
  WriteStall(view.report->fault, kind, ranks, opened, call, signature);
  if (LeadsWarp()) Release(&view.halt->abort, 1U, Scope::kSystem);
}

// By one whole warp.
__device__ __forceinline__ bool Aborted(const GpuView& view) {
  return __any_sync(kWholeWarp, Acquire(&view.halt->abort, Scope::kSystem) != 0) != 0;
}

// The header as this rank's kernel sends it: a scalar in device memory is read now.
__device__ __forceinline__ Header CurrentHeader(const Work& work) {
  Header header = work.header;
  if (work.device_scalar == nullptr) return header;
  header.scalar = 0;
#pragma unroll 1
  for (uint32_t i = 0; i < work.scalar_bytes; ++i) {
    header.scalar |= uint64_t{static_cast<uint8_t>(work.device_scalar[i])} << (8 * i);
  }
  return header;
}

__device__ __forceinline__ Header PeekHeader(const Header& header) {
  return {{Peek(&header.signature.shape), Peek(&header.signature.count)},
          Peek(&header.scalar),
          Peek(&header.send),
          Peek(&header.recv)};
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_REPORT_CUH_
