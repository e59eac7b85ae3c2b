// The kernel of a group's sends and receives: each block is a courier.
//
// Where kernels run at the same time, one launch does it all, and waits inside. Where they take turns, the kernel ends
// when it can get no further, and the stream sleeps at its doorbell before it launches the next step.
#ifndef YALI_KERNELS_CUDA_COURIER_H_
#define YALI_KERNELS_CUDA_COURIER_H_

#include <cuda_runtime_api.h>

#include "kernels/cuda/spin.h"
#include "kernels/desk.h"
#include "kernels/transfer.h"

namespace yali {

// In this rank's own GPU memory. It starts as zeros.
struct CourierState {
  SpinState waits;  // Where the collectives have none.
  // What the blocks of one step add up.
  uint32_t finished_blocks;
  uint32_t waiting;
  uint32_t posted;
  uint32_t moved;
  // What one step leaves for the next.
  uint32_t done;
  uint64_t moves;
  uint64_t moved_at;
  Wire wires[kMaxGpuWires];
  Transfer transfers[kMaxTransfers];  // Of a group that is too large for a kernel's arguments.
};

struct CourierView {
  SpinView waits;
  Wiring wiring;
  Strided doorbells;
  CourierState* state;
};

struct CourierStep {
  bool first;
  bool last;  // It waits inside the kernel, however long.
  bool rings;
};

cudaError_t LoadCourierKernels();

// The manifest is in host memory, and is read before this returns.
cudaError_t LaunchCourier(const CourierView& view, const Manifest& manifest, CourierStep step, uint32_t blocks,
                          cudaStream_t stream);

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_COURIER_H_
