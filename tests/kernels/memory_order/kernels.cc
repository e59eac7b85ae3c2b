// Compiles the library's own kernels for the simulation.
// clang-format off
#include "tests/kernels/memory_order/cuda_on_host.h"
// clang-format on

#include "kernels/cuda/algorithms/device_counts.cu"
#include "kernels/cuda/algorithms/eager_sendrecv.cu"
#include "kernels/cuda/algorithms/float_sum_ring.cu"
#include "kernels/cuda/algorithms/float_sum_two_shot.cu"
#include "kernels/cuda/algorithms/leader.cu"
#include "kernels/cuda/algorithms/one_shot.cu"
#include "kernels/cuda/algorithms/rms_norm.cu"
#include "kernels/cuda/algorithms/rms_norm_one_shot.cu"
#include "kernels/cuda/algorithms/rms_norm_two_shot.cu"
#include "kernels/cuda/algorithms/sendrecv.cu"
#include "kernels/cuda/algorithms/spin.cu"
