// Implements the send/receive kernel. See sendrecv.h.
#include <algorithm>

#include "kernels/cuda/algorithms/sendrecv.h"
#include "kernels/cuda/primitives/lane_scheduler.cuh"
#include "kernels/cuda/primitives/launch.cuh"
#include "kernels/cuda/primitives/wait.cuh"

namespace yali {
namespace {

constexpr uint32_t kTransfersPerUpload = 64;

struct P2pKernelArgs {
  P2pBatchView batch;  // Its pointers are set by the kernel.
  bool uploaded;
  PeerOps peer_ops[2 * kMaxGpuRanks];
  TransferEnd transfers[kMaxInlineTransfers];
};

struct Upload {
  TransferEnd transfers[kTransfersPerUpload];
};

__global__ void UploadKernel(const __grid_constant__ Upload upload, TransferEnd* target) {
  target[threadIdx.x] = upload.transfers[threadIdx.x];
}

// Only the control warp calls the functions from here to SendRecvKernel.
// Other batches may be running on other streams, so each failed launch holds its own stream. Later collectives then
// exit at once, rather than pass on what the batch has left in its buffers.
__device__ __forceinline__ void Report(const SendRecvView& view, const BlockedOp& blocked) {
  const int blamed = blocked.kind == WaitResult::kStale ? blocked.ours.sender() : blocked.peer;
  GiveUp({&view.waits, blocked.number, threadIdx.x == 0 ? blocked.ours : blocked.theirs, true}, blocked.kind,
         RankBit(blamed), blocked.peer_called);
  HoldUntilReleased(view.waits.gpu);
  StoreRelaxed(view.collectives_failed, 1U);
}

// Returns whether some transfer should fail if the next pass makes no progress. If so, `blocked` describes it.
__device__ __forceinline__ bool Overdue(const SpinView& view, LaneScheduler& lanes, uint64_t start,
                                        BlockedOp& blocked) {
  bool overdue = false;
  lanes.ForEachBlocked([&](const BlockedOp& one) {
    blocked = one;
    blocked.kind = CheckForStall({&view, one.number, one.ours, true}, start, RankBit(one.peer), one.peer_called);
    overdue = blocked.kind != WaitResult::kSlow;
    return !overdue;
  });
  return overdue;
}

// Lets each peer in `signals` run its next launch, if it is waiting for that signal. A rank writes `wanted` and then
// reads its sync slots, while its peer writes a slot and then reads `wanted`. The sequentially consistent fence here
// pairs with that in LaunchIsNeeded, so at least one of the two sees the other's write.
__device__ void WakePeers(const SendRecvView& view, uint64_t signals) {
  __threadfence_system();
  // Thread r takes the two bits of peer r, and moves them to this rank's position, where the peer looks for them.
  const uint64_t own = (signals >> threadIdx.x & (RankBit(0) | RoomBit(0))) << view.p2p.rank;
  if (own != 0) {
    P2pWakeup* wakeups = view.wakeups.At<P2pWakeup>(static_cast<int>(threadIdx.x));
    // These loads are from host memory, so they are all made before any result is used.
    uint64_t batches = 0;
#pragma unroll 8
    for (int number = 0; number < BatchNumbers(view.p2p.size); ++number) {
      batches |= uint64_t{(LoadRelaxed(&wakeups[number].wanted) & own) != 0} << number;
    }
    for (; batches != 0; batches &= batches - 1) {
      Release(&wakeups[__ffsll(static_cast<int64_t>(batches)) - 1].flag.state, kStreamFlagProceed, Scope::kSystem);
    }
  }
  __syncwarp();
}

// The stream cleared the wake-up flag just before this launch. Once the batch is done, each remaining launch only sets
// the flag again for the next.
__device__ bool LaunchIsNeeded(const SendRecvView& view, SendRecvLaunch launch) {
  P2pWakeup& own = *view.wakeup;
  if (threadIdx.x == 0) {
    // A read of host memory cannot overtake the stream's earlier writes to it, so this flushes them.
    Acquire(&own.wanted, Scope::kSystem);
    __threadfence_system();
  }
  if (!launch.first && view.state->done != 0) {
    if (blockIdx.x == 0 && threadIdx.x == 0 && launch.exit != SendRecvExit::kWhenDone)
      StoreRelaxed(&own.flag.state, kStreamFlagProceed);
    return false;
  }
  return true;
}

// The last thread block to finish publishes which peers the rank still waits for, and wakes those that any thread block
// has signalled.
__device__ void FinishLaunch(const SendRecvView& view, uint64_t waiting, uint64_t signalled, bool moved) {
  BatchState& state = *view.state;
  uint64_t peers = 0;
  if (threadIdx.x == 0) {
    atomicOr(&state.waiting, waiting);
    atomicOr(&state.signalled, signalled);
    atomicOr(&state.moved, moved ? 1U : 0U);
    __threadfence_system();  // Releases this thread block's sync slots. Pairs with the last thread block's fence below.
    if (atomicAdd(&state.finished_blocks, 1U) == gridDim.x - 1) {
      __threadfence_system();  // Acquires the writes of all other thread blocks.
      P2pWakeup& own = *view.wakeup;
      state.finished_blocks = 0;
      peers = atomicExch(&state.signalled, 0ULL);
      if (atomicExch(&state.moved, 0U) != 0) {
        state.moved_at = Nanoseconds();
        StoreRelaxed(&own.moves, ++state.moves);
      }
      const uint64_t wanted = atomicExch(&state.waiting, 0ULL);
      state.done = wanted == 0 ? 1 : 0;
      StoreRelaxed(&own.wanted, wanted);
      if (wanted == 0) StoreRelaxed(&own.flag.state, kStreamFlagProceed);
    }
  }
  __syncwarp();
  peers = __shfl_sync(kWholeWarp, peers, 0);
  if (peers != 0) WakePeers(view, peers);
}

// Returns whether this thread block of the first wide launch must wait for a peer on behalf of all lanes. Only the last
// to become idle may, so no thread block waits for one that has yet to find room on the GPU.
__device__ __forceinline__ bool TakesOver(BatchState& state, bool unfinished) {
  if (unfinished && threadIdx.x == 0) atomicOr(&state.waiting, 1ULL);
  if (!IsLastBlock(state.finished_blocks)) return false;
  Fence(Scope::kGpu);  // Acquires the other thread blocks' lanes. Pairs with the fence in IsLastBlock.
  const bool waits = AnyThread(threadIdx.x == 0 && atomicExch(&state.waiting, 0ULL) != 0);
  state.finished_blocks = 0;
  state.done = waits ? 0 : 1;
  return waits;
}

// Advances the lanes until `exit`. Returns false if that fails, which it has then reported.
__device__ __forceinline__ bool RunLanes(const SendRecvView& view, LaneScheduler& lanes, SendRecvLaunch launch,
                                         SendRecvExit exit) {
  const SpinView& waits = view.waits;
  BlockedOp blocked{};
  bool failed = false;
  bool moved = false;
  bool overdue = false;
  const auto advance = [&] {
    const Progress progress = lanes.Advance(blocked);
    failed = progress == Progress::kFailed || (overdue && progress == Progress::kBlocked);
    overdue = false;
    if (failed) return PollOutcome::kDone;
    moved |= progress == Progress::kDone;
    if (launch.uses_wakeup && exit == SendRecvExit::kWhenDone && progress == Progress::kDone) {
      WakePeers(view, lanes.TakeSignalled());
    }
    if (exit == SendRecvExit::kWhenIdle && progress == Progress::kDone && threadIdx.x == 0) {
      StoreRelaxed(&view.state->moved_at, Nanoseconds());
    }
    if (exit == SendRecvExit::kWhenMoved && moved) return PollOutcome::kDone;
    if (lanes.awaited() == 0) return PollOutcome::kDone;
    return progress == Progress::kDone ? PollOutcome::kMoved : PollOutcome::kIdle;
  };
  // A launch that exits when it is blocked first checks for a stall, if it was woken and found nothing to do. An
  // overdue transfer gets one more pass before it fails.
  const auto keep_waiting = [&](uint64_t start) {
    if (exit == SendRecvExit::kWhenIdle) {
      const uint64_t moved_at = LoadRelaxed(&view.state->moved_at);
      return !AnyThread(Nanoseconds() > (moved_at > start ? moved_at : start) + launch.idle_nanoseconds);
    }
    if (exit == SendRecvExit::kWhenBlocked && (moved || launch.first)) return false;
    overdue = Overdue(waits, lanes, start, blocked);
    return overdue || exit != SendRecvExit::kWhenBlocked;
  };
  // With wake-ups, the stall clock starts with the first launch, and keeps running from one launch to the next.
  const uint64_t stalled_since = launch.first || !launch.uses_wakeup ? 0 : view.state->moved_at;
  const bool waits_long = exit == SendRecvExit::kWhenDone || exit == SendRecvExit::kWhenMoved;
  PollUntil(advance, keep_waiting, waits_long ? CheckRate::kSparse : CheckRate::kEveryPoll, stalled_since);
  if (failed || !lanes.Flush(blocked)) {
    Report(view, blocked);
    return false;
  }
  if (launch.uses_wakeup) FinishLaunch(view, lanes.awaited(), lanes.TakeSignalled(), moved || launch.first);
  return true;
}

__device__ __forceinline__ void RunControlWarp(const SendRecvView& view, const P2pKernelArgs& args,
                                               SendRecvLaunch launch, CopyQueueWriter& copies) {
  const SpinView& waits = view.waits;
  if (!launch.first && !launch.uses_wakeup) {
    AwaitPreviousKernel();
    if (view.state->done != 0) return;
  }
  P2pBatchView batch = args.batch;
  batch.peer_ops = args.peer_ops;
  batch.transfers = args.uploaded ? view.upload : args.transfers;
#pragma unroll 1
  for (bool alone = false;; alone = true) {
    LaneScheduler lanes(waits.gpu, view.p2p, batch, alone, copies);
    AwaitPreviousKernel();
    const uint32_t failed_earlier = LoadRelaxed(&waits.state->failed) | LoadRelaxed(view.collectives_failed);
    lanes.Load(launch.first && !alone);
    if (AnyThread(failed_earlier != 0)) return Report(view, {});
    if (launch.uses_wakeup && !LaunchIsNeeded(view, launch)) return;
    // After a failure, a stream passes its waits early, while peers may still be reading this rank's staging buffers.
    if (launch.uses_wakeup && Aborted(waits.gpu)) return Report(view, {});
    if (!RunLanes(view, lanes, launch, alone ? SendRecvExit::kWhenMoved : launch.exit)) return;
    if (alone || !launch.first || launch.exit != SendRecvExit::kWhenIdle) return;
    copies.Wait();
    if (!TakesOver(*view.state, lanes.awaited() != 0)) return;
  }
}

__global__ void __launch_bounds__(kCopyBlockThreads, kBlocksPerMultiprocessor)
    SendRecvKernel(const __grid_constant__ SendRecvView view, const __grid_constant__ P2pKernelArgs args,
                   SendRecvLaunch launch) {
  __shared__ CopyQueue queue;
  if (threadIdx.x >= kWarp) return RunCopyWarps(queue);
  CopyQueueWriter copies(queue);
  RunControlWarp(view, args, launch, copies);
  copies.Stop();
}

cudaError_t UploadTransfers(const TransferEnd* transfers, uint32_t count, TransferEnd* target, cudaStream_t stream) {
  for (uint32_t done = 0; done < count; done += kTransfersPerUpload) {
    const uint32_t part = std::min(kTransfersPerUpload, count - done);
    Upload upload{};
    std::copy_n(transfers + done, part, upload.transfers);
    const cudaError_t error = LaunchKernel(UploadKernel, {1, part, stream}, upload, target + done);
    if (error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

}  // namespace

cudaError_t LoadSendRecvKernels() { return LoadKernels(nullptr, SendRecvKernel, UploadKernel); }

cudaError_t LaunchSendRecv(const SendRecvView& view, const P2pBatchView& batch, SendRecvLaunch launch, uint32_t blocks,
                           cudaStream_t stream) {
  const uint32_t count = batch.peer_ops[batch.peer_ops_count - 1].end;
  P2pKernelArgs args{batch, count > kMaxInlineTransfers, {}, {}};
  std::copy_n(batch.peer_ops, batch.peer_ops_count, args.peer_ops);
  if (!args.uploaded) {
    std::copy_n(batch.transfers, count, args.transfers);
  } else if (launch.first) {
    const cudaError_t error = UploadTransfers(batch.transfers, count, view.upload, stream);
    if (error != cudaSuccess) return error;
  }
  return LaunchKernel(SendRecvKernel, SpinGrid(view.waits, blocks, kCopyBlockThreads, stream), view, args, launch);
}

}  // namespace yali
