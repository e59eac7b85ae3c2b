// The large float sum. A lane has three parts in flight (see primitives/float_sum_parts.cuh), in the ring's three
// places in the staging buffer. The first warp exchanges one flag in each step, while the data warps copy.
//
//   data warps                 first warp                          the same lane of each peer
//   stage part 0
//   ---------- barrier ----------
//   stage part 1               header -------------------------->
//                                     <--------------------------  header
//   ---------- barrier ----------
//   for each step s:
//     sum a slice of part s
//     -------- barrier ----------
//     unstage part s - 1       gating = s + 1 ------------------>  (part s is summed, and part s + 1 is staged)
//     stage part s + 2                <--------------------------  gating >= s + 1
//     -------- barrier ----------
//   unstage the last part
//
// A reduce-scatter has nothing to unstage. If no rank stages, the data warps sum all their parts in one step.
#include "kernels/cuda/algorithms/float_sum.h"
#include "kernels/cuda/primitives/dynamic_grid.cuh"
#include "kernels/cuda/primitives/float_sum_parts.cuh"
#include "kernels/cuda/primitives/launch.cuh"

namespace yali {
namespace {

// The first warp tells the data warps what to do through this, in shared memory. They then keep no state of their own,
// which would spill from their registers.
struct RingShared {
  FloatSumPeers peers;
  // A part of no bytes stands for none.
  Part sum;
  Part unstage;
  Part stage;
  // If no rank stages, the sum goes on through the lane's parts, which lie this far apart. Otherwise it is 0.
  uint64_t zero_copy_stride;
};

// Each role of warps has its own loop, and the two meet here. Returns whether `go_on` holds in all warps.
__device__ __forceinline__ bool MeetWarps(bool go_on = true) { return AllWarps(0, kBlockThreads, go_on); }

__device__ __forceinline__ bool RunRingLane(const SpinView& view, const CollectiveOp& call, const PeerSync& sync,
                                            uint32_t lane, bool last_lane, RingShared& shared) {
  const Schedule& schedule = call.schedule;
  const int steps = static_cast<int>(schedule.Steps(lane));
  const uint32_t stride = PartStride(call);
  const auto part = [&](int step) {
    if (step < 0 || step >= steps) return Part{};
    const uint64_t number = uint64_t{static_cast<uint32_t>(step)} * schedule.lanes + lane;
    return PartAt(call, number * stride, stride,
                  static_cast<uint32_t>(schedule.At(call.plan, lane, step).staging_offset));
  };
  // The two steps before the first only stage, and the one after the last only unstages.
#pragma unroll 1
  for (int step = -2; step <= steps; ++step) {
    const bool zero_copy = step == 0 && !shared.peers.any_staged;
    shared.sum = part(step);
    shared.zero_copy_stride = zero_copy ? uint64_t{stride} * schedule.lanes : 0;
    MeetWarps();
    if (zero_copy) step = steps - 1;
    shared.unstage = part(step - 1);
    shared.stage = part(step + 2);
    MeetWarps();
    if (step == -1) {
      if (!ExchangeHeaders(sync, view.gpu, call, view.staging, shared.peers)) return false;
      if (last_lane) AllowNextKernel();
    } else if (step >= 0 && step < steps) {
      if (!ExchangeGating(sync, view.gpu, shared.peers, step + 1, step + 1 == steps, true)) return false;
    }
  }
  return true;
}

__device__ __forceinline__ void RunRingControl(const SpinView& view, const CollectiveOp& call, bool dynamic,
                                               RingShared& shared) {
  const std::optional<uint64_t> epoch = BeginKernel(*view.state, dynamic);
  if (!epoch || (dynamic && !MayTakeLanes(view, call.header.signature, *epoch))) return;
#pragma unroll 1
  for (uint32_t own = blockIdx.x;; own += gridDim.x) {
    const uint32_t lane = dynamic ? FetchIncrement(view.state->next_lane) : own;
    if (lane >= call.schedule.lanes) return;
    const PeerSync sync(view, call.header.signature, *epoch, dynamic ? kFirstDynamicSyncRow + lane : lane);
    if (!RunRingLane(view, call, sync, lane, dynamic || lane + gridDim.x >= call.schedule.lanes, shared)) return;
  }
}

template <int kRanks>
__device__ __forceinline__ void RunRingData(const SpinView& view, const CollectiveOp& call, const RingShared& shared) {
  const auto mover = [&](Part part) {
    // Without this, the compiler computes addresses ahead of the loop, and spills them.
    uint64_t thread = threadIdx.x - kWarp;
    HideFromCompiler(thread);
    return PartMover<kRanks, kDataThreads>(view.gpu, call, static_cast<uint32_t>(thread), part);
  };
  while (MeetWarps()) {
#pragma unroll 1
    for (Part part = shared.sum; part.bytes != 0;
         part = PartAt(call, part.begin + shared.zero_copy_stride, PartStride(call), 0)) {
      mover(part).Sum(shared.peers);
      if (shared.zero_copy_stride == 0) break;
    }
    MeetWarps();
    mover(shared.unstage).Unstage(view.staging.At(view.gpu.rank));
    // The stage overwrites what was just unstaged. Unless it has a tail, a thread overwrites only what it has read.
    if (shared.stage.bytes % sizeof(uint4) != 0) AllWarps(1, kDataThreads, true);
    mover(shared.stage).Stage(view.staging.At(view.gpu.rank));
  }
}

template <int kRanks>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    FloatSumRingKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call, bool dynamic) {
  __shared__ RingShared shared;
  if (threadIdx.x >= kWarp) return RunRingData<kRanks>(view, call, shared);
  RunRingControl(view, call, dynamic, shared);
  MeetWarps(false);
}

auto FloatSumRingKernelFor(const SpinView& view) {
  return ForRankCount(view, [](auto ranks) { return FloatSumRingKernel<ranks>; });
}

}  // namespace

cudaError_t LoadFloatSumRingKernel(SpinView& view) { return LoadKernels(&view.overlaps, FloatSumRingKernelFor(view)); }

cudaError_t LaunchFloatSumRing(const SpinView& view, const CollectiveOp& call, bool dynamic, cudaStream_t stream) {
  const uint32_t blocks = dynamic ? call.schedule.lanes : Least(call.schedule.lanes, view.max_thread_blocks);
  return LaunchKernel(FloatSumRingKernelFor(view), SpinGrid(view, blocks, kBlockThreads, stream), view, call, dynamic);
}

}  // namespace yali
