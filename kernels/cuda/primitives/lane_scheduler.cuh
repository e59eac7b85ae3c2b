// Runs a thread block's p2p lanes (protocol/p2p_lane.h), one on each thread of the control warp. So all peers are
// served at once: a pass polls every lane, starts one batch with all their copies, and needs one fence for all their
// signals. A step's signal stays pending until the next pass, which polls while the data warps copy.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_LANE_SCHEDULER_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_LANE_SCHEDULER_CUH_

#include "kernels/cuda/primitives/copy_queue.cuh"
#include "kernels/cuda/primitives/report.cuh"
#include "kernels/protocol/p2p_lane.h"

namespace yali {

// See protocol/p2p_lane.h. An Acquire pairs with the fence in the peer's LaneScheduler::SendSignals.
struct GpuSyncOps {
  __device__ uint64_t Acquire(const uint64_t& word) const { return yali::Acquire(&word, scope); }
  __device__ static uint64_t Read(const uint64_t& word) { return LoadRelaxed(&word); }

  Scope scope;
};

// Only the control warp uses this, and all its threads make each call together and get the same results. The
// constructor's arguments must outlive the instance.
class LaneScheduler {
 public:
  // A thread block that is `alone` takes the lanes of the whole grid. This reads only the PeerOps, so it may run before
  // the previous kernel has finished.
  __device__ LaneScheduler(const GpuView& gpu, const P2pView& p2p, const P2pBatchView& batch, bool alone,
                           CopyQueueWriter& copies)
      : gpu_(gpu),
        p2p_(p2p),
        batch_(batch),
        block_(alone ? 0 : blockIdx.x),
        blocks_(alone ? 1 : gridDim.x),
        copies_(copies),
        rounds_((batch.LanesPerBlock(blocks_) + kWarp - 1) / kWarp),
        lane_(batch.LaneOf(block_, blocks_, threadIdx.x)) {}

  // Call this once, before the other methods. `first` says that no earlier launch has begun the batch.
  __device__ __forceinline__ void Load(bool first) {
    for (uint32_t round = 0; round < rounds_; ++round) {
      Select(round);
      if (lane_.ops == nullptr) continue;
      if (rounds_ == 1) state_ = Stored();
      if (!first) continue;
      End().Begin();
      Stored() = state_;
    }
    __syncwarp();
  }

  // Makes one pass over the lanes, and never waits for a peer. After kFailed, `failure` says why, and its kind is kNone
  // if a peer has given up. After kDone the lanes have advanced, or have sent their pending signals.
  __device__ __forceinline__ Progress Advance(BlockedOp& failure) {
    bool moved = false;
    uint64_t awaited = 0;
    for (uint32_t round = 0; round < rounds_; ++round) {
      Select(round);
      P2pStep step{};
      Progress progress = Progress::kBlocked;
      if (lane_.ops != nullptr) {
        P2pLaneEnd<GpuSyncOps> end = End();
        if (!end.Finished()) progress = end.Next(step);
        if (progress == Progress::kFailed) failure = end.Describe();
        awaited |= end.Awaited();
      }
      __syncwarp();  // An in-place receive has read its send's state before that is overwritten below.
      if (const uint32_t failed = __ballot_sync(kWholeWarp, progress == Progress::kFailed); failed != 0) {
        failure = Broadcast(failure, __ffs(static_cast<int>(failed)) - 1);
        return Progress::kFailed;
      }
      if (__any_sync(kWholeWarp, progress == Progress::kDone) == 0) continue;
      moved = true;
      if (progress == Progress::kDone) Stored() = state_;
      if (!Run(step, failure)) return Progress::kFailed;
    }
    awaited_ = OrOverWarp64(awaited);
    if (pending_ && (!moved || awaited_ == 0)) {
      moved = true;
      if (!Run({}, failure)) return Progress::kFailed;
    }
    return moved ? Progress::kDone : Progress::kBlocked;
  }

  // Returns the union of P2pLaneEnd::Awaited after the last pass. If it is 0, no signal is pending either.
  __device__ uint64_t awaited() const { return awaited_; }

  // Sends the pending signals, so that the kernel can exit. Returns false as Advance returns kFailed.
  __device__ __forceinline__ bool Flush(BlockedOp& failure) { return !pending_ || Run({}, failure); }

  // Returns the P2pStep::wakes of the signals that have been sent since the last call. Waking a peer needs a
  // system-wide fence, so the kernel wakes them all at once.
  __device__ uint64_t TakeSignalled() {
    const uint64_t signalled = OrOverWarp64(signalled_);
    signalled_ = 0;
    return signalled;
  }

  // Calls `function` with one unfinished transfer for each peer that has any, until it returns false.
  template <typename Function>
  __device__ __forceinline__ void ForEachBlocked(const Function& function) {
    uint32_t seen = RankBit(p2p_.rank);
    for (uint32_t round = 0; round < rounds_; ++round) {
      Select(round);
      const bool blocked = lane_.ops != nullptr && End().WaitsForPeer();
      const BlockedOp own = blocked ? End().Describe() : BlockedOp{};
      while (const uint32_t others = __ballot_sync(kWholeWarp, blocked && (seen & RankBit(own.peer)) == 0)) {
        const BlockedOp one = Broadcast(own, __ffs(static_cast<int>(others)) - 1);
        seen |= RankBit(one.peer);
        if (!function(one)) return;
      }
    }
  }

 private:
  __device__ static uint64_t OrOverWarp64(uint64_t bits) {
    return uint64_t{OrOverWarp(static_cast<uint32_t>(bits >> 32U))} << 32U | OrOverWarp(static_cast<uint32_t>(bits));
  }

  __device__ static BlockedOp Broadcast(const BlockedOp& own, int thread) {
    const auto word = [&](auto value) { return __shfl_sync(kWholeWarp, value, thread); };
    return {static_cast<WaitResult>(word(static_cast<uint32_t>(own.kind))),
            word(own.peer),
            word(own.number),
            word(own.peer_called ? 1 : 0) != 0,
            {word(own.ours.shape), word(own.ours.count)},
            {word(own.theirs.shape), word(own.theirs.count)}};
  }

  __device__ P2pLane& Stored() const { return p2p_.lanes[p2p_.Index(lane_.ops->peer, lane_.ops->sends, lane_.lane)]; }
  __device__ P2pLaneEnd<GpuSyncOps> End() { return {sync_ops_, p2p_, batch_, lane_, state_}; }

  // A thread block with more lanes than the warp has threads takes them in rounds. With only one round, each thread
  // keeps its lane's state in registers.
  __device__ __forceinline__ void Select(uint32_t round) {
    if (rounds_ == 1) return;
    lane_ = batch_.LaneOf(block_, blocks_, round * kWarp + threadIdx.x);
    if (lane_.ops != nullptr) state_ = Stored();
  }

  // Starts the copy of `step`, sends the signals of the previous steps, whose copies have then finished, and keeps that
  // of `step` pending.
  __device__ __forceinline__ bool Run(const P2pStep& step, BlockedOp& failure) {
    copies_.Start(step.from, step.to, static_cast<uint32_t>(step.bytes), step.kind == P2pStep::Kind::kWrote);
    if (pending_ && !SendSignals()) {
      failure = {};
      return false;
    }
    word_ = step.word;
    value_ = step.value;
    wakes_ = step.wakes;
    kind_ = step.kind;
    pending_ = AnyThread(word_ != nullptr);
    return true;
  }

  // A signal that vouches only for reads needs no fence: see PeerSync::SignalWithoutFence. Lane::CombineChunk says why
  // only a communicator that holds streams checks that the sender has not given up.
  __device__ __forceinline__ bool SendSignals() {
    const bool signals = word_ != nullptr;
    if (gpu_.holds_streams && AnyThread(signals && value_ == P2pSyncSlot::kAllCopied) && AnyRankGaveUp(gpu_)) {
      return false;
    }
    if (AnyThread(signals && kind_ == P2pStep::Kind::kWrote)) Fence(sync_ops_.scope);
    if (signals) StoreRelaxed(word_, value_);
    signalled_ |= wakes_;
    return true;
  }

  const GpuView& gpu_;
  const P2pView& p2p_;
  const P2pBatchView& batch_;
  const uint32_t block_;
  const uint32_t blocks_;
  CopyQueueWriter& copies_;
  const GpuSyncOps sync_ops_{ScopeOf(gpu_)};
  const uint32_t rounds_;
  BatchLane lane_;
  P2pLane state_{};
  uint64_t awaited_ = 0;
  uint64_t signalled_ = 0;
  // This thread's pending signal, and whether any thread has one.
  uint64_t* word_ = nullptr;
  uint64_t value_ = 0;
  uint64_t wakes_ = 0;
  P2pStep::Kind kind_{};
  bool pending_ = false;
};

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_LANE_SCHEDULER_CUH_
