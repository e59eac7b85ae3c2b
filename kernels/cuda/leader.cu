#include "kernels/cuda/foreman.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/leader.h"
#include "kernels/cuda/report.cuh"
#include "kernels/cuda/tables.cuh"

namespace yali {
namespace {

// Of a call. kFailed is for good.
enum Phase : uint32_t { kClosed, kOpening, kOpen, kFailed };

// Checks the headers and finds the buffers. One warp does it for the whole call, since the headers are in host memory.
__device__ Phase OpenCall(const LeaderView& view, const Work& work) {
  const GpuView& gpu = view.gpu;
  LeaderState& state = *view.state;
  RankTables& tables = state.tables;
  const int peer = static_cast<int>(threadIdx.x);
  const bool present = peer < gpu.size;
  const Header header =
      present && peer != gpu.rank ? PeekHeader(view.desks.At<LeaderDesk>(peer)->header) : CurrentHeader(work);
  // Only an abort lets a stream pass a shut gate. So if there is none by now, the headers were whole and of this call.
  Fence(Scope::kGpu);  // No cache holds host memory for these loads, so it is enough that they have completed.
  if (Aborted(gpu)) return kFailed;
  if (__any_sync(kWholeWarp, !(header.signature == work.header.signature)) != 0) {
    ReportFault(gpu, StallKind::kMismatch, 0, true, state.calls + 1, header.signature);
    return kFailed;
  }

  char* scratch = view.scratch.At(peer);
  const bool found = !present || (Resolve(header.send, gpu.regions, gpu.size, peer, scratch, tables.send[peer]) &&
                                  Resolve(header.recv, gpu.regions, gpu.size, peer, scratch, tables.recv[peer]));
  if (const uint32_t stale = __ballot_sync(kWholeWarp, !found); stale != 0) {
    ReportFault(gpu, StallKind::kStale, stale, true, state.calls + 1, header.signature);
    return kFailed;
  }
  if (peer == gpu.rank && header.send != kStaged) tables.send[peer] = {const_cast<char*>(work.send), false};
  if (peer == gpu.rank && header.recv != kStaged) tables.recv[peer] = {work.recv, false};
  tables.scalars[peer] = header.scalar;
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

// By one warp of the last block to finish.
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
  __syncwarp();
  Fence(Scope::kSystem);  // Acquires the other blocks' results, and pairs with the ranks' stream waits.
  __syncwarp();
  if (lets_go) Poke(&desk.gates[peer].state, kGateOpen);
  if (!last) Fence(Scope::kSystem);  // This rank's stream looks at the gates next, with no write to flush them.
}

struct LeadShared {
  JobBoard board;
  RankTables tables;
};

__device__ void Lead(const LeaderView& view, const Work& work, uint32_t round, LeadShared& shared,
                     const Foreman& foreman) {
  LeaderState& state = *view.state;
  if (JoinCall(view, work) == kFailed) return;
  shared.board.math = {work.type, work.op, shared.tables.scalars};
  CopyTables(state.tables, shared.tables);

  // Where no rank turns out to stage, the first round does everything, and the others have only to pass quickly.
  const bool last = round + 1 == work.schedule.chunks;
  const bool direct = state.staging_ranks == 0;
  if (!direct || round == 0) {
    const Piece piece = direct ? Piece{0, work.plan.block_bytes, 0} : work.schedule.At(work.plan, 0, round);
    CombineRows(foreman, work, view.leader, view.leaders, piece, TablesIn(shared.tables));
  }
  if (direct && !last) return;
  foreman.Wait();
  if (IsLastBlock(state.finished_blocks)) FinishRound(view, last);
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    LeadKernel(const __grid_constant__ LeaderView view, const __grid_constant__ Work work, uint32_t round) {
  __shared__ LeadShared shared;
  if (threadIdx.x >= kWarp) return Labour<true>(shared.board);
  const Foreman foreman(shared.board, Sharing::kGrid);
  Lead(view, work, round, shared, foreman);
  foreman.Dismiss();
}

template <bool kIn>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    StagingKernel(const __grid_constant__ LeaderView view, const __grid_constant__ Work work, uint32_t round) {
  __shared__ JobBoard board;
  if (threadIdx.x >= kWarp) return Labour<false>(board);
  const Foreman foreman(board, Sharing::kGrid);
  char* scratch = view.scratch.At(view.gpu.rank);
  const Place target = kIn ? Place{scratch, true} : Place{work.recv, false};
  const Piece piece = work.schedule.At(work.plan, 0, round);
  if (kIn) {
    Stage(foreman, work, piece, view.gpu.rank, &target, kNoRow);
  } else {
    Unstage(foreman, work, piece, view.gpu.rank, scratch, &target, kNoRow);
  }
  foreman.Dismiss();
}

__global__ void ScalarKernel(const __grid_constant__ LeaderView view, const __grid_constant__ Work work) {
  if (threadIdx.x == 0) Poke(&view.desks.At<LeaderDesk>(view.gpu.rank)->header.scalar, CurrentHeader(work).scalar);
}

}  // namespace

cudaError_t LoadLeaderKernels() {
  return LoadKernels(nullptr, LeadKernel, StagingKernel<true>, StagingKernel<false>, ScalarKernel);
}

cudaError_t LaunchScalar(const LeaderView& view, const Work& work, cudaStream_t stream) {
  return LaunchKernel(ScalarKernel, {1, 1, stream}, view, work);
}

cudaError_t LaunchLead(const LeaderView& view, const Work& work, uint32_t round, unsigned blocks, cudaStream_t stream) {
  return LaunchKernel(LeadKernel, {blocks, kBlockThreads, stream}, view, work, round);
}

cudaError_t LaunchStage(const LeaderView& view, const Work& work, uint32_t round, unsigned blocks,
                        cudaStream_t stream) {
  return LaunchKernel(StagingKernel<true>, {blocks, kBlockThreads, stream}, view, work, round);
}

cudaError_t LaunchUnstage(const LeaderView& view, const Work& work, uint32_t round, unsigned blocks,
                          cudaStream_t stream) {
  return LaunchKernel(StagingKernel<false>, {blocks, kBlockThreads, stream}, view, work, round);
}

}  // namespace yali
