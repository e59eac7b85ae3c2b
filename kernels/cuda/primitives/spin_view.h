// The memory through which spinning kernels reach their peers, and the state that they keep between calls.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_SPIN_VIEW_H_
#define YALI_KERNELS_CUDA_PRIMITIVES_SPIN_VIEW_H_

#include "kernels/cuda/primitives/view.h"

namespace yali {

// Holds eight bytes of data and the EpochFlag of their call. One store writes both, so the data needs no fence and no
// separate flag. Access it only through ll_packet.cuh.
struct alignas(16) LLPacket {
  uint64_t data;
  uint64_t flag;
};

// The GPU's form of a SyncSlot, in which every word carries its own epoch flag.
struct alignas(128) GpuSyncSlot {
  LLPacket header[sizeof(Header) / sizeof(uint64_t)];
  LLPacket flags[2];
};

// Each rank holds the sync slots that its peers write to it, in sync rows, which are unrelated to a plan's rows. A sync
// row has two slots for each writer, which alternate between calls. A co-resident launch uses sync row i for lane i. A
// dynamic grid uses sync row 0 for its handshake, kGridSyncRow for flags that concern the whole grid, and
// kFirstDynamicSyncRow + i for lane i.
constexpr uint32_t kGridSyncRow = 1;
constexpr uint32_t kFirstDynamicSyncRow = 2;
constexpr uint64_t SyncSlotBytes(int ranks, uint32_t lanes) {
  return uint64_t{kFirstDynamicSyncRow + lanes} * 2 * ranks * sizeof(GpuSyncSlot);
}

// The sizes in a rank's LL memory. It has a buffer for each peer, whose first `alternating_bytes` exist twice:
//
//   | first part, for even epochs | first part, for odd epochs | the rest, for all epochs |
//
// A peer may write the first part as soon as its call begins. It may write the rest only once the reader's header has
// arrived, which shows that the reader has finished the call before. With any other number of ranks than two,
// the first part is the whole buffer.
//
// After the buffers come the packets in which the fused norm's warps share their sums of squares, at most one for each
// kOneShotSegmentBytes of data.
struct LLLayout {
  uint32_t buffer_bytes;
  uint32_t alternating_bytes;

  YALI_PORTABLE uint32_t PeerStride() const { return alternating_bytes + buffer_bytes; }
  // Returns whether the word at offset `at` of a writer's data lies in the first part. A packet is half flag.
  YALI_PORTABLE bool Alternates(uint32_t at) const { return 2 * at < alternating_bytes; }
  YALI_PORTABLE uint32_t SquaresOffset(int ranks) const { return PeerStride() * (ranks - 1); }
  uint64_t Bytes(int ranks) const {
    return SquaresOffset(ranks) +
           RoundUp(buffer_bytes / 2 / kOneShotSegmentBytes * sizeof(LLPacket), alignof(GpuSyncSlot));
  }
};

constexpr unsigned kEpochShift = 10;

// This state lies in the rank's own GPU memory rather than in kernel arguments, so that each replay of a graph gets a
// new epoch. All but the first two fields start as zeros.
struct SpinState {
  // The bits from kEpochShift up hold the epoch. Together, a kernel's thread blocks add exactly one epoch.
  uint64_t epoch_counter;
  // The epoch minus the number of calls. Error messages count calls, and a call may take several epochs.
  uint64_t extra_epochs;
  uint32_t failed;          // Once this is set, no kernel of this rank writes to a peer's sync slot again.
  uint32_t missing;         // The ranks that long waits have missed since the last report.
  uint64_t reported_at;     // When a kernel last reported a long wait, by the GPU's clock.
  uint64_t reported_start;  // When that wait began.
  // The handshake kernel leaves the remaining fields for the dynamic grid that follows it.
  uint32_t zero_copy;  // This is not 0 if no rank stages.
  // Counts the thread blocks that have finished if `zero_copy` is set, and otherwise those that have started.
  uint32_t blocks_seen;
  uint32_t next_lane;
  PeerBufferArrays buffers;
};

// Kernels take this by value. All collectives with one view must be ordered, since they share `state`.
struct SpinView {
  GpuView gpu;
  Strided sync_slots;
  Strided ll_buffers;    // See LLLayout.
  Strided pull_buffers;  // Each rank has two buffers, which alternate between calls. See Schedule::one_shot_pull.
  Strided staging;
  LLLayout ll;
  uint64_t pull_buffer_bytes;
  SpinState* state;
  // The most thread blocks of a launch that must be resident together. With fewer than a call has lanes, each thread
  // block takes several in turn. Ranks need not agree on it.
  uint32_t max_thread_blocks;
  uint32_t zero_copy_thread_blocks;  // The size of SpinKernel's dynamic grid if its rank stages nothing.
  bool overlaps;                     // Whether launches use programmatic dependent launch. See launch.cuh.

  YALI_PORTABLE Strided PullBuffers(uint64_t epoch) const { return pull_buffers.Plus(epoch % 2 * pull_buffer_bytes); }
};

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_SPIN_VIEW_H_
