// Warp specialisation. A thread block's first warp, the control warp, runs the protocol and writes tasks into a queue
// in shared memory. The other warps, the data warps, copy and reduce.
//
// If every thread did both, the protocol's state would take registers that the copy loops need. The split also lets the
// control warp prepare tasks, poll and fence while data moves.
//
//   control warp                    data warps
//   writes batch 0
//   ---------------- barrier ----------------
//   writes batch 1, polls peers     run batch 0
//   ---------------- barrier ----------------
//   signals that batch 0 is done    run batch 1
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_CONTROL_WARP_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_CONTROL_WARP_CUH_

#include "kernels/cuda/primitives/reduce_copy.cuh"
#include "kernels/cuda/primitives/view.h"

namespace yali {

constexpr int kDataWarps = kDataThreads / kWarp;

// Says whether a batch is divided among the data warps of one thread block, or of the whole grid.
enum class Sharing : uint8_t { kBlock, kGrid };

// The queue lies in shared memory. The control warp fills one batch while the data warps run the other.
struct TaskQueue {
  struct Batch {
    CopyReduceTask tasks[kDataWarps];
    int count;  // A negative count tells the data warps to exit.
  };
  Batch batches[2];
  // Each thread's next batch. In a register it would spill to local memory, which is slower.
  uint8_t next_batch[kBlockThreads];
  // The control warp may change these until it starts the first batch.
  Sharing sharing;
  ReduceSpec spec;
};

// The GPU's ReduceCopy (see protocol/data_movement.h). A batch starts once the one before it is done, and ForEach
// returns without waiting for its own. All threads of the control warp must make each call together.
class ControlWarp {
 public:
  // Each thread of the control warp describes at most one task through this.
  struct TaskWriter {
    __device__ void Copy(const char* from, const BufferRefs& to, uint64_t bytes) const {
      task = {{}, to, from, to.count() == 1 ? to[0] : nullptr, bytes, CacheHint::kNone};
      if (to.count() == 1) task.hint = to.staged(0) ? CacheHint::kStreamSource : CacheHint::kStreamTarget;
      if (task.target == from) task.bytes = 0;
    }
    __device__ void Reduce(const BufferRefs& from, const BufferRefs& to, uint64_t bytes,
                           const ReduceSpec& /*spec*/) const {
      task = {from, to, nullptr, nullptr, bytes, CacheHint::kNone};
    }

    CopyReduceTask& task;
  };

  __device__ explicit ControlWarp(TaskQueue& queue, Sharing sharing = Sharing::kBlock) : queue_(queue) {
    queue.sharing = sharing;
  }

  template <typename Function>
  __device__ __forceinline__ void ForEach(int count, const Function& function) const {
#pragma unroll 1
    for (int first = 0; first < count; first += kDataWarps) {
      CopyReduceTask task{};
      const int index = first + static_cast<int>(threadIdx.x);
      if (threadIdx.x < kDataWarps && index < count) function(TaskWriter{task}, index);
      const uint32_t filled = __ballot_sync(kWholeWarp, task.bytes != 0);
      if (task.bytes != 0) Next().tasks[__popc(filled & ((1U << threadIdx.x) - 1))] = task;
      if (filled != 0) Start(__popc(filled));
    }
  }

  // Waits until all tasks are done. A fence in the control warp then publishes what they wrote.
  __device__ void Wait() const {
    if (busy_) Start(0);
  }
  // Waits for the tasks, and lets the data warps exit. The control warp must call this last, on every path.
  __device__ void Stop() const { Start(-1); }

  // Counts the batches started. Once it has changed, all tasks that were started before are done.
  __device__ uint32_t batches() const { return batches_; }

 private:
  __device__ TaskQueue::Batch& Next() const { return queue_.batches[batches_ % 2]; }

  __device__ void Start(int count) const {
    Next().count = count;
    SyncWarpRoles();
    ++batches_;
    busy_ = count > 0;
  }

  TaskQueue& queue_;
  mutable uint32_t batches_ = 0;
  mutable bool busy_ = false;
};

// The main loop of the data warps. A kernel that only copies clears kReduces, which leaves out the arithmetic.
template <bool kReduces>
__device__ __forceinline__ void RunDataWarps(TaskQueue& queue) {
  const auto next = [&]() -> volatile uint8_t& { return queue.next_batch[threadIdx.x]; };
  for (next() = 0;; next() = next() ^ 1U) {
    SyncWarpRoles();
    const TaskQueue::Batch& batch = queue.batches[next()];
    if (batch.count < 0) return;
    ThreadGroup group{threadIdx.x - kWarp, kDataThreads};
    if (queue.sharing == Sharing::kGrid) group = {blockIdx.x * kDataThreads + group.thread, gridDim.x * kDataThreads};
    // Copies that are large enough to occupy all the warps run one after another.
    if (batch.count > 1 && batch.tasks[0].source != nullptr && batch.tasks[0].bytes >= group.threads * 96ULL) {
#pragma unroll 1
      for (int index = 0; index < batch.count; ++index) reduce_copy_internal::Copy(group, batch.tasks[index]);
      continue;
    }
    // Otherwise each task gets its own warps, since tasks that ran in turn would each pay the memory latency.
    uint32_t index = 0;
    if (batch.count > 1) {
      group.threads = group.threads / kWarp / batch.count * kWarp;
      index = group.thread / group.threads;
      group.thread -= index * group.threads;
    }
    if (index >= static_cast<uint32_t>(batch.count)) continue;
    const CopyReduceTask& task = batch.tasks[index];
    if (task.source != nullptr) {
      reduce_copy_internal::Copy(group, task);
    } else if constexpr (kReduces) {
      reduce_copy_internal::Reduce(group, task, queue.spec);
    }
  }
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_CONTROL_WARP_CUH_
