// The little that the layer asks of CUDA itself. It loads the driver on demand, and leaves contexts as they were.
#ifndef YALI_NCCL_GPU_H_
#define YALI_NCCL_GPU_H_

#include <yali/yali.h>

#include <atomic>
#include <memory>

#include "base/status.h"

struct CUctx_st;
struct CUevent_st;

namespace yali::nccl {

// What cudaGetDevice would say.
Result<int> CurrentGpu();
// On the current GPU.
Result<void*> AllocateOnGpu(size_t bytes);
Status FreeOnGpu(void* pointer);

// Follows a communicator's calls on their streams. Yali runs them in order, so one event stands for all.
class StreamWatch {
 public:
  StreamWatch() = default;
  StreamWatch(const StreamWatch&) = delete;
  StreamWatch& operator=(const StreamWatch&) = delete;
  ~StreamWatch();

  // Until this is called, as on the host, the watch does nothing.
  Status Start(int device);

  // After a call on `stream`. With `hold`, the stream goes no further until Release.
  void Follow(yaliStream_t stream, bool hold);
  void Release() { released_->store(true); }
  bool Released() const { return released_->load(); }

  bool Pending() const;
  // Whether there may be calls that Pending cannot see, as in a graph's replay.
  bool Blind() const { return blind_; }

 private:
  CUctx_st* context_ = nullptr;
  CUevent_st* event_ = nullptr;
  std::atomic<bool> blind_ = false;
  const std::shared_ptr<std::atomic<bool>> released_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace yali::nccl

#endif  // YALI_NCCL_GPU_H_
