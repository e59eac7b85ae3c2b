// The spinning executor, for ranks whose kernels run at the same time: each block runs a lane, and waits inside it.
#ifndef YALI_KERNELS_CUDA_SPIN_H_
#define YALI_KERNELS_CUDA_SPIN_H_

#include <cuda_runtime_api.h>

#include "kernels/cuda/view.h"

namespace yali {

constexpr uint32_t kMaxLanes = 256;

// Each rank holds the letters that it is sent: two for each lane and sender, and a further row for wide kernels.
constexpr uint64_t LetterBytes(int ranks) { return uint64_t{kMaxLanes + 1} * 2 * ranks * sizeof(Letter); }

constexpr unsigned kEpochShift = 10;

// In this rank's own GPU memory, so that a graph's replays count on. It starts as zeros, but for the first two fields.
struct SpinState {
  uint64_t clock;      // The epoch, above kEpochShift. The blocks of a kernel add exactly one epoch between them.
  uint64_t uncounted;  // The epoch less the number of calls.
  uint32_t failed;     // Once set, no kernel of this rank writes a letter again.
  uint32_t entered;    // Blocks of the wide kernel that have started.
  uint32_t next_lane;
  uint32_t warned;  // The last call that was reported as slow, or all ones for the present group of transfers.
};

struct SpinView {
  GpuView gpu;
  Strided letters;
  Strided inboxes;  // Two for each sender.
  Strided rings;
  uint64_t inbox_bytes;
  uint64_t timeout_nanoseconds;
  uint64_t slow_nanoseconds;
  SpinState* state;
};

cudaError_t LoadSpinKernel();

// Every lane gets a block, and all of them must fit on the GPU beside those of its other ranks and communicators.
cudaError_t LaunchNarrow(const SpinView& view, const Work& work, cudaStream_t stream);

// Exchanges the call's header with every peer and moves nothing. Only the last kernel of a call counts as one.
cudaError_t LaunchGate(const SpinView& view, const Work& work, bool last, cudaStream_t stream);

// For many lanes. One block waits for the peers, so that a late rank still finds the GPU free for its own work. Then
// as many blocks as find room take the lanes in turn, and one is enough to finish them.
cudaError_t LaunchWide(const SpinView& view, const Work& work, cudaStream_t stream);

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_SPIN_H_
