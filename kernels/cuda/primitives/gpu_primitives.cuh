// The Primitives with which a spinning kernel runs protocol/lane.h.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_GPU_PRIMITIVES_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_GPU_PRIMITIVES_CUH_

#include "kernels/cuda/primitives/control_warp.cuh"
#include "kernels/cuda/primitives/peer_buffers.cuh"
#include "kernels/cuda/primitives/peer_sync.cuh"
#include "kernels/protocol/lane.h"

namespace yali {

// The thread block's shared memory. The data warps read the buffer addresses from here.
struct SpinShared {
  TaskQueue queue;
  PeerBufferArrays buffers;
  BufferRef own_buffers[2];
};

// Only the control warp uses this, and all its threads make each call together. Thread r deals with rank r. Waits spin,
// so they never return kBlocked. The constructor's arguments must outlive the instance.
class GpuPrimitives {
 public:
  __device__ GpuPrimitives(const SpinView& view, const CollectiveOp& call, SpinShared& shared,
                           const ControlWarp& control, uint64_t epoch, uint32_t sync_row)
      : view_(view),
        call_(call),
        shared_(shared),
        control_(control),
        sync_(view, call.header.signature, epoch, sync_row) {}

  __device__ int rank() const { return view_.gpu.rank; }
  __device__ const ControlWarp& reduce_copy() const { return control_; }
  __device__ bool Find(RegionOffset location, int rank, BufferRef& ref) const {
    return Resolve(location, view_.gpu.regions, view_.gpu.size, rank, Staging(rank), ref);
  }
  __device__ PeerBuffers buffers() const { return PeerBuffersIn(shared_.buffers); }
  __device__ BufferRef* own_buffers() const { return shared_.own_buffers; }
  __device__ Header HeaderOf(int /*rank*/) const { return header_; }
  __device__ char* Staging(int rank) const {
    return (call_.schedule.one_shot_pull ? view_.PullBuffers(sync_.parity()) : view_.staging).At(rank);
  }

  // Batches already run in order, so this only takes the chance to send a pending flag.
  __device__ void Sync() { SignalIfDone(); }
  __device__ static bool Any(bool value) { return AnyThread(value); }

  __device__ void SetOwnBuffers(BufferRef recv, BufferRef staging) const {
    if (threadIdx.x < 2) shared_.own_buffers[threadIdx.x] = threadIdx.x == kOwnRecv ? recv : staging;
    __syncwarp();
  }

  template <typename Function>
  __device__ void ForEachRank(const Function& function) const {
    if (sync_.HasPeer()) function(static_cast<int>(threadIdx.x));
  }

  __device__ bool FailIfStale(int rank) const { return sync_.FailIfStale(rank >= 0); }

  // Lane::CombineChunk says why most calls may skip the check.
  __device__ bool NotAborted(bool last) const {
    if (!last || !view_.gpu.holds_streams || !reads_users_) return true;
    control_.Wait();
    return !sync_.FailIfAnyGaveUp();
  }

  // Writes of earlier kernels are already visible to the whole GPU. So the fence is needed only after staging, or if
  // some peer is on another GPU.
  __device__ void PublishHeader(const CollectiveOp& call) const {
    if (call.header.send == kStaged || !view_.gpu.one_gpu) {
      control_.Wait();
      Fence(sync_.scope());  // Pairs with the acquire in PeerSync::AwaitHeaders.
    }
    sync_.PublishHeader(CurrentHeader(call));
  }

  // The flag stays pending until the data warps finish their tasks. Meanwhile the control warp may start the next
  // batch. A pending sequence flag waits for a gating flag that needs a fence too, so that one fence serves both.
  __device__ void Signal(Flag flag, uint32_t value, bool wrote) {
    const bool merges = pending_.any && pending_.flag == Flag::kSequence && flag == Flag::kGating && wrote;
    if (!merges) SignalNow();
    pending_ = {true, flag, wrote, value, merges ? pending_.value : 0, control_.batches()};
  }

  __device__ Progress AwaitHeaders(const CollectiveOp& /*call*/) {
    if (!sync_.AwaitHeaders(header_)) return Progress::kFailed;
    shared_.buffers.scalars[threadIdx.x] = header_.scalar;
    reads_users_ = AnyThread(IsZeroCopy(header_.send));
    return Progress::kDone;
  }

  // Sends the pending flag before it spins, since peers may be waiting for it. A rank also waits for each of its own
  // flags, so none is pending when the lane ends.
  __device__ Progress Await(Flag flag, uint32_t value) {
    if (pending_.any && (pending_.flag != flag || pending_.value > value)) {
      SignalIfDone();
      if (__all_sync(kWholeWarp, sync_.Reached(flag, value)) != 0) return Progress::kDone;
    }
    SignalNow();
    return sync_.Await(flag, value) ? Progress::kDone : Progress::kFailed;
  }

 private:
  struct PendingSignal {
    bool any;
    Flag flag;
    bool wrote;
    uint32_t value;
    uint32_t sequence;  // If not 0, a sequence flag that goes with this gating flag.
    uint32_t batches;
  };

  __device__ void SignalIfDone() {
    if (pending_.batches != control_.batches()) SignalNow();
  }

  __device__ void SignalNow() {
    if (!pending_.any) return;
    if (pending_.batches == control_.batches()) control_.Wait();
    pending_.wrote ? sync_.Signal(pending_.flag, pending_.value)
                   : sync_.SignalWithoutFence(pending_.flag, pending_.value);
    if (pending_.sequence != 0) sync_.SignalWithoutFence(Flag::kSequence, pending_.sequence);
    pending_.any = false;
  }

  const SpinView& view_;
  const CollectiveOp& call_;
  SpinShared& shared_;
  const ControlWarp& control_;
  const PeerSync sync_;
  Header header_{};
  bool reads_users_ = true;  // Whether some rank's send buffer may be zero-copy.
  PendingSignal pending_{};
};

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_GPU_PRIMITIVES_CUH_
