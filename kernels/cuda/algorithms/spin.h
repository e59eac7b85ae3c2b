// Launches the collectives of ranks whose kernels run concurrently, and so can spin on each other's flags. Each thread
// block runs a lane of protocol/lane.h, or a share of a one-shot. Calls that float_sum.h has kernels for go to those.
//
// Every rank must make the same launches in the same order. The arguments are copied before a launch returns.
#ifndef YALI_KERNELS_CUDA_ALGORITHMS_SPIN_H_
#define YALI_KERNELS_CUDA_ALGORITHMS_SPIN_H_

#include <cuda_runtime_api.h>

#include "kernels/cuda/primitives/spin_view.h"

namespace yali {

// These load a kernel, and clear `view.overlaps` if it was compiled without programmatic dependent launch.
cudaError_t LoadSpinKernel(SpinView& view);
cudaError_t LoadOneShotKernel(SpinView& view);

// These two launch one thread block for each lane, up to `view.max_thread_blocks`. All of those thread blocks must fit
// on the GPU at once, beside the thread blocks of its other ranks and communicators.
cudaError_t LaunchOneShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream);
cudaError_t LaunchCoResident(const SpinView& view, const CollectiveOp& call, cudaStream_t stream);

// Exchanges the call's header with every peer and moves no data, which makes it a barrier. Set `last` on a call's last
// round, so that error messages count the call once.
cudaError_t LaunchHeaderRound(const SpinView& view, const CollectiveOp& call, bool last, cudaStream_t stream);

// Launches a call with many lanes as two kernels. A handshake kernel of one warp waits for the peers' headers, which
// leaves the GPU free for a late rank's own work. Then the thread blocks of the second kernel take lanes from a
// counter, so that it finishes even if only one of them finds room.
cudaError_t LaunchDynamicGrid(const SpinView& view, const CollectiveOp& call, cudaStream_t stream);

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_ALGORITHMS_SPIN_H_
