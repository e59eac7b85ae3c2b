// Divides a block: its first warp, the foreman, runs a protocol and writes jobs, and the other warps do them.
//
// If all threads ran both, the protocol's state would spill out of the registers that the moves need. And this way the
// foreman can work out the next jobs, wait and fence while bytes move.
#ifndef YALI_KERNELS_CUDA_FOREMAN_CUH_
#define YALI_KERNELS_CUDA_FOREMAN_CUH_

#include "kernels/cuda/crew.cuh"
#include "kernels/cuda/view.h"

namespace yali {

constexpr int kCrewWarps = kCrewThreads / kWarp;

// Who shares each batch.
enum class Sharing : uint8_t { kBlock, kGrid };

// In shared memory. The foreman fills one batch while the crew does the other.
struct JobBoard {
  struct Batch {
    Job jobs[kCrewWarps];
    int count;  // Negative to dismiss the crew.
  };
  Batch batches[2];
  uint8_t turns[kBlockThreads];  // Which of them is next for each thread. A register would spill to slower memory.
  // These may change until the first batch starts.
  Sharing sharing;
  Math math;
};

// The foreman and the crew meet at it from different places, which __syncthreads() does not allow.
__device__ __forceinline__ void MeetAtBoard() { asm volatile("barrier.sync 0;" ::: "memory"); }

// A Crew, as moves.h has it. A batch starts when the one before it is done, and ForEach does not wait for its own.
class Foreman {
 public:
  // What one thread of the foreman fills in.
  struct Order {
    __device__ void Copy(const char* from, const Places& to, uint64_t bytes) const {
      job = {{}, to, from, to.count() == 1 ? to[0] : nullptr, bytes, Passing::kNeither};
      if (to.count() == 1) job.passing = to.staged(0) ? Passing::kSource : Passing::kTarget;
      if (job.target == from) job.bytes = 0;
    }
    __device__ void Reduce(const Places& from, const Places& to, uint64_t bytes,
                           const Math& /*as on the board*/) const {
      job = {from, to, nullptr, nullptr, bytes, Passing::kNeither};
    }

    Job& job;
  };

  __device__ explicit Foreman(JobBoard& board, Sharing sharing = Sharing::kBlock) : board_(board) {
    board.sharing = sharing;
  }

  template <typename Function>
  __device__ __forceinline__ void ForEach(int count, const Function& function) const {
#pragma unroll 1
    for (int first = 0; first < count; first += kCrewWarps) {
      Job job{};
      const int index = first + static_cast<int>(threadIdx.x);
      if (threadIdx.x < kCrewWarps && index < count) function(Order{job}, index);
      const uint32_t filled = __ballot_sync(kWholeWarp, job.bytes != 0);
      if (job.bytes != 0) Next().jobs[__popc(filled & ((1U << threadIdx.x) - 1))] = job;
      if (filled != 0) Start(__popc(filled));
    }
  }

  // Until all jobs are done. A fence of the foreman then publishes what they wrote.
  __device__ void Wait() const {
    if (busy_) Start(0);
  }
  // Must be the foreman's last act, however it ends. It waits for the jobs too.
  __device__ void Dismiss() const { Start(-1); }

  // Once this has changed, the jobs that were started before are done.
  __device__ uint32_t batches() const { return batches_; }

 private:
  __device__ JobBoard::Batch& Next() const { return board_.batches[batches_ % 2]; }

  __device__ void Start(int count) const {
    Next().count = count;
    MeetAtBoard();
    ++batches_;
    busy_ = count > 0;
  }

  JobBoard& board_;
  mutable uint32_t batches_ = 0;
  mutable bool busy_ = false;
};

// What the other warps do.
template <bool kReduces>
__device__ __forceinline__ void Labour(JobBoard& board) {
  const auto turn = [&]() -> volatile uint8_t& { return board.turns[threadIdx.x]; };
  for (turn() = 0;; turn() = turn() ^ 1U) {
    MeetAtBoard();
    const JobBoard::Batch& batch = board.batches[turn()];
    if (batch.count < 0) return;
    GpuCrew crew{threadIdx.x - kWarp, kCrewThreads};
    if (board.sharing == Sharing::kGrid) crew = {blockIdx.x * kCrewThreads + crew.thread, gridDim.x * kCrewThreads};
    // Each job has its own warps, since jobs that ran one after another would each pay the memory's latency.
    uint32_t index = 0;
    if (batch.count > 1) {
      crew.threads = crew.threads / kWarp / batch.count * kWarp;
      index = crew.thread / crew.threads;
      crew.thread -= index * crew.threads;
    }
    if (index >= static_cast<uint32_t>(batch.count)) continue;
    const Job& job = batch.jobs[index];
    if (job.source != nullptr) {
      crew_internal::Copy(crew, job);
    } else if constexpr (kReduces) {
      crew_internal::Reduce(crew, job, board.math);
    }
  }
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_FOREMAN_CUH_
