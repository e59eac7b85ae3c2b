// Which algorithm a call gets, and in what pieces: a pure function of its signature and of a table for each placement.
#ifndef YALI_RUNTIME_TUNING_H_
#define YALI_RUNTIME_TUNING_H_

#include "kernels/transfer.h"
#include "runtime/placement.h"

namespace yali {

// For sends and receives.
struct WireTuning {
  WireShape shape;
  uint64_t lane_share;  // A lane is added for each so many bytes.
  uint32_t blocks;      // The most that a group's kernel has.
};

// Sizes are in bytes. "Call" sizes are those of one rank's larger buffer.
struct Tuning {
  uint64_t one_shot_call;  // Up to this size a call is one-shot.
  uint64_t inbox;          // Room for one rank's one-shot data. Past it, one-shot cannot be forced.
  uint64_t ring;           // Scratch for staging.
  uint64_t ring_chunk;     // A call whose lanes would each get more than two of these uses the ring.
  uint64_t direct_chunk;   // The most that a lane combines between two looks at the abort word.
  uint64_t lane_share;     // A lane is added for each so many bytes that a rank combines.
  uint64_t wide_call;      // From this size a call may have more than `narrow_lanes`.
  uint32_t narrow_lanes;
  uint32_t wide_lanes;
  int leaders;  // 0 where every rank runs its own share.
  ForcedAlgorithm forced;
  WireTuning wires{};
};

// `scratch_bytes` is what a rank may use for inboxes and staging together.
Tuning ChooseTuning(const Placement& placement, int ranks, ForcedAlgorithm forced, uint64_t scratch_bytes);

struct Shape {
  Plan plan;
  Schedule schedule;
};

Shape ChooseShape(const Tuning& tuning, Signature signature, int ranks);

}  // namespace yali

#endif  // YALI_RUNTIME_TUNING_H_
