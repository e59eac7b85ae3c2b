// Implements the kernel that runs protocol/lane.h, in each of its launch modes. See spin.h.
#include "kernels/cuda/algorithms/spin.h"
#include "kernels/cuda/primitives/gpu_primitives.cuh"
#include "kernels/cuda/primitives/launch.cuh"

namespace yali {
namespace {

enum class LaunchMode : uint8_t { kCoResident, kHandshake, kDynamicGrid };

// Only the control warp uses this, and the functions from here to SpinKernel.
struct ThreadBlockContext {
  const SpinView& view;
  const CollectiveOp& call;
  SpinShared& shared;
  const ControlWarp& control;
  uint64_t epoch;

  __device__ GpuPrimitives MakePrimitives(uint32_t sync_row) const {
    return {view, call, shared, control, epoch, sync_row};
  }
};

__device__ uint32_t FetchIncrement(uint32_t& counter) {
  return __shfl_sync(kWholeWarp, threadIdx.x == 0 ? atomicAdd(&counter, 1U) : 0, 0);
}

// If no rank stages, thread blocks need not pair up with their peers' thread blocks. The whole grid shares this rank's
// row of the plan, and only the last thread block to finish exchanges a flag.
__device__ void CombineAcrossGrid(const ThreadBlockContext& context) {
  const GpuView& gpu = context.view.gpu;
  GpuPrimitives prims = context.MakePrimitives(kGridSyncRow);
  context.shared.queue.sharing = Sharing::kGrid;
  CombineRows(context.control, context.call, gpu.rank, gpu.size, Chunk{0, context.call.plan.block_bytes, 0},
              prims.buffers());
  context.control.Wait();
  if (!IsLastBlock(context.view.state->blocks_seen) || !prims.NotAborted(true)) return;
  prims.Signal(Flag::kGating, 1, true);
  prims.Await(Flag::kGating, 1);
}

// Returns whether this thread block of a dynamic grid may take lanes. Each rank's first thread block always may. The
// others may once every rank has a resident thread block, and exit if that takes long, since they may be what keeps
// that thread block off the GPU. The lowest unfinished lane thus always gets a thread block on every rank, so any
// number of communicators can share a GPU without deadlock.
__device__ bool MayTakeLanes(const ThreadBlockContext& context) {
  constexpr uint64_t kMaxWaitNanoseconds = 2'000'000;
  const PeerSync grid_sync(context.view, context.call.header.signature, context.epoch, kGridSyncRow);
  if (FetchIncrement(context.view.state->blocks_seen) == 0) {
    grid_sync.SignalResident();
    return true;
  }
  const auto all_resident = [&] { return __all_sync(kWholeWarp, grid_sync.PeerResident()) != 0; };
  const auto keep_waiting = [](uint64_t start) { return !AnyThread(Nanoseconds() - start > kMaxWaitNanoseconds); };
  return PollUntil(all_resident, keep_waiting, CheckRate::kEveryPoll);
}

__device__ bool RunLane(const ThreadBlockContext& context, LaunchMode mode, uint32_t index) {
  SpinState& state = *context.view.state;
  GpuPrimitives prims = context.MakePrimitives(mode == LaunchMode::kDynamicGrid ? kFirstDynamicSyncRow + index : index);
  Lane<GpuPrimitives> lane(prims, context.call, index);
  if (lane.Open() != Progress::kDone) return false;
  if (mode != LaunchMode::kCoResident || index + gridDim.x >= context.call.schedule.lanes) AllowNextKernel();
  if (mode != LaunchMode::kHandshake) return lane.Finish() == Progress::kDone;
  CopyPeerBuffers(context.shared.buffers, state.buffers);
  state.zero_copy = lane.zero_copy() ? 1 : 0;
  state.blocks_seen = state.next_lane = 0;
  return true;
}

__device__ void RunControlWarp(const SpinView& view, const CollectiveOp& call, LaunchMode mode, SpinShared& shared,
                               const ControlWarp& control) {
  SpinState& state = *view.state;
  const bool dynamic = mode == LaunchMode::kDynamicGrid;
  shared.queue.spec = {call.type, call.op, shared.buffers.scalars};
  AwaitPreviousKernel();
  const uint32_t failed = LoadRelaxed(&state.failed);
  const uint32_t zero_copy = LoadRelaxed(&state.zero_copy);
  // A dynamic grid uses the epoch of its handshake kernel.
  const uint64_t epoch = dynamic            ? (LoadRelaxed(&state.epoch_counter) - 1) >> kEpochShift
                         : threadIdx.x == 0 ? AdvanceEpoch(state)
                                            : 0;
  if (dynamic) CopyPeerBuffers(state.buffers, shared.buffers);
  const ThreadBlockContext context{view, call, shared, control, __shfl_sync(kWholeWarp, epoch, 0)};
  if (AnyThread(failed != 0)) return;
  if (dynamic && zero_copy != 0) return CombineAcrossGrid(context);
  if (dynamic && !MayTakeLanes(context)) return;
  for (uint32_t own = blockIdx.x; mode != LaunchMode::kHandshake || own == 0; own += gridDim.x) {
    const uint32_t index = dynamic ? FetchIncrement(state.next_lane) : own;
    control.Wait();  // The previous lane's tasks still read the buffer addresses.
    if (index >= call.schedule.lanes || !RunLane(context, mode, index)) return;
  }
}

// One kernel serves all modes, because each kernel carries its own copy of the arithmetic for every type and op.
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    SpinKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call, LaunchMode mode) {
  __shared__ SpinShared shared;
  if (threadIdx.x >= kWarp) return RunDataWarps<true>(shared.queue);
  const ControlWarp control(shared.queue);
  RunControlWarp(view, call, mode, shared, control);
  control.Stop();
}

cudaError_t Launch(const SpinView& view, const CollectiveOp& call, LaunchMode mode, unsigned thread_blocks,
                   cudaStream_t stream) {
  return LaunchKernel(SpinKernel,
                      SpinGrid(view, thread_blocks, mode == LaunchMode::kHandshake ? kWarp : kBlockThreads, stream),
                      view, call, mode);
}

}  // namespace

cudaError_t LoadSpinKernel(SpinView& view) { return LoadKernels(&view.overlaps, SpinKernel); }

cudaError_t LaunchCoResident(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  return Launch(view, call, LaunchMode::kCoResident, Least(call.schedule.lanes, view.max_thread_blocks), stream);
}

cudaError_t LaunchDynamicGrid(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  CollectiveOp handshake = call;
  // The handshake only exchanges headers. Lane::Open would stage a chunk first, but a plan of no rows has nothing to
  // stage. That matters because this launch has no data warps to do it.
  handshake.plan.rows = 0;
  const cudaError_t error = Launch(view, handshake, LaunchMode::kHandshake, 1, stream);
  // The number of thread blocks need not match the peers'.
  const unsigned thread_blocks = call.header.Staged() ? call.schedule.lanes : view.zero_copy_thread_blocks;
  return error != cudaSuccess ? error : Launch(view, call, LaunchMode::kDynamicGrid, thread_blocks, stream);
}

}  // namespace yali
