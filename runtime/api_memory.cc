// The C API: memory that peers reach in place.
#include "runtime/call_group.h"

using yali::Buffers;
using yali::Communicator;

namespace {

template <typename Body>
yaliResult_t Collectively(yaliComm_t comm, const char* function, const Body& body) {
  return yali::SetUp(comm, [=] {
    return yali::With(comm, function, [&](Communicator& communicator) {
      const auto turn = communicator.Turn();
      return body(communicator.buffers());
    });
  });
}

}  // namespace

YALI_EXPORT yaliResult_t yaliMemAlloc(yaliComm_t comm, void** pointer, size_t bytes) {
  if (pointer != nullptr && yali::CallGroup::Current() != nullptr) *pointer = nullptr;
  return Collectively(comm, __func__, [=](Buffers& buffers) { return buffers.Allocate(pointer, bytes); });
}

YALI_EXPORT yaliResult_t yaliMemFree(yaliComm_t comm, void* pointer) {
  return yali::With(comm, __func__, [&](Communicator& communicator) { return communicator.buffers().Free(pointer); });
}

YALI_EXPORT yaliResult_t yaliMemRegister(yaliComm_t comm, void* pointer, size_t bytes) {
  return Collectively(comm, __func__, [=](Buffers& buffers) { return buffers.Register(pointer, bytes); });
}

YALI_EXPORT yaliResult_t yaliMemDeregister(yaliComm_t comm, void* pointer) {
  return Collectively(comm, __func__, [=](Buffers& buffers) { return buffers.Deregister(pointer); });
}
