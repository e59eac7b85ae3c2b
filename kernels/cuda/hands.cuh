// A block's foreman as a courier's hands.
#ifndef YALI_KERNELS_CUDA_HANDS_CUH_
#define YALI_KERNELS_CUDA_HANDS_CUH_

#include "kernels/cuda/foreman.cuh"
#include "kernels/cuda/report.cuh"

namespace yali {

class BlockHands {
 public:
  __device__ BlockHands(const GpuView& gpu, const Foreman& foreman) : gpu_(gpu), foreman_(foreman) {}

  __device__ const Foreman& crew() const { return foreman_; }
  __device__ void Sync() const {
    foreman_.Wait();
    __syncwarp();
  }
  __device__ static bool First() { return threadIdx.x == 0; }
  __device__ static bool Any(bool value) { return AnyThread(value); }

  template <typename Word>
  __device__ Word Acquire(const Word& word) const {
    return yali::Acquire(&word, ScopeOf(gpu_));
  }
  template <typename Word>
  __device__ void Release(Word& word, Word value) const {
    yali::Release(&word, value, ScopeOf(gpu_));
  }
  __device__ static Header Read(const Header& header) { return PeekHeader(header); }

  __device__ void Posted(int peer) { posted_ |= RankBit(peer); }
  __device__ uint32_t TakePosted() {
    const uint32_t posted = posted_;
    posted_ = 0;
    return posted;
  }

  __device__ bool Intact(bool last) const {
    if (!last || !gpu_.strict) return true;
    Sync();
    return !Aborted(gpu_);
  }

 private:
  const GpuView& gpu_;
  const Foreman& foreman_;
  uint32_t posted_ = 0;
};

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_HANDS_CUH_
