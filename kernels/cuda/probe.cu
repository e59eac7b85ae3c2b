#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/memory_order.cuh"
#include "kernels/cuda/probe.h"

namespace yali {
namespace {

__device__ uint64_t Mark(int writer, int reader) { return 0x59414c4900000000 + writer * kMaxGpuRanks + reader; }

__global__ void ProbeKernel(Strided words, int rank, int size, uint32_t* failed) {
  const int peer = static_cast<int>(threadIdx.x);
  if (failed == nullptr) {
    if (peer < size) Release(words.At<uint64_t>(peer) + rank, Mark(rank, peer), Scope::kSystem);
    return;
  }
  const bool wrong = peer < size && (Peek(words.At<uint64_t>(rank) + peer) != Mark(peer, rank) ||
                                     Peek(words.At<uint64_t>(peer) + rank) != Mark(rank, peer));
  *failed = __ballot_sync(kWholeWarp, wrong);
}

}  // namespace

cudaError_t LaunchProbeWrite(Strided words, int rank, int size, cudaStream_t stream) {
  return LaunchProbeRead(words, rank, size, nullptr, stream);
}

cudaError_t LaunchProbeRead(Strided words, int rank, int size, uint32_t* failed, cudaStream_t stream) {
  return LaunchKernel(ProbeKernel, {1, kWarp, stream}, words, rank, size, failed);
}

}  // namespace yali
