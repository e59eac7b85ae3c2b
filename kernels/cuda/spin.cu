#include "kernels/cuda/spin.h"
#include "kernels/cuda/spin_worker.cuh"

namespace yali {
namespace {

enum class Mode : uint8_t { kNarrow, kGate, kWide };

constexpr uint64_t kFailedEpoch = ~uint64_t{0};

// Every block learns the same epoch: the clock only reaches the next when the last of them has added its share.
__device__ uint64_t TakeEpoch(SpinState& state) {
  const uint64_t share = blockIdx.x == 0 ? (uint64_t{1} << kEpochShift) - (gridDim.x - 1) : 1;
  // NOLINTNEXTLINE(google-runtime-int): atomicAdd's own type
  const uint64_t clock = atomicAdd(reinterpret_cast<unsigned long long*>(&state.clock), share);
  return Peek(&state.failed) != 0 ? kFailedEpoch : clock >> kEpochShift;
}

// Whether this block of a wide kernel may take lanes. The first of each rank may. The others do only once every rank
// has a block on the GPU, and otherwise leave, since they may be what keeps it out. From then on the lowest unfinished
// lane always has a block on every rank, so no number of communicators can deadlock for want of room.
__device__ bool Admit(const SpinWorker& door, SpinState& state) {
  constexpr uint64_t kPatience = 2'000'000;
  if (SpinWorker::Any(threadIdx.x == 0 && atomicAdd(&state.entered, 1U) == 0)) {
    door.Knock();
    return true;
  }
  const uint64_t start = Nanoseconds();
  bool here = door.Knocked();
  while (!here && Nanoseconds() - start < kPatience) here = door.Knocked();
  return !SpinWorker::Any(!here);
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    SpinKernel(const __grid_constant__ SpinView view, const __grid_constant__ Work work, Mode mode) {
  __shared__ SpinShared shared;
  __shared__ uint64_t shared_epoch;
  __shared__ uint32_t shared_lane;
  SpinState& state = *view.state;
  if (threadIdx.x == 0) shared_epoch = TakeEpoch(state);
  __syncthreads();
  const uint64_t epoch = shared_epoch;
  if (epoch == kFailedEpoch) return;
  if (mode == Mode::kWide && !Admit(SpinWorker(view, work, shared, epoch, kMaxLanes), state)) return;

  do {
    uint32_t lane = blockIdx.x;
    if (mode == Mode::kWide) {
      if (threadIdx.x == 0) shared_lane = atomicAdd(&state.next_lane, 1U);
      __syncthreads();
      lane = shared_lane;
      if (lane >= work.schedule.lanes) return;
    }
    SpinWorker worker(view, work, shared, epoch, lane);
    if (Lane<SpinWorker>(worker, work, lane).Advance() != Progress::kDone) return;
  } while (mode == Mode::kWide);

  if (mode == Mode::kGate && threadIdx.x == 0) {
    ++state.uncounted;
    state.entered = 0;
    state.next_lane = 0;
  }
}

cudaError_t Launch(const SpinView& view, const Work& work, Mode mode, cudaStream_t stream) {
  void* arguments[] = {const_cast<SpinView*>(&view), const_cast<Work*>(&work), &mode};
  return cudaLaunchKernel(reinterpret_cast<const void*>(SpinKernel), dim3(work.schedule.lanes), dim3(kBlockThreads),
                          arguments, 0, stream);
}

}  // namespace

cudaError_t LoadSpinKernel() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(SpinKernel));
}

cudaError_t LaunchNarrow(const SpinView& view, const Work& work, cudaStream_t stream) {
  return Launch(view, work, Mode::kNarrow, stream);
}

cudaError_t LaunchGate(const SpinView& view, const Work& work, bool last, cudaStream_t stream) {
  Work gate = work;
  gate.plan.rows = 0;
  gate.schedule = {Algorithm::kOneShot, 1, 1, 0, 0};
  return Launch(view, gate, last ? Mode::kNarrow : Mode::kGate, stream);
}

cudaError_t LaunchWide(const SpinView& view, const Work& work, cudaStream_t stream) {
  const cudaError_t error = LaunchGate(view, work, false, stream);
  return error != cudaSuccess ? error : Launch(view, work, Mode::kWide, stream);
}

}  // namespace yali
