// Yali's C API as the tools use it.
#include "tools/common/communicator.h"

#include <algorithm>

#include "tools/common/failure.h"

namespace yali::tools {

Communicator::Communicator(int device, double timeout_seconds) {
  yaliConfig config = YALI_CONFIG_INITIALIZER;
  config.device = device;
  config.timeoutSeconds = timeout_seconds;
  yaliComm_t comm = nullptr;
  Check(yaliCommInitFromEnv(&comm, &config));
  handle_.reset(comm);
  device_ = OpenDevice(yaliCommDevice(comm));
}

void Communicator::Check(yaliResult_t result) const {
  if (result == yaliSuccess) return;
  // An error that leaves the communicator healthy may be recorded only as this thread's.
  const char* message = yaliGetLastError(handle());
  if (*message == '\0') message = yaliGetLastError(nullptr);
  Fail("{} ({})", message, yaliGetErrorString(result));
}

Memory Communicator::Allocate(BufferKind kind, size_t bytes) const {
  bytes = std::max<size_t>(bytes, 1);
  if (kind == BufferKind::kOrdinary) return device_->Allocate(bytes);
  void* pointer = nullptr;
  Check(yaliMemAlloc(handle(), &pointer, bytes));
  return {static_cast<std::byte*>(pointer), [comm = handle()](std::byte* memory) { yaliMemFree(comm, memory); }};
}

void Team::AllReduce(void* values, size_t count, yaliDataType_t type, yaliRedOp_t op) const {
  comm_.Check(yaliAllReduce(values, values, count, type, op, comm_.handle(), nullptr));
}

void Team::Barrier() const {
  // Of a type of its own, so that a rank that skips to a barrier cannot pass for one that adds nothing to a sum.
  int8_t nothing = 0;
  AllReduce(&nothing, 1, yaliInt8, yaliSum);
}

uint64_t Team::Sum(uint64_t value) const {
  AllReduce(&value, 1, yaliUint64, yaliSum);
  return value;
}

double Team::Max(double value) const {
  AllReduce(&value, 1, yaliFloat64, yaliMax);
  return value;
}

}  // namespace yali::tools
