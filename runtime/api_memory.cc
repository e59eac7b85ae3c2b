// The C API: memory that peers reach in place.
#include "runtime/handle.h"

using yali::Communicator;

YALI_EXPORT yaliResult_t yaliMemAlloc(yaliComm_t comm, void** pointer, size_t bytes) {
  return yali::With(comm, __func__, [&](Communicator& communicator) {
    const auto turn = communicator.Turn();
    return communicator.buffers().Allocate(pointer, bytes);
  });
}

YALI_EXPORT yaliResult_t yaliMemFree(yaliComm_t comm, void* pointer) {
  return yali::With(comm, __func__, [&](Communicator& communicator) { return communicator.buffers().Free(pointer); });
}

YALI_EXPORT yaliResult_t yaliMemRegister(yaliComm_t comm, void* pointer, size_t bytes) {
  return yali::With(comm, __func__, [&](Communicator& communicator) {
    const auto turn = communicator.Turn();
    return communicator.buffers().Register(pointer, bytes);
  });
}

YALI_EXPORT yaliResult_t yaliMemDeregister(yaliComm_t comm, void* pointer) {
  return yali::With(comm, __func__, [&](Communicator& communicator) {
    const auto turn = communicator.Turn();
    return communicator.buffers().Deregister(pointer);
  });
}
