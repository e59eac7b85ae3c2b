// Where streams hand a call to a leader's kernel, and wait for it to be done.
#ifndef YALI_KERNELS_DESK_H_
#define YALI_KERNELS_DESK_H_

#include "kernels/halt.h"
#include "kernels/work.h"

namespace yali {

// A stream waits for any bit of kGateMask in the whole 64-bit word. Only streams and kernels write `state`, and they
// reset it rather than count, so that a graph replays. Only the waiter's host writes `aborted`, and never clears it.
struct alignas(8) Gate {
  uint32_t state;
  uint32_t aborted;
};
constexpr uint32_t kGateShut = 0;
constexpr uint32_t kGateOpen = 1;
constexpr uint32_t kGateAwaited = 2;  // Shut, and its rank's stream has reached it.
constexpr uint64_t kGateMask = kGateOpen | uint64_t{1} << 32U;

// One for each rank, in host memory. All but the header are used only where the rank is a leader.
struct alignas(64) LeaderDesk {
  Header header;
  uint64_t rounds;
  uint64_t calls;
  uint64_t rounds_of_calls;  // Less than `rounds` in the middle of a call.
  Gate ready[kMaxGpuRanks];  // Opened by each rank's stream, and shut by the leader's kernel.
  Gate go[kMaxGpuRanks];     // Set to kGateAwaited by each rank's stream, and opened by the leader's kernel.
};

}  // namespace yali

#endif  // YALI_KERNELS_DESK_H_
