// A communicator, joined from the launcher's variables, with the device that its buffers live on. Every failure throws.
#ifndef YALI_TOOLS_COMMON_COMMUNICATOR_H_
#define YALI_TOOLS_COMMON_COMMUNICATOR_H_

#include <yali/yali.h>

#include <cstdint>
#include <memory>

#include "tools/common/description.h"
#include "tools/common/device.h"

namespace yali::tools {

enum class BufferKind { kOrdinary, kShared };

inline const char* Name(BufferKind kind) { return kind == BufferKind::kShared ? "shared" : "ordinary"; }

class Communicator {
 public:
  // The arguments are those of yaliConfig.
  explicit Communicator(int device, double timeout_seconds = 0);

  yaliComm_t handle() const { return handle_.get(); }
  int rank() const { return yaliCommRank(handle()); }
  int size() const { return yaliCommSize(handle()); }
  Device& device() const { return *device_; }
  Description Describe() const { return ParseDescription(yaliCommDescribe(handle())); }

  // Throws the library's message unless `result` is a success.
  void Check(yaliResult_t result) const;
  void Synchronize() const { Check(yaliCommSynchronize(handle(), device_->stream())); }

  // Every rank asks for shared memory together. The memory must not outlive the communicator.
  Memory Allocate(BufferKind kind, size_t bytes) const;

 private:
  struct Destroy {
    void operator()(yaliComm_t comm) const { yaliCommDestroy(comm); }
  };

  // Destroyed after the communicator, which may have work on its stream.
  std::unique_ptr<Device> device_;
  std::unique_ptr<YaliComm, Destroy> handle_;
};

// The same ranks on the host, for a tool's own barriers and totals. Waiting here puts nothing on a GPU, where it would
// disturb what another rank is timing.
class Team {
 public:
  explicit Team(double timeout_seconds = 0) : comm_(YALI_DEVICE_HOST, timeout_seconds) {}

  int rank() const { return comm_.rank(); }

  void AllReduce(void* values, size_t count, yaliDataType_t type, yaliRedOp_t op) const;
  void Barrier() const;
  uint64_t Sum(uint64_t value) const;
  double Max(double value) const;

 private:
  Communicator comm_;
};

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_COMMUNICATOR_H_
