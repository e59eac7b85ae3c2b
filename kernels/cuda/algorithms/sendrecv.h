// The kernel that runs a group's sends and receives. Each thread block runs its lanes as primitives/lane_scheduler.cuh
// describes. All their state is in memory between launches, so a batch may take several, with different grids.
//
// If the ranks' kernels run concurrently, one launch does a small batch, and spins when it has to wait. A large batch
// on a shared GPU needs more thread blocks than may spin there, so it takes three launches. A wide grid exits when none
// of its thread blocks has moved data for a moment. If the peers are on time, the first launch does all the work and
// the others exit at once.
//
//   wide     runs until it is idle; its last thread block then takes over all lanes, and spins until a peer arrives
//   wide     runs until it is idle
//   narrow   spins until the batch is done
//
// If the ranks time-slice a GPU, the host enqueues a series of launches. Each exits as soon as it cannot make progress,
// and the stream sleeps on the rank's P2pWakeup before the next:
//
//   this rank's stream                               a peer's kernel
//   wanted = the batch's peers
//   clears the flag, launches (first)
//     advances until blocked, updates `wanted`
//   waits for the flag                               writes a header or a flag to this rank
//                      <---------------------------  sets the wake-up flag, if it is in `wanted`
//   clears the flag, launches
//   ...
//   clears the flag, launches (last)
//     spins until the batch is done
//
// Batches may run at the same time if they share no lanes, batch number or upload buffer. The memory that a view points
// to must outlive its launches.
#ifndef YALI_KERNELS_CUDA_ALGORITHMS_SENDRECV_H_
#define YALI_KERNELS_CUDA_ALGORITHMS_SENDRECV_H_

#include <cuda_runtime_api.h>

#include "kernels/cuda/primitives/spin_view.h"
#include "kernels/protocol/transfer.h"
#include "kernels/sync/stream_sync.h"

namespace yali {

// A batch travels in kernel arguments, so that a graph keeps its own copy. One with more transfers than this is first
// uploaded by several small kernels.
constexpr uint32_t kMaxInlineTransfers = 16;

// The state of a batch that takes several launches.
struct BatchState {
  // The thread blocks of one launch accumulate their results here.
  uint32_t finished_blocks;
  unsigned long long waiting;    // NOLINT(google-runtime-int): the type of CUDA's atomics
  unsigned long long signalled;  // NOLINT(google-runtime-int)
  uint32_t moved;
  // Each launch leaves these for the next.
  uint32_t done;
  uint64_t moves;
  uint64_t moved_at;
};

// This state lies in the rank's own GPU memory, and starts as zeros.
struct SendRecvState {
  SpinState waits;
  BatchState batches[BatchNumbers(kMaxGpuRanks)];
  P2pLane lanes[kMaxGpuP2pLanes];
  TransferEnd uploads[2][kMaxTransfers];
};

struct SendRecvView {
  SpinView waits;
  P2pView p2p;
  Strided wakeups;  // Each rank's array of P2pWakeup.
  // The `failed` of the collectives' SpinState, or again that of `waits` if leaders run the collectives.
  uint32_t* collectives_failed;
  // These are for one batch.
  P2pWakeup* wakeup;
  BatchState* state;
  TransferEnd* upload;
};

// When a thread block exits, if it has neither finished its lanes nor failed. The last launch is always kWhenDone.
// kWhenMoved is only for the thread block that takes over a first launch of kWhenIdle.
enum class SendRecvExit : uint8_t { kWhenDone, kWhenBlocked, kWhenIdle, kWhenMoved };

struct SendRecvLaunch {
  SendRecvExit exit = SendRecvExit::kWhenDone;
  bool first = false;
  bool uses_wakeup = false;
  uint32_t idle_nanoseconds = 0;  // Only for kWhenIdle.
};

cudaError_t LoadSendRecvKernels();

// `batch` points to host memory, which is copied before this returns.
cudaError_t LaunchSendRecv(const SendRecvView& view, const P2pBatchView& batch, SendRecvLaunch launch, uint32_t blocks,
                           cudaStream_t stream);

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_ALGORITHMS_SENDRECV_H_
