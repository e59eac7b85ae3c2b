// The queue between the control warp and the data warps of the send/receive kernel. It works as that of
// control_warp.cuh does, but each thread of the control warp may add a copy to a batch, and the copies may differ in
// size. So the data warps take tiles of the whole batch in turn, and not one copy each.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_COPY_QUEUE_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_COPY_QUEUE_CUH_

#include "kernels/cuda/primitives/control_warp.cuh"

namespace yali {

// The send/receive kernel has half the usual threads, each with twice the registers, because its control warp holds a
// lane's whole state in every thread. A thread block takes the same room, and has as many bytes in flight.
constexpr unsigned kCopyBlockThreads = kBlockThreads / 2;
constexpr int kWordsInFlight = 16;

// The queue lies in shared memory.
struct CopyQueue {
  // A warp copies this much with all its loads in flight at once.
  static constexpr uint32_t kTileBytes = kWordsInFlight * kWarp * sizeof(uint4);

  struct Batch {
    const char* from[kWarp];
    char* to[kWarp];
    uint32_t bytes[kWarp];
    uint32_t end_tile[kWarp];  // The number of tiles in this copy and all before it.
    uint32_t outgoing;         // Bit i is set if copy i reads a user buffer, and clear if it writes one.
    bool stop;
  };
  Batch batches[2];
};

// All threads of the control warp must make each call together.
class CopyQueueWriter {
 public:
  __device__ explicit CopyQueueWriter(CopyQueue& queue) : queue_(queue) {}

  // Waits for the previous batch, and starts one with each thread's copy. If no thread has any bytes, it only waits.
  __device__ void Start(const char* from, char* to, uint32_t bytes, bool outgoing) {
    const bool any = __any_sync(kWholeWarp, bytes != 0) != 0;
    if (!any && !busy_) return;
    uint32_t end_tile = (bytes + CopyQueue::kTileBytes - 1) / CopyQueue::kTileBytes;
#pragma unroll
    for (unsigned distance = 1; distance < kWarp; distance *= 2) {
      const uint32_t earlier = __shfl_up_sync(kWholeWarp, end_tile, distance);
      if (threadIdx.x >= distance) end_tile += earlier;
    }
    CopyQueue::Batch& batch = queue_.batches[next_];
    batch.from[threadIdx.x] = from;
    batch.to[threadIdx.x] = to;
    batch.bytes[threadIdx.x] = bytes;
    batch.end_tile[threadIdx.x] = end_tile;
    batch.outgoing = __ballot_sync(kWholeWarp, outgoing);
    batch.stop = false;
    SyncWarpRoles();
    next_ ^= 1U;
    busy_ = any;
  }

  __device__ void Wait() { Start(nullptr, nullptr, 0, false); }

  // Waits for the copies, and lets the data warps exit. The control warp must call this last, on every path.
  __device__ void Stop() const {
    queue_.batches[next_].stop = true;
    SyncWarpRoles();
  }

 private:
  CopyQueue& queue_;
  uint32_t next_ = 0;
  bool busy_ = false;
};

// One warp copies the whole Words among the first `bytes`, and returns their size. The cache evicts first the lines of
// the user buffer and those that have been read, so that staged data stays in L2 until it is read.
template <typename Word, bool kOutgoing>
__device__ __forceinline__ uint32_t CopyWordsByWarp(const char* from, char* to, uint32_t bytes) {
  using reduce_copy_internal::kStride;
  constexpr int kWords = kWordsInFlight;
  const auto end = static_cast<uint32_t>(bytes / sizeof(Word) * sizeof(Word));
#pragma unroll 1
  for (uint32_t at = threadIdx.x % kWarp * sizeof(Word); at < end; at += kWords * kStride<Word>) {
    const auto reach = static_cast<int>(end - at);
    Word words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if (i * kStride<Word> < reach) words[i] = reduce_copy_internal::Load<Word, true>(from + at + i * kStride<Word>);
    }
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if (i * kStride<Word> < reach) reduce_copy_internal::Store<!kOutgoing>(to + at + i * kStride<Word>, words[i]);
    }
  }
  return end;
}

// The main loop of the data warps.
__device__ __forceinline__ void RunCopyWarps(const CopyQueue& queue) {
  for (uint32_t next = 0;; next ^= 1U) {
    SyncWarpRoles();
    const CopyQueue::Batch& batch = queue.batches[next];
    if (batch.stop) return;
    const uint32_t end_tile = batch.end_tile[threadIdx.x % kWarp];
#pragma unroll 1
    for (uint32_t tile = threadIdx.x / kWarp - 1; tile < batch.end_tile[kWarp - 1];
         tile += kCopyBlockThreads / kWarp - 1) {
      const int index = __popc(__ballot_sync(kWholeWarp, end_tile <= tile));
      const uint32_t offset = (tile - (index == 0 ? 0 : batch.end_tile[index - 1])) * CopyQueue::kTileBytes;
      const char* from = batch.from[index] + offset;
      char* to = batch.to[index] + offset;
      const uint32_t bytes = Least(batch.bytes[index] - offset, CopyQueue::kTileBytes);
      const uintptr_t bits = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to);
      uint32_t done = 0;
      if (bits % sizeof(uint4) == 0) {
        done = (batch.outgoing >> index & 1U) != 0 ? CopyWordsByWarp<uint4, true>(from, to, bytes)
                                                   : CopyWordsByWarp<uint4, false>(from, to, bytes);
      } else if (bits % sizeof(uint32_t) == 0) {
        done = CopyWordsByWarp<uint32_t, false>(from, to, bytes);
      }
      if (done != bytes) CopyWordsByWarp<uint8_t, false>(from + done, to + done, bytes - done);
    }
  }
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_COPY_QUEUE_CUH_
