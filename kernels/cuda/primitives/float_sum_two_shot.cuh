// The protocol of a float sum of medium size, in which each lane has one part (see float_sum_parts.cuh). All warps move
// data, and the first also exchanges the flags.
//
//   this rank's lane                                 the same lane of each peer
//   stages its peers' slices
//   header --------------------------------------->
//          <---------------------------------------  header
//   sums its own slice
//   gating = 1 ----------------------------------->
//          <---------------------------------------  gating = 1
//   unstages its peers' slices, in an all-reduce
//
// If all ranks of a one-shot pull (Schedule::one_shot_pull) have staged, each sums its own result, and needs no flag.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_FLOAT_SUM_TWO_SHOT_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_FLOAT_SUM_TWO_SHOT_CUH_

#include "kernels/cuda/primitives/float_sum_parts.cuh"
#include "kernels/cuda/primitives/launch.cuh"

namespace yali {

// This is a kernel's whole body. The lanes' parts lie `part_stride` bytes apart. `finish(mover, part, staging, pulled)`
// takes the place of the unstaging, and all threads call it together. If the lane has `pulled`, all its sums are in the
// receive buffer already, and no barrier has followed them.
template <int kRanks, typename Finish>
__device__ __forceinline__ void RunFloatSumTwoShot(const SpinView& view, const CollectiveOp& call, uint32_t part_stride,
                                                   const Finish& finish) {
  __shared__ FloatSumPeers peers;
  const GpuView& gpu = view.gpu;
  const Schedule& schedule = call.schedule;
  AwaitPreviousKernel();
  // The epoch cannot change before this thread block adds its share, so every thread reads it here and none waits for
  // an atomic's result.
  const uint64_t epoch = LoadRelaxed(&view.state->epoch_counter) >> kEpochShift;
  const bool failed = LoadRelaxed(&view.state->failed) != 0;
  const Strided staging = schedule.one_shot_pull ? view.PullBuffers(epoch) : view.staging;
#pragma unroll 1
  for (uint32_t lane = blockIdx.x; lane < schedule.lanes; lane += gridDim.x) {
    const Part part =
        PartAt(call, lane * part_stride, part_stride, lane * gpu.size * static_cast<uint32_t>(schedule.chunk_bytes));
    const PartMover<kRanks, kBlockThreads> mover(gpu, call, threadIdx.x, part);
    const PeerSync sync(view, call.header.signature, epoch, lane);
    // A rank that has failed must not write to its staging buffer, which its peers may still be reading.
    mover.Stage(staging.At(gpu.rank), schedule.one_shot_pull, !failed);
    if (__syncthreads_or(failed ? 1 : 0) != 0) return;
    if (lane == blockIdx.x && threadIdx.x == kWarp) AdvanceEpoch(*view.state);
    if (!InFirstWarp([&] { return ExchangeHeaders(sync, gpu, call, staging, peers); })) return;
    if (lane + gridDim.x >= schedule.lanes) AllowNextKernel();
    const bool pulls = schedule.one_shot_pull && !peers.reads_users;
    mover.Sum(peers, pulls);
    if (!pulls) {
      __syncthreads();
      if (!InFirstWarp([&] { return ExchangeGating(sync, gpu, peers, 1, true, !Scatters(call)); })) return;
    }
    finish(mover, part, staging.At(gpu.rank), pulls);
  }
}

inline Grid CoResidentGrid(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  return SpinGrid(view, Least(call.schedule.lanes, view.max_thread_blocks), kBlockThreads, stream);
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_FLOAT_SUM_TWO_SHOT_CUH_
