// Launches the kernels of an all-reduce with a residual add and an RMSNorm. The rules of spin.h apply to the fused
// ones.
//
// Each rank normalises all rows itself, since its residual and weight may differ from its peers'. A rank whose pointers
// are not aligned follows the same protocol, and then launches the norm as a kernel of its own.
#ifndef YALI_KERNELS_CUDA_ALGORITHMS_RMS_NORM_H_
#define YALI_KERNELS_CUDA_ALGORITHMS_RMS_NORM_H_

#include <cuda_runtime_api.h>

#include "kernels/cuda/primitives/spin_view.h"

namespace yali {

// The norm alone, for rows of any width and alignment whose sums are in `norm.x`. `overlaps` asks for programmatic
// dependent launch (launch.cuh). Set it only if the previous kernel on the stream is the all-reduce's spinning kernel,
// and SpinView::overlaps is set.
cudaError_t LoadRmsNormKernels();
cudaError_t LaunchRmsNorm(const RmsNorm& norm, cudaStream_t stream, bool overlaps = false);

cudaError_t LoadRmsNormOneShotKernel(SpinView& view);
cudaError_t LaunchRmsNormOneShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream);

cudaError_t LoadRmsNormTwoShotKernel(SpinView& view);
cudaError_t LaunchRmsNormTwoShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream);

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_ALGORITHMS_RMS_NORM_H_
