// The exchanges of headers and flags of a float sum (see algorithms/float_sum.h).
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_FLOAT_SUM_SYNC_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_FLOAT_SUM_SYNC_CUH_

#include "kernels/cuda/primitives/peer_sync.cuh"

namespace yali {

// What a thread block's first warp learns from the headers. It lies in shared memory.
struct FloatSumPeers {
  BufferRef send[kMaxFloatSumRanks];
  BufferRef recv[kMaxFloatSumRanks];
  bool aligned;      // Whether all those buffers allow 16-byte accesses.
  bool any_staged;   // Whether some rank stages either buffer.
  bool reads_users;  // Whether some rank's send buffer is zero-copy.
};

// The first warp calls this after a barrier that follows its staging, and fills `peers`. Returns false as PeerSync's
// waits do.
__device__ __forceinline__ bool ExchangeHeaders(const PeerSync& sync, const GpuView& gpu, const CollectiveOp& call,
                                                Strided staging, FloatSumPeers& peers) {
  // Pairs with the acquire in AwaitHeaders. GpuPrimitives::PublishHeader says when it is needed.
  if (call.header.send == kStaged || !gpu.one_gpu) Fence(sync.scope());
  Header header = call.header;
  sync.PublishHeader(header);
  if (!sync.AwaitHeaders(header)) return false;
  const int peer = static_cast<int>(threadIdx.x);
  BufferRef send{const_cast<char*>(call.send), false};
  BufferRef recv{call.recv, false};
  const bool resolved = !sync.HasPeer() || peer == gpu.rank ||
                        (Resolve(header.send, gpu.regions, gpu.size, peer, staging.At(peer), send) &&
                         Resolve(header.recv, gpu.regions, gpu.size, peer, staging.At(peer), recv));
  if (sync.FailIfStale(!resolved)) return false;
  if (peer < kMaxFloatSumRanks) {
    peers.send[peer] = send;
    peers.recv[peer] = recv;
  }
  const uintptr_t bits = reinterpret_cast<uintptr_t>(send.base) | reinterpret_cast<uintptr_t>(recv.base);
  peers.aligned = __all_sync(kWholeWarp, bits % sizeof(uint4) == 0) != 0;
  peers.any_staged = __any_sync(kWholeWarp, sync.HasPeer() && header.Staged()) != 0;
  peers.reads_users = __any_sync(kWholeWarp, sync.HasPeer() && IsZeroCopy(header.send)) != 0;
  return true;
}

// The first warp calls this after a barrier that follows the sums of `steps` steps. Lane::CombineChunk says why the
// `last` of them may have to check that no rank has given up. `wrote` says whether peers go on to read what this rank
// has written.
__device__ __forceinline__ bool ExchangeGating(const PeerSync& sync, const GpuView& gpu, const FloatSumPeers& peers,
                                               uint32_t steps, bool last, bool wrote) {
  if (last && gpu.holds_streams && peers.reads_users && sync.FailIfAnyGaveUp()) return false;
  wrote ? sync.Signal(Flag::kGating, steps) : sync.SignalWithoutFence(Flag::kGating, steps);
  return sync.Await(Flag::kGating, steps);
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_FLOAT_SUM_SYNC_CUH_
