// A block as a lane's worker. It writes each letter into its reader's memory, so that a wait polls memory nearby.
#ifndef YALI_KERNELS_CUDA_SPIN_WORKER_CUH_
#define YALI_KERNELS_CUDA_SPIN_WORKER_CUH_

#include "kernels/cuda/crew.cuh"
#include "kernels/cuda/spin_wait.cuh"
#include "kernels/lane.h"

namespace yali {

struct SpinShared {
  Place send[kMaxGpuRanks];
  Place recv[kMaxGpuRanks];
  Place own[2];
  Header headers[kMaxGpuRanks];
  uint64_t scalars[kMaxGpuRanks];
};

// Thread r of the block deals with rank r.
class SpinWorker {
 public:
  static constexpr bool kPushes = true;

  __device__ SpinWorker(const SpinView& view, const Work& work, SpinShared& shared, uint64_t epoch, uint32_t lane)
      : view_(view), work_(work), shared_(shared), epoch_(epoch), lane_(lane) {}

  __device__ int rank() const { return view_.gpu.rank; }
  __device__ static GpuCrew crew() { return {threadIdx.x, kBlockThreads}; }
  __device__ bool Find(Location location, int rank, Place& place) const {
    return Resolve(location, view_.gpu.regions, view_.gpu.size, rank, Ring(rank), place);
  }
  __device__ Tables tables() const { return {shared_.send, shared_.recv, shared_.scalars}; }
  __device__ Place* own() const { return shared_.own; }
  __device__ Header HeaderOf(int rank) const { return shared_.headers[rank]; }
  __device__ char* Ring(int rank) const { return view_.rings.At(rank); }
  __device__ char* Inbox(int reader, int writer) const {
    return view_.inboxes.At(reader) + (epoch_ % 2 * view_.gpu.size + writer) * view_.inbox_bytes;
  }

  __device__ static void Sync() { __syncthreads(); }
  __device__ static bool Any(bool value) { return __syncthreads_or(value ? 1 : 0) != 0; }

  __device__ void Own(Place first, Place second) const {
    if (threadIdx.x < 2) shared_.own[threadIdx.x] = threadIdx.x == 0 ? first : second;
    Sync();
  }

  template <typename Function>
  __device__ void EachRank(const Function& function) const {
    if (HasPeer()) function(Peer());
  }

  __device__ bool FailIfStale(int rank) const {
    if (!Any(rank >= 0)) return false;
    if (Waits()) GiveUp(Call(), StallKind::kStale, __ballot_sync(kWholeWarp, rank >= 0), true);
    return true;
  }

  __device__ bool Intact(bool last) const {
    if (!last || !view_.gpu.strict) return true;
    Sync();
    if (!Any(threadIdx.x == 0 && Acquire(&view_.gpu.halt->abort, Scope::kSystem) != 0)) return true;
    if (Waits()) GiveUp(Call(), StallKind::kNone, 0, true);
    return false;
  }

  __device__ void Announce(const Work& work) const {
    if (HasPeer()) {
      Letter& letter = Outgoing();
      letter.header = CurrentHeader(work);
      letter.flags[0] = letter.flags[1] = 0;
    }
    Sync();
    Knock();
  }

  // Pairs with the acquire in Knocked.
  __device__ void Knock() const {
    if (HasPeer()) Release(&Outgoing().stamp, Stamp(epoch_), scope());
  }
  __device__ bool Knocked() const { return !HasPeer() || Acquire(&Incoming().stamp, scope()) == Stamp(epoch_); }

  // Pairs with the acquire in Await.
  __device__ void Post(Flag flag, uint32_t value) const {
    Sync();
    if (HasPeer()) Release(&Outgoing().flags[static_cast<int>(flag)], value, scope());
  }

  __device__ Progress AwaitHeaders(const Work& work) const {
    return Share(Waits() && !(SpinUntil(Call(), false, [&] { return Knocked(); }) && ReadHeaders(work)));
  }

  __device__ Progress Await(Flag flag, uint32_t value) const {
    return Share(Waits() && !SpinUntil(Call(), true, [&] {
                   return !HasPeer() || Acquire(&Incoming().flags[static_cast<int>(flag)], scope()) >= value;
                 }));
  }

 private:
  __device__ static int Peer() { return static_cast<int>(threadIdx.x); }
  __device__ static bool Waits() { return threadIdx.x < kWarp; }
  __device__ bool HasPeer() const { return Peer() < view_.gpu.size; }
  __device__ Scope scope() const { return view_.gpu.one_gpu ? Scope::kGpu : Scope::kSystem; }
  __device__ Waiter Call() const { return {&view_, epoch_, work_.header.signature}; }

  // The barrier passes on to the whole block what the waiting warp has acquired.
  __device__ static Progress Share(bool failed) { return Any(failed) ? Progress::kFailed : Progress::kDone; }

  __device__ Letter& LetterAt(int reader, int writer) const {
    return view_.letters.At<Letter>(reader)[(lane_ * 2 + static_cast<uint32_t>(epoch_ % 2)) * view_.gpu.size + writer];
  }
  __device__ Letter& Outgoing() const { return LetterAt(Peer(), rank()); }
  __device__ Letter& Incoming() const { return LetterAt(rank(), Peer()); }

  __device__ bool ReadHeaders(const Work& work) const {
    const Header header = HasPeer() ? PeekHeader(Incoming().header) : work.header;
    shared_.headers[Peer()] = header;
    shared_.scalars[Peer()] = header.scalar;
    if (__all_sync(kWholeWarp, header.signature == work.header.signature) != 0) return true;
    GiveUp({&view_, epoch_, header.signature}, StallKind::kMismatch, 0, true);
    return false;
  }

  const SpinView& view_;
  const Work& work_;
  SpinShared& shared_;
  const uint64_t epoch_;
  const uint32_t lane_;
};

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_SPIN_WORKER_CUH_
