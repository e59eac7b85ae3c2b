// The size thresholds and scratch sizes of a communicator. They are a pure function of the placement and of rank 0's
// tuning table, so every rank has the same. runtime/algorithms uses them to choose an algorithm for each call.
#ifndef YALI_RUNTIME_TUNING_TUNING_H_
#define YALI_RUNTIME_TUNING_TUNING_H_

#include "kernels/protocol/transfer.h"
#include "runtime/topology/placement.h"
#include "runtime/tuning/tuning_table.h"

namespace yali {

// The parts of a rank's scratch begin on cache lines of the GPU.
constexpr uint64_t kGpuCacheLine = 128;

// With its sync slots, its kernels' state and the control block, a rank then takes at most 64 MiB.
constexpr uint64_t kDefaultScratchBytes = uint64_t{58} << 20U;
// Programs make dozens of splits, so one whose scratch cannot grow at first need gets only this much.
constexpr uint64_t kSmallScratchBytes = uint64_t{6} << 20U;
// A GPU's scratch is allocated lazily only if that saves at least this much. Otherwise init allocates all of it.
constexpr uint64_t kMinLazyScratchBytes = uint64_t{10} << 20U;

// The largest send that YALI_BUFFER_SENDS buffers.
constexpr uint64_t kMaxBufferedSendBytes = uint64_t{1} << 20U;

// The tuning of sends and receives.
struct P2pTuning {
  P2pConfig config;
  uint64_t lane_bytes;     // A transfer gets one lane for each this many bytes.
  uint64_t staged_bytes;   // How much a rank should have staged at once, over all its lanes.
  uint32_t thread_blocks;  // The largest grid of a send/receive kernel that waits for peers.
  // A batch that copies at least `wide_min_bytes` may use this larger grid while it has data to move.
  uint32_t wide_thread_blocks = 0;
  uint64_t wide_min_bytes = 0;
  // A configuration that pushes has a staging buffer of its own, which lies this far past that of the collectives.
  uint64_t staging_offset = 0;
  uint64_t own_staging_bytes = 0;
};

// The size of a call is that of one rank's larger buffer.
struct Tuning {
  uint64_t one_shot_max_bytes = 0;                       // A call up to this size is one-shot.
  uint64_t float_sum_one_shot_max_bytes = ~uint64_t{0};  // An all-reduce that IsFloatSum has this limit too.
  uint64_t one_shot_lane_bytes = 0;    // A one-shot call gets one lane for each this many bytes of a plan's block.
  uint64_t one_shot_buffer_bytes = 0;  // The room for one sender's one-shot data. It limits YALI_ALGO=one-shot too.
  // Whether that room holds a plan's block as LL packets, as on a GPU. Otherwise it holds the sender's whole input.
  bool ll_packets = false;
  uint64_t pull_max_bytes = 0;           // A call up to this size is a one-shot pull, if it fits in a pull buffer.
  uint64_t pull_buffer_bytes = 0;        // The size of each of a rank's two pull buffers.
  uint64_t small_pull_buffer_bytes = 0;  // The same for two more, which a call can use before the scratch has grown.
  uint64_t staging_bytes = 0;            // The size of a rank's staging buffer.
  uint64_t two_shot_max_bytes = 0;       // A call above this size uses the ring.
  uint64_t ring_chunk_bytes = 0;         // The ring's largest chunk.
  uint64_t pull_chunk_bytes = 0;         // The same where SlicedPlan::TakesSmallChunks is false.
  uint64_t zero_copy_chunk_bytes = 0;    // The most that a lane reduces between two checks of the abort flag.
  uint64_t lane_bytes = 0;               // A call gets one lane for each this many bytes that a rank reduces.
  uint64_t dynamic_grid_min_bytes = 0;   // From this size, a call may have more than `co_resident_lanes` lanes.
  uint32_t co_resident_lanes = 1;        // The most lanes whose thread blocks are sure to be resident together.
  uint32_t dynamic_grid_lanes = 1;       // The most lanes of any call.
  uint32_t wide_lanes = 1;               // The most lanes of a kernel that IsWide.
  uint32_t zero_copy_thread_blocks = 1;  // The size of SpinKernel's dynamic grid if its rank stages nothing.
  // A larger call runs its norm afterwards on the whole GPU, and not on the few thread blocks that may spin. The fused
  // kernel has no handshake, so this must not exceed kWideHandshakeBytes.
  uint64_t fused_norm_max_bytes = 256 << 10;
  PeerAccess two_shot_access = PeerAccess::kReadWrite;
  PeerAccess ring_access = PeerAccess::kReadWrite;
  int leaders = 0;         // The number of leaders, or 0 where every rank runs its own kernels.
  bool multicast = false;  // Set after init has found that the NVSwitch can reduce.
  ForcedAlgorithm forced{};
  P2pTuning p2p{};
  TuningTable table{};  // Its rules take precedence over the thresholds above.

  // Returns how much of each LL buffer exists twice. See LLLayout.
  uint64_t AlternatingBytes(int ranks) const {
    return ranks == 2 ? Least(one_shot_buffer_bytes, uint64_t{1} << 20U) : one_shot_buffer_bytes;
  }
};

// `scratch_bytes` is what a rank may use for its one-shot, pull and staging buffers together. A forced algorithm
// takes precedence over `table`.
Tuning ChooseTuning(const Placement& placement, int ranks, ForcedAlgorithm forced, uint64_t scratch_bytes,
                    const TuningTable* table = nullptr);

// Returns how much of `scratch_bytes` a rank may use if it also has FIFOs for buffered sends from a node's `ranks`. The
// two together then stay within the default, or within `scratch_bytes` if that is larger.
uint64_t ScratchBesideFifos(int ranks, uint64_t scratch_bytes);

}  // namespace yali

#endif  // YALI_RUNTIME_TUNING_TUNING_H_
