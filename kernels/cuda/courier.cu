#include <algorithm>

#include "kernels/courier.h"
#include "kernels/cuda/courier.h"
#include "kernels/cuda/hands.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/spin_wait.cuh"

namespace yali {
namespace {

// A manifest travels in kernels' arguments, so that a graph keeps its own.
constexpr uint32_t kCarried = 16;
constexpr uint32_t kUploaded = 64;

struct Parcel {
  uint32_t route_count;
  bool uploaded;
  Route routes[2 * kMaxGpuRanks];
  Transfer transfers[kCarried];
};

struct Upload {
  Transfer transfers[kUploaded];
};

__global__ void UploadKernel(const __grid_constant__ Upload upload, Transfer* target) {
  target[threadIdx.x] = upload.transfers[threadIdx.x];
}

// From here to the kernel, all is for the foreman alone.
__device__ void Report(const SpinView& view, const Snag& snag) {
  const int blamed = snag.kind == StallKind::kStale ? snag.ours.sender() : snag.peer;
  GiveUp({&view, snag.number, threadIdx.x == 0 ? snag.ours : snag.theirs, true}, snag.kind, RankBit(blamed),
         snag.opened);
}

// Whether some wait should end if the next sweep gets no further. If so, it is in `snag`.
__device__ bool Overdue(const SpinView& view, const Courier<BlockHands>& courier, uint64_t start, Snag& snag) {
  bool overdue = false;
  courier.EachSnag([&](const Snag& one) {
    snag = one;
    snag.kind = LookUp({&view, one.number, one.ours, true}, start, RankBit(one.peer), one.opened);
    overdue = snag.kind != StallKind::kSlow;
    return !overdue;
  });
  return overdue;
}

__device__ Doorbell& DoorbellOf(const CourierView& view, int rank) { return *view.doorbells.At<Doorbell>(rank); }

// A rank writes `wanted` and then reads its letters; its peer writes a letter and then reads `wanted`.
// With a sequentially consistent fence on each side, here and in StepIsNeeded, one of the two sees the other.
__device__ void Ring(const CourierView& view, uint32_t peers) {
  __threadfence_system();
  if ((peers >> threadIdx.x & 1U) != 0) {
    Doorbell& doorbell = DoorbellOf(view, static_cast<int>(threadIdx.x));
    if ((Peek(&doorbell.wanted) & RankBit(view.wiring.rank)) != 0)
      Release(&doorbell.gate.state, kGateOpen, Scope::kSystem);
  }
  __syncwarp();
}

// The stream has shut the gate. Once the group is done, each step that is left only opens it for the next.
__device__ bool StepIsNeeded(const CourierView& view, CourierStep step) {
  Doorbell& own = DoorbellOf(view, view.wiring.rank);
  if (threadIdx.x == 0) {
    Acquire(&own.wanted, Scope::kSystem);  // A read of host memory cannot pass the stream's writes to it.
    __threadfence_system();
  }
  if (!step.first && view.state->done != 0) {
    if (blockIdx.x == 0 && threadIdx.x == 0 && !step.last) Poke(&own.gate.state, kGateOpen);
    return false;
  }
  return true;
}

// The last block says what the rank still waits for, and wakes those that it has written to.
__device__ void FinishStep(const CourierView& view, uint32_t waiting, uint32_t posted, bool moved) {
  CourierState& state = *view.state;
  uint32_t peers = 0;
  if (threadIdx.x == 0) {
    atomicOr(&state.waiting, waiting);
    atomicOr(&state.posted, posted);
    atomicOr(&state.moved, moved ? 1U : 0U);
    __threadfence_system();  // Releases this block's letters to the last block,
    if (atomicAdd(&state.finished_blocks, 1U) == gridDim.x - 1) {
      __threadfence_system();  // which acquires them here.
      Doorbell& own = DoorbellOf(view, view.wiring.rank);
      state.finished_blocks = 0;
      peers = atomicExch(&state.posted, 0U);
      if (atomicExch(&state.moved, 0U) != 0) {
        state.moved_at = Nanoseconds();
        Poke(&own.moves, ++state.moves);
      }
      const uint32_t wanted = atomicExch(&state.waiting, 0U);
      state.done = wanted == 0 ? 1 : 0;
      Poke(&own.wanted, wanted);
      if (wanted == 0) Poke(&own.gate.state, kGateOpen);
    }
  }
  __syncwarp();
  peers = __shfl_sync(kWholeWarp, peers, 0);
  if (peers != 0) Ring(view, peers);
}

__device__ void Oversee(const CourierView& view, const Parcel& parcel, CourierStep step, const Foreman& foreman) {
  const SpinView& waits = view.waits;
  BlockHands hands(waits.gpu, foreman);
  if (AnyThread(threadIdx.x == 0 && Peek(&waits.state->failed) != 0)) return;
  if (step.rings && !StepIsNeeded(view, step)) return;
  // A stream passes its gates once the communicator has failed, and peers may then still be using this rank's ring.
  if (step.rings && Aborted(waits.gpu)) return Report(waits, {});

  const Transfer* transfers = parcel.uploaded ? view.state->transfers : parcel.transfers;
  const Courier<BlockHands> courier(hands, view.wiring, {parcel.routes, parcel.route_count, transfers}, blockIdx.x,
                                    gridDim.x);
  if (step.first) courier.Begin();
  if (step.first && blockIdx.x == 0 && threadIdx.x == 0) waits.state->warned = 0;

  Sweep sweep{};
  Snag snag{};
  bool moved = false;
  bool overdue = false;
  uint64_t start = step.first ? 0 : view.state->moved_at;
  for (uint32_t idle = 0;;) {
    sweep = courier.Advance(snag);
    if (sweep.failed || (overdue && !sweep.moved)) return Report(waits, snag);
    if (sweep.moved && step.rings && step.last) Ring(view, hands.TakePosted());
    moved |= sweep.moved;
    if (sweep.waiting == 0) break;
    if (sweep.moved) {
      overdue = false;
      idle = 0;
      start = 0;
    } else if (step.last ? ++idle % kPollsPerLook == 0 : !moved && !step.first) {
      if (start == 0) start = Nanoseconds();
      overdue = Overdue(waits, courier, start, snag);
    }
    if (!step.last && !sweep.moved && !overdue) break;
  }
  if (step.rings) FinishStep(view, sweep.waiting, hands.TakePosted(), moved);
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    CourierKernel(const __grid_constant__ CourierView view, const __grid_constant__ Parcel parcel, CourierStep step) {
  __shared__ JobBoard board;
  if (threadIdx.x >= kWarp) return Labour<false>(board);
  const Foreman foreman(board);
  Oversee(view, parcel, step, foreman);
  foreman.Dismiss();
}

cudaError_t UploadTransfers(const Transfer* transfers, uint32_t count, Transfer* target, cudaStream_t stream) {
  for (uint32_t done = 0; done < count; done += kUploaded) {
    const uint32_t part = std::min(kUploaded, count - done);
    Upload upload{};
    std::copy_n(transfers + done, part, upload.transfers);
    const cudaError_t error = LaunchKernel(UploadKernel, {1, part, stream}, upload, target + done);
    if (error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

}  // namespace

cudaError_t LoadCourierKernels() { return LoadKernels(nullptr, CourierKernel, UploadKernel); }

cudaError_t LaunchCourier(const CourierView& view, const Manifest& manifest, CourierStep step, uint32_t blocks,
                          cudaStream_t stream) {
  const uint32_t count = manifest.routes[manifest.route_count - 1].end;
  Parcel parcel{manifest.route_count, count > kCarried, {}, {}};
  std::copy_n(manifest.routes, manifest.route_count, parcel.routes);
  if (!parcel.uploaded) {
    std::copy_n(manifest.transfers, count, parcel.transfers);
  } else if (step.first) {
    const cudaError_t error = UploadTransfers(manifest.transfers, count, view.state->transfers, stream);
    if (error != cudaSuccess) return error;
  }
  return LaunchKernel(CourierKernel, {blocks, kBlockThreads, stream}, view, parcel, step);
}

}  // namespace yali
