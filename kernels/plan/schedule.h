// Says how a plan's blocks are cut into chunks, which lane handles each chunk, and where it lies in the staging buffer.
// A lane is what NCCL calls a channel: an independent pipeline, which on a GPU is one thread block.
//
// An all-reduce's buffer among 4 ranks, with 2 lanes and 4 chunks:
//
//   block, and the rank that runs its row   |    0    |    1    |    2    |    3    |
//   chunk                                   | 0 1 2 3 | 0 1 2 3 | 0 1 2 3 | 0 1 2 3 |
//   lane                                    | 0 1 0 1 | 0 1 0 1 | 0 1 0 1 | 0 1 0 1 |
//   step of that lane                       | 0 0 1 1 | 0 0 1 1 | 0 0 1 1 | 0 0 1 1 |
#ifndef YALI_KERNELS_PLAN_SCHEDULE_H_
#define YALI_KERNELS_PLAN_SCHEDULE_H_

#include "kernels/plan/plan.h"

namespace yali {

// The order of a lane's copies and flags. Several algorithms (runtime/algorithms) share a protocol: the one-shot pull
// is a kTwoShot with `one_shot_pull` set, and the leader uses a kTwoShot schedule for its chunks alone.
enum class Protocol : uint8_t {
  kOneShot,  // Each rank reads all inputs and computes its own result. This takes one round of flags.
  kTwoShot,  // Each rank computes one block for all ranks. This takes two rounds of flags per chunk.
  // This is two-shot with three chunks in flight, so that flags arrive before they are needed. The ring is the lane's
  // three places in the staging buffer, which it uses in turn. The ranks form no ring.
  kRing,
};

// The range of bytes, the same in every block, that one lane handles in one step.
struct Chunk {
  uint64_t begin;
  uint64_t chunk_bytes;
  uint64_t staging_offset;

  YALI_PORTABLE uint64_t Bytes(const PlanEntry& entry) const { return Overlap(entry.bytes, begin, chunk_bytes); }
  YALI_PORTABLE uint64_t InBuffer(const Operand& operand) const { return operand.offset + begin; }
  YALI_PORTABLE uint64_t InStaging(const Operand& operand) const {
    return staging_offset + operand.staging_slot * chunk_bytes;
  }
};

// Chunk c belongs to lane c % lanes. A lane synchronises only with the same lane of each peer.
struct Schedule {
  Protocol protocol;
  // Only a two-shot of one step may set this. If no peer turns out to be able to reach any send buffer, each rank then
  // computes its own result from the staged inputs, which saves the second round of flags. Without that round nothing
  // says when peers have finished reading, so calls alternate between two pull buffers.
  bool one_shot_pull;
  uint32_t lanes;
  uint32_t chunks;  // This is at least `lanes`, so that every lane has a step even in a call of no bytes.
  uint64_t chunk_bytes;
  // Replaces `chunk_bytes` if no rank stages, since the staging buffer then sets no limit.
  uint64_t zero_copy_chunk_bytes;
  // If no peer turns out to be able to reach any send buffer, each rank copies all of its own result from the staged
  // inputs, and nothing is unstaged. That suits a plan whose entries have one source and many destinations.
  bool pull = false;
  // Unless the call is zero-copy, each rank stages its row's result once, and the peers copy it from there. No rank
  // then writes data to a peer's memory. The plan's results must go to all ranks.
  bool pull_results = false;
  // Whether a kernel of one warp first waits for the peers, so that a wide kernel does not occupy the GPU meanwhile.
  bool handshake = false;
  // Only with `pull`. A rank that has staged its input reads it back from there too. In a large call the cache still
  // has that copy, and no longer the user's.
  bool pulls_own_input = false;

  YALI_PORTABLE bool HasOneStep() const { return protocol == Protocol::kTwoShot && chunks == lanes; }

  // Lag is the number of steps by which combining trails staging, and unstaging trails combining. Depth is the number
  // of chunks that a lane has in flight.
  YALI_PORTABLE uint32_t Lag() const { return protocol == Protocol::kRing ? 1 : 0; }
  YALI_PORTABLE uint32_t Depth() const { return 2 * Lag() + 1; }
  YALI_PORTABLE uint32_t Steps(uint32_t lane) const {
    return lanes == 1 ? chunks : (chunks - lane + lanes - 1) / lanes;
  }

  YALI_PORTABLE Chunk At(const Plan& plan, uint32_t lane, uint32_t step) const {
    const uint64_t position = lane * Depth() + (protocol == Protocol::kRing ? step % 3 : 0);
    return {(uint64_t{step} * lanes + lane) * chunk_bytes, chunk_bytes, position * plan.StagingSlots() * chunk_bytes};
  }

  YALI_PORTABLE Chunk ZeroCopyAt(uint32_t lane, uint32_t step) const {
    return {(uint64_t{step} * lanes + lane) * zero_copy_chunk_bytes, zero_copy_chunk_bytes, 0};
  }

  YALI_PORTABLE uint64_t StagingBytes(const Plan& plan) const {
    return uint64_t{lanes} * Depth() * plan.StagingSlots() * chunk_bytes;
  }
};

}  // namespace yali

#endif  // YALI_KERNELS_PLAN_SCHEDULE_H_
