// Exchanges headers and flags between spinning kernels, through one sync row (see spin_view.h). A rank writes a copy
// into each reader's memory, so that every wait polls local memory.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_PEER_SYNC_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_PEER_SYNC_CUH_

#include "kernels/cuda/primitives/ll_packet.cuh"
#include "kernels/cuda/primitives/wait.cuh"

namespace yali {

// Returns the epoch of this kernel, and adds this thread block's share of one epoch to the counter. One thread of each
// thread block calls it. The shares only add up to a whole epoch with the last of them, so all thread blocks get the
// same value.
__device__ __forceinline__ uint64_t AdvanceEpoch(SpinState& state) {
  const uint64_t share = blockIdx.x == 0 ? (uint64_t{1} << kEpochShift) - (gridDim.x - 1) : 1;
  // NOLINTNEXTLINE(google-runtime-int): atomicAdd's own type
  return atomicAdd(reinterpret_cast<unsigned long long*>(&state.epoch_counter), share) >> kEpochShift;
}

// All threads of a thread block's first warp make each call together, and thread r deals with rank r. An instance
// serves one call, and `view` and `signature` must outlive it. A wait that returns false has already reported the
// failure.
class PeerSync {
 public:
  __device__ PeerSync(const SpinView& view, const Signature& signature, uint64_t epoch, uint32_t sync_row)
      : view_(view), signature_(signature), epoch_(epoch), sync_row_(sync_row) {}

  __device__ bool HasPeer() const { return Peer() < view_.gpu.size; }
  __device__ Scope scope() const { return ScopeOf(view_.gpu); }
  __device__ uint32_t parity() const { return epoch_ % 2; }
  __device__ WaitContext wait_context() const { return {&view_, epoch_, signature_, false}; }

  // The stores are relaxed. To publish other writes along with the header, issue a Fence first.
  __device__ void PublishHeader(const Header& header) const {
    if (!HasPeer()) return;
    const auto words = BitCast<Words>(header);
#pragma unroll
    for (int i = 0; i < kWords; ++i) StoreLLPacket(&Outgoing().header[i], {words.at[i], EpochFlag(epoch_)});
  }

  // Waits for every rank's header, and gives thread r that of rank r. Returns false if the wait fails or the signatures
  // differ. The acquire of the last word pairs with the Fence before the peer's PublishHeader.
  __device__ bool AwaitHeaders(Header& header) const {
    Words words{{signature_.shape, signature_.count}};
    const auto arrived = [&] {
      bool complete = true;
      if (!HasPeer()) return complete;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        const LLPacket packet =
            i + 1 < kWords ? LoadLLPacket(&Incoming().header[i]) : DecodeLLPacket(AcquirePair(&Incoming().header[i]));
        words.at[i] = packet.data;
        complete &= packet.flag == EpochFlag(epoch_);
      }
      return complete;
    };
    if (!SpinUntil(wait_context(), false, [&] { return __ballot_sync(kWholeWarp, !arrived()); })) return false;
    header = BitCast<Header>(words);
    if (__all_sync(kWholeWarp, header.signature == signature_) != 0) return true;
    GiveUp({&view_, epoch_, header.signature, false}, WaitResult::kMismatch, 0, true);
    return false;
  }

  // Tells peers that this rank has a thread block on the GPU, and publishes no other write. It is only for
  // kGridSyncRow, where nothing is staged, so it can borrow the word of the sequence flag.
  __device__ void SignalResident() const {
    if (HasPeer()) StoreLLPacket(&Outgoing().flags[static_cast<int>(Flag::kSequence)], {0, EpochFlag(epoch_)});
  }

  // Returns whether this thread's peer has called SignalResident.
  __device__ bool PeerResident() const { return Reached(Flag::kSequence, 0); }

  // Publishes what the whole thread block wrote before its last barrier. The fence pairs with the acquire in Reached.
  __device__ void Signal(Flag flag, uint32_t value) const {
    Fence(scope());
    __syncwarp();  // Extends to the whole warp what the first thread acquired through IsLastBlock.
    SignalWithoutFence(flag, value);
  }

  // Says only that the thread block has finished the reads that it made before its last barrier. That needs no fence,
  // since each of those loads had returned before the store that used its value was issued.
  __device__ void SignalWithoutFence(Flag flag, uint32_t value) const {
    if (HasPeer()) StoreLLPacket(&Outgoing().flags[static_cast<int>(flag)], {value, EpochFlag(epoch_)});
  }

  __device__ bool Reached(Flag flag, uint32_t value) const {
    if (!HasPeer()) return true;
    const LLPacket packet = DecodeLLPacket(AcquirePair(&Incoming().flags[static_cast<int>(flag)]));
    return packet.flag == EpochFlag(epoch_) && packet.data >= value;
  }

  __device__ bool Await(Flag flag, uint32_t value) const {
    return SpinUntil(wait_context(), true, [&] { return __ballot_sync(kWholeWarp, !Reached(flag, value)); });
  }

  // These two return whether they have failed the call. Thread r says whether the buffer of rank r is `stale`.
  __device__ bool FailIfStale(bool stale) const {
    const uint32_t ranks = __ballot_sync(kWholeWarp, stale);
    if (ranks != 0) GiveUp(wait_context(), WaitResult::kStale, ranks, true);
    return ranks != 0;
  }

  __device__ bool FailIfAnyGaveUp() const {
    if (!AnyRankGaveUp(view_.gpu)) return false;
    GiveUp(wait_context(), WaitResult::kNone, 0, true);
    return true;
  }

 private:
  static constexpr int kWords = sizeof(Header) / sizeof(uint64_t);
  struct Words {
    uint64_t at[kWords];
  };

  __device__ static int Peer() { return static_cast<int>(threadIdx.x); }

  __device__ GpuSyncSlot& At(int reader, int writer) const {
    return view_.sync_slots.At<GpuSyncSlot>(reader)[(sync_row_ * 2 + parity()) * view_.gpu.size + writer];
  }
  __device__ GpuSyncSlot& Outgoing() const { return At(Peer(), view_.gpu.rank); }
  __device__ GpuSyncSlot& Incoming() const { return At(view_.gpu.rank, Peer()); }

  const SpinView& view_;
  const Signature& signature_;
  const uint64_t epoch_;
  const uint32_t sync_row_;
};

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_PEER_SYNC_CUH_
