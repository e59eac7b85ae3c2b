#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/spin.h"
#include "kernels/cuda/spin_worker.cuh"

namespace yali {
namespace {

enum class Mode : uint8_t { kNarrow, kGate, kWide };

// All but the kernel itself is for the foreman.
struct Site {
  const SpinView& view;
  const Work& work;
  SpinShared& shared;
  const Foreman& foreman;
  uint64_t epoch;

  __device__ SpinWorker Worker(uint32_t row) const { return {view, work, shared, foreman, epoch, row}; }
};

__device__ uint32_t TakeNumber(uint32_t& counter) {
  return __shfl_sync(kWholeWarp, threadIdx.x == 0 ? atomicAdd(&counter, 1U) : 0, 0);
}

// Where no rank stages, blocks need no partners. They share the rank's row out, and only the last of them waits.
__device__ void CombineWide(const Site& site) {
  const GpuView& gpu = site.view.gpu;
  SpinWorker worker = site.Worker(kDoorRow);
  site.shared.board.sharing = Sharing::kGrid;
  CombineRows(site.foreman, site.work, gpu.rank, gpu.size, Piece{0, site.work.plan.block_bytes, 0}, worker.tables());
  site.foreman.Wait();
  if (!IsLastBlock(site.view.state->counted) || !worker.Intact(true)) return;
  worker.Post(Flag::kGating, 1);
  worker.Await(Flag::kGating, 1);
}

// Whether this block of a wide kernel may take lanes. The first of each rank may. The others do only once every rank
// has a block on the GPU, and otherwise leave, since they may be what keeps it out. From then on the lowest unfinished
// lane always has a block on every rank, so no number of communicators can deadlock for want of room.
__device__ bool Admit(const Site& site) {
  constexpr uint64_t kPatience = 2'000'000;
  const Letters door(site.view, site.work.header.signature, site.epoch, kDoorRow);
  if (TakeNumber(site.view.state->counted) == 0) {
    door.Knock();
    return true;
  }
  const uint64_t start = Nanoseconds();
  while (__all_sync(kWholeWarp, door.Reached(Flag::kSequence, 0)) == 0) {
    if (AnyThread(Nanoseconds() - start > kPatience)) return false;
  }
  return true;
}

__device__ bool RunLane(const Site& site, Mode mode, uint32_t index) {
  SpinState& state = *site.view.state;
  SpinWorker worker = site.Worker(mode == Mode::kWide ? kFirstWideRow + index : index);
  Lane<SpinWorker> lane(worker, site.work, index);
  if (lane.Open() != Progress::kDone) return false;
  AdmitNextKernel();
  if (mode != Mode::kGate) return lane.Finish() == Progress::kDone;
  CopyTables(site.shared.tables, state.tables);
  state.direct = lane.direct() ? 1 : 0;
  state.counted = state.next_lane = 0;
  return true;
}

__device__ void Oversee(const SpinView& view, const Work& work, Mode mode, SpinShared& shared, const Foreman& foreman) {
  SpinState& state = *view.state;
  const bool wide = mode == Mode::kWide;
  shared.board.math = {work.type, work.op, shared.tables.scalars};
  AwaitLastKernel();
  const uint32_t failed = Peek(&state.failed);
  const uint32_t direct = Peek(&state.direct);
  // A wide kernel is of the same epoch as its gate.
  const uint64_t epoch = wide ? (Peek(&state.clock) - 1) >> kEpochShift : threadIdx.x == 0 ? AdvanceClock(state) : 0;
  if (wide) CopyTables(state.tables, shared.tables);
  const Site site{view, work, shared, foreman, __shfl_sync(kWholeWarp, epoch, 0)};
  if (AnyThread(failed != 0)) return;
  if (wide && direct != 0) return CombineWide(site);
  if (wide && !Admit(site)) return;
  for (;;) {
    const uint32_t index = wide ? TakeNumber(state.next_lane) : blockIdx.x;
    foreman.Wait();  // The last lane's jobs read the tables.
    if (index >= work.schedule.lanes || !RunLane(site, mode, index) || !wide) return;
  }
}

// One kernel for all modes, since each would have its own copy of the arithmetic.
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    SpinKernel(const __grid_constant__ SpinView view, const __grid_constant__ Work work, Mode mode) {
  __shared__ SpinShared shared;
  if (threadIdx.x >= kWarp) return Labour<true>(shared.board);
  const Foreman foreman(shared.board);
  Oversee(view, work, mode, shared, foreman);
  foreman.Dismiss();
}

cudaError_t Launch(const SpinView& view, const Work& work, Mode mode, unsigned blocks, cudaStream_t stream) {
  return LaunchKernel(SpinKernel, {blocks, mode == Mode::kGate ? kWarp : kBlockThreads, stream, view.overlaps}, view,
                      work, mode);
}

}  // namespace

cudaError_t LoadSpinKernel(SpinView& view) { return LoadKernels(&view.overlaps, SpinKernel); }

cudaError_t LaunchNarrow(const SpinView& view, const Work& work, cudaStream_t stream) {
  return Launch(view, work, Mode::kNarrow, work.schedule.lanes, stream);
}

cudaError_t LaunchWide(const SpinView& view, const Work& work, cudaStream_t stream) {
  Work gate = work;
  gate.plan.rows = 0;
  const cudaError_t error = Launch(view, gate, Mode::kGate, 1, stream);
  // Peers do not care how many blocks there are. Lanes run best with a multiprocessor each, and CombineWide in twos.
  const unsigned blocks = work.schedule.lanes * (work.header.Staged() ? 1 : kBlocksPerMultiprocessor);
  return error != cudaSuccess ? error : Launch(view, work, Mode::kWide, blocks, stream);
}

}  // namespace yali
