#include "kernels/cuda/crew.cuh"
#include "kernels/cuda/leader.h"
#include "kernels/cuda/report.cuh"
#include "kernels/moves.h"

namespace yali {
namespace {

// Of a call. kFailed is for good.
enum Phase : uint32_t { kClosed, kOpening, kOpen, kFailed };

__device__ GpuCrew WholeGrid() { return {blockIdx.x * kBlockThreads + threadIdx.x, gridDim.x * kBlockThreads}; }

__device__ bool Aborted(const GpuView& gpu) {
  return __any_sync(kWholeWarp, Acquire(&gpu.halt->abort, Scope::kSystem) != 0) != 0;
}

// Checks the headers and finds the buffers. One warp does it for the whole call, since the headers are in host memory.
__device__ Phase OpenCall(const LeaderView& view, const Work& work) {
  const GpuView& gpu = view.gpu;
  LeaderState& state = *view.state;
  const int peer = static_cast<int>(threadIdx.x);
  const bool present = peer < gpu.size;
  const Header header =
      present && peer != gpu.rank ? PeekHeader(view.desks.At<LeaderDesk>(peer)->header) : CurrentHeader(work);
  // Only an abort lets a stream pass a shut gate. So if there is none by now, the headers were whole and of this call.
  Fence(Scope::kSystem);
  if (Aborted(gpu)) return kFailed;
  if (__any_sync(kWholeWarp, !(header.signature == work.header.signature)) != 0) {
    ReportFault(gpu, StallKind::kMismatch, 0, true, state.calls + 1, header.signature);
    return kFailed;
  }

  char* scratch = view.scratch.At(peer);
  const bool found = !present || (Resolve(header.send, gpu.regions, gpu.size, peer, scratch, state.send[peer]) &&
                                  Resolve(header.recv, gpu.regions, gpu.size, peer, scratch, state.recv[peer]));
  if (const uint32_t stale = __ballot_sync(kWholeWarp, !found); stale != 0) {
    ReportFault(gpu, StallKind::kStale, stale, true, state.calls + 1, header.signature);
    return kFailed;
  }
  if (peer == gpu.rank && header.send != kStaged) state.send[peer] = {const_cast<char*>(work.send), false};
  if (peer == gpu.rank && header.recv != kStaged) state.recv[peer] = {work.recv, false};
  state.scalars[peer] = header.scalar;
  state.staging_ranks = __ballot_sync(kWholeWarp, header.Staged());
  return kOpen;
}

// By one warp of each block. The first to come opens the call; the others wait for a block that is already running.
__device__ Phase JoinCall(const LeaderView& view, const Work& work) {
  uint32_t* phase = &view.state->phase;
  uint32_t seen = __shfl_sync(kWholeWarp, threadIdx.x == 0 ? atomicCAS(phase, kClosed, kOpening) : 0, 0);
  if (seen == kClosed) {
    seen = OpenCall(view, work);
    __syncwarp();
    if (threadIdx.x == 0) Release(phase, seen, Scope::kGpu);  // Pairs with the acquire below.
    return static_cast<Phase>(seen);
  }
  do {
    seen = Acquire(phase, Scope::kGpu);
  } while (seen == kOpening);
  return static_cast<Phase>(seen);
}

// By one warp of the last block to finish. A rank's `ready` is shut before it is let go, or its next could be lost.
__device__ void FinishRound(const LeaderView& view, bool last) {
  LeaderState& state = *view.state;
  LeaderDesk& desk = *view.desks.At<LeaderDesk>(view.gpu.rank);
  const bool failed = view.gpu.strict && Aborted(view.gpu);
  if (threadIdx.x == 0) {
    state.finished_blocks = 0;
    Poke(&desk.rounds, ++state.rounds);
    if (last) Poke(&desk.calls, ++state.calls);
    if (last) Poke(&desk.rounds_of_calls, state.rounds);
    if (last || failed) state.phase = failed ? kFailed : kClosed;
  }
  const int peer = static_cast<int>(threadIdx.x);
  const bool lets_go = !failed && peer < view.gpu.size && (last || (Peek(&state.staging_ranks) >> peer & 1U) != 0);
  if (lets_go) Poke(&desk.ready[peer].state, kGateShut);
  __syncwarp();
  if (lets_go) Release(&desk.go[peer].state, kGateOpen, Scope::kSystem);  // Pairs with that rank's stream wait.
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    LeadKernel(const __grid_constant__ LeaderView view, const __grid_constant__ Work work, uint32_t round) {
  __shared__ Place send[kMaxGpuRanks];
  __shared__ Place recv[kMaxGpuRanks];
  __shared__ uint64_t scalars[kMaxGpuRanks];
  LeaderState& state = *view.state;
  const bool first_warp = threadIdx.x < kWarp;
  const bool failed = first_warp && JoinCall(view, work) == kFailed;
  if (first_warp) {
    send[threadIdx.x] = state.send[threadIdx.x];
    recv[threadIdx.x] = state.recv[threadIdx.x];
    scalars[threadIdx.x] = state.scalars[threadIdx.x];
  }
  if (__syncthreads_or(failed ? 1 : 0) != 0) return;

  // Where no rank turns out to stage, the first round does everything, and the others have only to pass quickly.
  const bool last = round + 1 == work.schedule.chunks;
  const bool direct = state.staging_ranks == 0;
  if (!direct || round == 0) {
    const Piece piece = direct ? Piece{0, work.plan.block_bytes, 0} : work.schedule.At(work.plan, 0, round);
    CombineRows(WholeGrid(), work, view.leader, view.leaders, piece, Tables{send, recv, scalars});
  }
  if (direct && !last) return;

  __syncthreads();
  if (!first_warp) return;
  uint32_t finished = 0;
  if (threadIdx.x == 0 && gridDim.x > 1) {
    Fence(Scope::kGpu);  // Releases this block's results to the last block,
    finished = atomicAdd(&state.finished_blocks, 1U);
    Fence(Scope::kGpu);  // which acquires them here.
  }
  if (__shfl_sync(kWholeWarp, finished, 0) == gridDim.x - 1) FinishRound(view, last);
}

template <bool kIn>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    StagingKernel(const __grid_constant__ LeaderView view, const __grid_constant__ Work work, uint32_t round) {
  __shared__ Place target;
  char* scratch = view.scratch.At(view.gpu.rank);
  if (threadIdx.x == 0) target = kIn ? Place{scratch, true} : Place{work.recv, false};
  __syncthreads();
  const Piece piece = work.schedule.At(work.plan, 0, round);
  if (kIn) {
    Stage(WholeGrid(), work, piece, view.gpu.rank, &target, kNoRow);
  } else {
    Unstage(WholeGrid(), work, piece, view.gpu.rank, scratch, &target, kNoRow);
  }
}

__global__ void ScalarKernel(const __grid_constant__ LeaderView view, const __grid_constant__ Work work,
                             uint32_t /*round*/) {
  if (threadIdx.x == 0) Poke(&view.desks.At<LeaderDesk>(view.gpu.rank)->header.scalar, CurrentHeader(work).scalar);
}

using Kernel = void (*)(LeaderView, Work, uint32_t);

cudaError_t Launch(Kernel kernel, const LeaderView& view, const Work& work, uint32_t round, unsigned blocks,
                   cudaStream_t stream) {
  void* arguments[] = {const_cast<LeaderView*>(&view), const_cast<Work*>(&work), &round};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(blocks), dim3(kBlockThreads), arguments, 0,
                          stream);
}

}  // namespace

cudaError_t LoadLeaderKernels() {
  for (const Kernel kernel : {LeadKernel, StagingKernel<true>, StagingKernel<false>, ScalarKernel}) {
    cudaFuncAttributes attributes{};
    const cudaError_t error = cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel));
    if (error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

cudaError_t LaunchScalar(const LeaderView& view, const Work& work, cudaStream_t stream) {
  return Launch(ScalarKernel, view, work, 0, 1, stream);
}

cudaError_t LaunchLead(const LeaderView& view, const Work& work, uint32_t round, unsigned blocks, cudaStream_t stream) {
  return Launch(LeadKernel, view, work, round, blocks, stream);
}

cudaError_t LaunchStage(const LeaderView& view, const Work& work, uint32_t round, unsigned blocks,
                        cudaStream_t stream) {
  return Launch(StagingKernel<true>, view, work, round, blocks, stream);
}

cudaError_t LaunchUnstage(const LeaderView& view, const Work& work, uint32_t round, unsigned blocks,
                          cudaStream_t stream) {
  return Launch(StagingKernel<false>, view, work, round, blocks, stream);
}

}  // namespace yali
