// The C API: collectives.
#include "runtime/handle.h"

using yali::Collective;
using yali::Communicator;

static_assert(static_cast<int>(yali::DataType::kFloat8e5m2) == yaliFloat8e5m2);
static_assert(static_cast<int>(yali::RedOp::kAvg) == yaliAvg);

namespace {

// A C program can pass any int for an enum, which C++ must not read as the enum.
template <typename Enum>
int64_t Number(const Enum& value) {
  int32_t number = 0;
  memcpy(&number, &value, sizeof number);
  return number;
}

yaliResult_t Run(yaliComm_t comm, const char* function, const yali::Call& call, yaliStream_t stream) {
  return yali::With(comm, function, [&](Communicator& communicator) { return communicator.Run(call, stream); });
}

}  // namespace

YALI_EXPORT yaliResult_t yaliAllReduce(const void* send, void* recv, size_t count, yaliDataType_t type, yaliRedOp_t op,
                                       yaliComm_t comm, yaliStream_t stream) {
  return Run(comm, __func__, {Collective::kAllReduce, send, recv, count, Number(type), Number(op)}, stream);
}
