// What every kernel knows of its communicator.
#ifndef YALI_KERNELS_CUDA_VIEW_H_
#define YALI_KERNELS_CUDA_VIEW_H_

#include "kernels/halt.h"
#include "kernels/work.h"

namespace yali {

// Two blocks of this many threads fit on a multiprocessor.
constexpr unsigned kBlockThreads = 512;
constexpr unsigned kBlocksPerMultiprocessor = 2;
// All but the first warp move bytes.
constexpr unsigned kCrewThreads = kBlockThreads - 32;

struct GpuView {
  int rank;
  int size;
  const Region* regions;
  Halt* halt;            // In host memory.
  KernelReport* report;  // In host memory.
  bool one_gpu;          // All ranks, and their scratch, are on this GPU.
  bool strict;  // Some rank takes a drained stream for a success, so a call looks at the abort word as it ends.
};

// How a rank reaches all buffers of a call.
struct RankTables {
  Place send[kMaxGpuRanks];
  Place recv[kMaxGpuRanks];
  uint64_t scalars[kMaxGpuRanks];
};

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_VIEW_H_
