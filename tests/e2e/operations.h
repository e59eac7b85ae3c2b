// Generates random calls. Each comes with its input buffers filled, and with a check against a reference that is
// computed on the host, independently of the library's plans.
#ifndef YALI_TESTS_E2E_OPERATIONS_H_
#define YALI_TESTS_E2E_OPERATIONS_H_

#include "tests/support/workbench.h"

namespace yali {

// The rank and communicator of an operation, and the byte range of the workbench that it may use. The rank, the
// communicator and the workbench must outlive the operation.
struct OperationContext {
  Rank& rank;
  yaliComm_t comm;
  const Workbench& bench;
  size_t offset;
  size_t bytes;
};

struct Operation {
  std::function<void()> call;
  std::function<void()> check;  // Run this after the call has finished.
};

// All ranks of the communicator must pass the same seed. The call may be made inside a group or outside one.
Operation RandomOperation(const OperationContext& context, uint64_t seed);

// One of the collectives up to kBarrier. Its larger buffer must fit in the context's bytes.
Operation CollectiveOperation(const OperationContext& context, Collective collective, const Trial& trial, int root);
// A yaliAllReduceRmsNorm of `t.count` rows, which must fit in a third of the context's bytes.
Operation NormOperation(const OperationContext& context, const Trial& t, size_t width, bool quantizes);
// A yaliAllToAllDeviceCounts with a capacity of `t.count` rows, in which rank r sends `counts[r][p]` rows to rank p.
// The call's arguments do not depend on the counts.
Operation CountsOperation(const OperationContext& context, const Trial& t, size_t width,
                          const std::vector<std::vector<int64_t>>& counts);
// Returns random counts for `ranks` ranks, none of which sends or receives more than `capacity`.
std::vector<std::vector<int64_t>> RandomCounts(int ranks, size_t capacity, uint64_t seed);

// Calls the API function for `collective`, with the count, type and op of `t`.
yaliResult_t Enqueue(Collective collective, const void* send, void* recv, const Trial& t, int root, yaliComm_t comm,
                     yaliStream_t stream);

}  // namespace yali

#endif  // YALI_TESTS_E2E_OPERATIONS_H_
