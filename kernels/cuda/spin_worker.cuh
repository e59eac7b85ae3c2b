// A block's foreman as a lane's worker. Its thread r deals with rank r.
#ifndef YALI_KERNELS_CUDA_SPIN_WORKER_CUH_
#define YALI_KERNELS_CUDA_SPIN_WORKER_CUH_

#include "kernels/cuda/foreman.cuh"
#include "kernels/cuda/letters.cuh"
#include "kernels/cuda/tables.cuh"
#include "kernels/lane.h"

namespace yali {

struct SpinShared {
  JobBoard board;
  RankTables tables;
  Place own[2];
};

class SpinWorker {
 public:
  __device__ SpinWorker(const SpinView& view, const Work& work, SpinShared& shared, const Foreman& foreman,
                        uint64_t epoch, uint32_t row)
      : view_(view),
        work_(work),
        shared_(shared),
        foreman_(foreman),
        letters_(view, work.header.signature, epoch, row) {}

  __device__ int rank() const { return view_.gpu.rank; }
  __device__ const Foreman& crew() const { return foreman_; }
  __device__ bool Find(Location location, int rank, Place& place) const {
    return Resolve(location, view_.gpu.regions, view_.gpu.size, rank, Ring(rank), place);
  }
  __device__ Tables tables() const { return TablesIn(shared_.tables); }
  __device__ Place* own() const { return shared_.own; }
  __device__ Header HeaderOf(int /*the thread's rank*/) const { return header_; }
  __device__ char* Ring(int rank) const {
    return work_.schedule.shortcut ? view_.trays.At(rank) + letters_.parity() * view_.tray_bytes : view_.rings.At(rank);
  }

  // Batches run in order anyway.
  __device__ void Sync() { PostIfDone(); }
  __device__ static bool Any(bool value) { return AnyThread(value); }

  __device__ void Own(Place first, Place second) const {
    if (threadIdx.x < 2) shared_.own[threadIdx.x] = threadIdx.x == 0 ? first : second;
    __syncwarp();
  }

  template <typename Function>
  __device__ void EachRank(const Function& function) const {
    if (letters_.HasPeer()) function(static_cast<int>(threadIdx.x));
  }

  __device__ bool FailIfStale(int rank) const {
    const uint32_t stale = __ballot_sync(kWholeWarp, rank >= 0);
    if (stale != 0) GiveUp(letters_.waiter(), StallKind::kStale, stale, true);
    return stale != 0;
  }

  __device__ bool Intact(bool last) const {
    if (!last || !view_.gpu.strict) return true;
    foreman_.Wait();
    if (!Aborted(view_.gpu)) return true;
    GiveUp(letters_.waiter(), StallKind::kNone, 0, true);
    return false;
  }

  // What earlier kernels wrote is there for the whole GPU already.
  __device__ void Announce(const Work& work) const {
    if (work.header.send == kStaged || !view_.gpu.one_gpu) {
      foreman_.Wait();
      Fence(letters_.scope());  // Pairs with the acquire in Letters::AwaitHeaders.
    }
    letters_.Announce(CurrentHeader(work));
  }

  // The flag is owed until the crew has done its jobs. Meanwhile the foreman goes on, and may start the next.
  __device__ void Post(Flag flag, uint32_t value) {
    PostNow();
    owed_ = {true, flag, value, foreman_.batches()};
  }

  __device__ Progress AwaitHeaders(const Work& /*work*/) {
    if (!letters_.AwaitHeaders(header_)) return Progress::kFailed;
    shared_.tables.scalars[threadIdx.x] = header_.scalar;
    return Progress::kDone;
  }

  // A rank waits for each of its own flags too, so it owes none when its lane is done.
  __device__ Progress Await(Flag flag, uint32_t value) {
    if (owed_.any && (owed_.flag != flag || owed_.value > value)) {
      PostIfDone();
      if (__all_sync(kWholeWarp, letters_.Reached(flag, value)) != 0) return Progress::kDone;
    }
    PostNow();
    return letters_.Await(flag, value) ? Progress::kDone : Progress::kFailed;
  }

 private:
  struct Owed {
    bool any;
    Flag flag;
    uint32_t value;
    uint32_t batches;
  };

  __device__ void PostIfDone() {
    if (owed_.batches != foreman_.batches()) PostNow();
  }

  __device__ void PostNow() {
    if (!owed_.any) return;
    if (owed_.batches == foreman_.batches()) foreman_.Wait();
    letters_.Post(owed_.flag, owed_.value);
    owed_.any = false;
  }

  const SpinView& view_;
  const Work& work_;
  SpinShared& shared_;
  const Foreman& foreman_;
  const Letters letters_;
  Header header_{};
  Owed owed_{};
};

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_SPIN_WORKER_CUH_
