// Implements the kernel that runs protocol/lane.h, in each of its launch modes. See spin.h.
#include "kernels/cuda/algorithms/float_sum.h"
#include "kernels/cuda/algorithms/spin.h"
#include "kernels/cuda/primitives/dynamic_grid.cuh"
#include "kernels/cuda/primitives/gpu_primitives.cuh"
#include "kernels/cuda/primitives/launch.cuh"

namespace yali {
namespace {

// The first two modes can run any call. The others do the same with fewer instructions, because the compiler leaves out
// what their calls cannot reach.
enum class LaunchMode : uint8_t {
  kCoResident,
  kDynamicGrid,
  kOneStep,  // A co-resident grid in which each thread block has one lane, and each lane one chunk.
  // Dynamic grids whose lanes do not push or pull results: for an all-gather that pulls, an all-to-all, and any other.
  kDynamicAllGather,
  kDynamicAllToAll,
  kDynamicOneColumn,
};

// Returns a copy of `call`. The assignments change no value, but tell the compiler what the value is in this mode.
template <LaunchMode kMode>
__device__ __forceinline__ CollectiveOp Narrowed(CollectiveOp call) {
  Plan& plan = call.plan;
  plan.push = call.schedule.pull_results = false;
  if (kMode == LaunchMode::kOneStep) {
    call.schedule.protocol = Protocol::kTwoShot;
    return call;
  }
  call.schedule.one_shot_pull = false;
  call.schedule.pull = kMode == LaunchMode::kDynamicAllGather;
  if (!call.schedule.pull) call.schedule.pulls_own_input = false;
  if (kMode != LaunchMode::kDynamicAllToAll) plan.columns = 1;
  if (kMode == LaunchMode::kDynamicOneColumn) return call;
  call.op = RedOp::kCopy;
  plan.rows = plan.ranks;
  plan.from = call.schedule.pull ? Pattern{Pick::kRow, Pick::kFirst} : Pattern{Pick::kColumn, Pick::kRow};
  plan.to = call.schedule.pull ? Pattern{Pick::kAll, Pick::kRow} : Pattern{Pick::kRow, Pick::kColumn};
  return call;
}

// Only the control warp calls the next three functions.
//
// If no rank stages, thread blocks need not pair up with their peers' thread blocks. The whole grid shares this rank's
// row of the plan, and only the last thread block to finish exchanges a flag.
__device__ __forceinline__ void CombineAcrossGrid(const SpinView& view, const CollectiveOp& call, SpinShared& shared,
                                                  const ControlWarp& control, uint64_t epoch) {
  CopyPeerBuffers(view.state->buffers, shared.buffers);
  GpuPrimitives prims(view, call, shared, control, epoch, kGridSyncRow);
  shared.queue.sharing = Sharing::kGrid;
  CombineRows(control, call, view.gpu.rank, view.gpu.size, Chunk{0, call.plan.block_bytes, 0}, prims.buffers());
  control.Wait();
  if (!IsLastBlock(view.state->blocks_seen) || !prims.NotAborted(true)) return;
  prims.Signal(Flag::kGating, 1, true);
  prims.Await(Flag::kGating, 1);
}

__device__ __forceinline__ void RunOneStep(const SpinView& view, const CollectiveOp& call, SpinShared& shared,
                                           const ControlWarp& control) {
  const std::optional<uint64_t> epoch = BeginKernel(*view.state, false);
  if (!epoch) return;
  GpuPrimitives prims(view, call, shared, control, *epoch, blockIdx.x);
  Lane<GpuPrimitives> lane(prims, call, blockIdx.x);
  if (lane.Open() != Progress::kDone) return;
  AllowNextKernel();
  lane.FinishOneStep();
}

__device__ __forceinline__ void RunLanes(const SpinView& view, const CollectiveOp& call, bool dynamic,
                                         SpinShared& shared, const ControlWarp& control) {
  SpinState& state = *view.state;
  const std::optional<uint64_t> epoch = BeginKernel(state, dynamic);
  if (!epoch) return;
  if (dynamic && !call.header.Staged() && LoadRelaxed(&state.zero_copy) != 0) {
    return CombineAcrossGrid(view, call, shared, control, *epoch);
  }
  if (dynamic && !MayTakeLanes(view, call.header.signature, *epoch)) return;
  for (uint32_t own = blockIdx.x;; own += gridDim.x) {
    const uint32_t index = dynamic ? FetchIncrement(state.next_lane) : own;
    control.Wait();  // The previous lane's tasks still read the buffer addresses.
    if (index >= call.schedule.lanes) return;
    GpuPrimitives prims(view, call, shared, control, *epoch, dynamic ? kFirstDynamicSyncRow + index : index);
    Lane<GpuPrimitives> lane(prims, call, index);
    if (lane.Open() != Progress::kDone) return;
    if (dynamic || index + gridDim.x >= call.schedule.lanes) AllowNextKernel();
    if (lane.Finish() != Progress::kDone) return;
  }
}

// Exchanges the headers for the dynamic grid that follows, and leaves it the peers' buffers.
__global__ void __launch_bounds__(kWarp)
    HandshakeKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call) {
  __shared__ SpinShared shared;
  SpinState& state = *view.state;
  const std::optional<uint64_t> epoch = BeginKernel(state, false);
  if (!epoch) return;
  const ControlWarp control(shared.queue);
  GpuPrimitives prims(view, call, shared, control, *epoch, 0);
  Lane<GpuPrimitives> lane(prims, call, 0);
  if (lane.OpenWithoutStaging() != Progress::kDone) return;
  AllowNextKernel();
  CopyPeerBuffers(shared.buffers, state.buffers);
  state.zero_copy = lane.zero_copy() ? 1 : 0;
  state.blocks_seen = state.next_lane = 0;
}

// One kernel serves all modes, because each kernel carries its own copy of the arithmetic for every type and op.
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    SpinKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call, LaunchMode mode) {
  __shared__ SpinShared shared;
  if (threadIdx.x >= kWarp) return RunDataWarps<true>(shared.queue);
  const ControlWarp control(shared.queue);
  shared.queue.spec = {call.type, call.op, shared.buffers.scalars};
  if (mode == LaunchMode::kOneStep) {
    RunOneStep(view, Narrowed<LaunchMode::kOneStep>(call), shared, control);
  } else if (mode == LaunchMode::kDynamicAllGather) {
    RunLanes(view, Narrowed<LaunchMode::kDynamicAllGather>(call), true, shared, control);
  } else if (mode == LaunchMode::kDynamicAllToAll) {
    RunLanes(view, Narrowed<LaunchMode::kDynamicAllToAll>(call), true, shared, control);
  } else if (mode == LaunchMode::kDynamicOneColumn) {
    RunLanes(view, Narrowed<LaunchMode::kDynamicOneColumn>(call), true, shared, control);
  } else {
    RunLanes(view, call, mode == LaunchMode::kDynamicGrid, shared, control);
  }
  control.Stop();
}

cudaError_t Launch(const SpinView& view, const CollectiveOp& call, LaunchMode mode, unsigned thread_blocks,
                   cudaStream_t stream) {
  return LaunchKernel(SpinKernel, SpinGrid(view, thread_blocks, kBlockThreads, stream), view, call, mode);
}

LaunchMode DynamicModeFor(const CollectiveOp& call) {
  if (call.schedule.pull) return LaunchMode::kDynamicAllGather;
  if (call.plan.push || call.schedule.pull_results) return LaunchMode::kDynamicGrid;
  return call.plan.columns == 1 ? LaunchMode::kDynamicOneColumn : LaunchMode::kDynamicAllToAll;
}

}  // namespace

cudaError_t LoadSpinKernel(SpinView& view) { return LoadKernels(&view.overlaps, SpinKernel, HandshakeKernel); }

cudaError_t LaunchCoResident(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  const Schedule& schedule = call.schedule;
  if (RunsAsFloatSum(call)) {
    return schedule.HasOneStep() ? LaunchFloatSumTwoShot(view, call, stream)
                                 : LaunchFloatSumRing(view, call, false, stream);
  }
  const unsigned thread_blocks = Least(schedule.lanes, view.max_thread_blocks);
  const bool one_step =
      schedule.HasOneStep() && thread_blocks == schedule.lanes && !call.plan.push && !schedule.pull_results;
  return Launch(view, call, one_step ? LaunchMode::kOneStep : LaunchMode::kCoResident, thread_blocks, stream);
}

cudaError_t LaunchDynamicGrid(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  const cudaError_t error = LaunchKernel(HandshakeKernel, SpinGrid(view, 1, kWarp, stream), view, call);
  if (error != cudaSuccess) return error;
  if (RunsAsFloatSum(call)) return LaunchFloatSumRing(view, call, true, stream);
  // The number of thread blocks need not match the peers'.
  const unsigned thread_blocks = call.header.Staged() ? call.schedule.lanes : view.zero_copy_thread_blocks;
  return Launch(view, call, DynamicModeFor(call), thread_blocks, stream);
}

}  // namespace yali
