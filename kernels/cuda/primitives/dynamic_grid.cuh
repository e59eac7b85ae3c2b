// How a thread block of a kernel with lanes begins, and how one of a dynamic grid gets its lanes. See
// LaunchDynamicGrid in algorithms/spin.h. The thread block's first warp calls each function.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_DYNAMIC_GRID_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_DYNAMIC_GRID_CUH_

#include <optional>

#include "kernels/cuda/primitives/launch.cuh"
#include "kernels/cuda/primitives/peer_sync.cuh"

namespace yali {

// Waits for the previous kernel, and returns this one's epoch, or nothing if this rank has failed. A `dynamic` grid
// has the epoch of its handshake kernel.
__device__ __forceinline__ std::optional<uint64_t> BeginKernel(SpinState& state, bool dynamic) {
  AwaitPreviousKernel();
  const uint32_t failed = LoadRelaxed(&state.failed);
  uint64_t epoch = 0;
  if (threadIdx.x == 0) epoch = dynamic ? (LoadRelaxed(&state.epoch_counter) - 1) >> kEpochShift : AdvanceEpoch(state);
  epoch = __shfl_sync(kWholeWarp, epoch, 0);
  return AnyThread(failed != 0) ? std::nullopt : std::optional(epoch);
}

__device__ __forceinline__ uint32_t FetchIncrement(uint32_t& counter) {
  return __shfl_sync(kWholeWarp, threadIdx.x == 0 ? atomicAdd(&counter, 1U) : 0, 0);
}

// Returns whether this thread block of a dynamic grid may take lanes. Each rank's first thread block always may. The
// others may once every rank has a resident thread block, and exit if that takes long, since they may be what keeps
// that thread block off the GPU. The lowest unfinished lane thus always gets a thread block on every rank, so any
// number of communicators can share a GPU without deadlock.
__device__ __forceinline__ bool MayTakeLanes(const SpinView& view, const Signature& signature, uint64_t epoch) {
  constexpr uint64_t kMaxWaitNanoseconds = 2'000'000;
  const PeerSync grid_sync(view, signature, epoch, kGridSyncRow);
  if (FetchIncrement(view.state->blocks_seen) == 0) {
    grid_sync.SignalResident();
    return true;
  }
  const auto all_resident = [&] { return __all_sync(kWholeWarp, grid_sync.PeerResident()) != 0; };
  const auto keep_waiting = [](uint64_t start) { return !AnyThread(Nanoseconds() - start > kMaxWaitNanoseconds); };
  return PollUntil(all_resident, keep_waiting, CheckRate::kEveryPoll);
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_DYNAMIC_GRID_CUH_
