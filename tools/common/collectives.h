// All that the tools know of each collective. Measuring and checking another takes one more of these.
#ifndef YALI_TOOLS_COMMON_COLLECTIVES_H_
#define YALI_TOOLS_COMMON_COLLECTIVES_H_

#include <yali/yali.h>

#include <cstddef>
#include <optional>
#include <vector>

namespace yali::tools {

// A stretch of a result, and where its elements come from.
struct Piece {
  std::optional<int> source;  // A rank's input. Empty: the reduction of all inputs.
  size_t first = 0;           // In the source.
  size_t count = 0;
};

// One rank's part in a call, in elements.
struct Shape {
  size_t count = 0;  // The call's argument.
  size_t send_count = 0;
  // Where the two buffers start within one, when the call is in place.
  size_t send_offset = 0;
  size_t recv_offset = 0;
  std::vector<Piece> result;
};

struct Call {
  const void* send;
  void* recv;
  size_t count;
  yaliDataType_t type;
  yaliRedOp_t op;
  yaliComm_t comm;
  yaliStream_t stream;
};

struct Collective {
  const char* name;
  // `elements` is the length of the larger buffer, which is what nccl-tests calls the size.
  Shape (*shape)(size_t elements, int rank, int ranks);
  yaliResult_t (*enqueue)(const Call& call);
  // Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
  double (*bus_factor)(double ranks);
  // The fewest bytes that all ranks together must read and write, over the size.
  double (*traffic_factor)(double ranks);
};

inline constexpr Collective kAllReduce = {
    .name = "all_reduce",
    .shape =
        [](size_t elements, int /*rank*/, int /*ranks*/) {
          return Shape{.count = elements, .send_count = elements, .result = {{std::nullopt, 0, elements}}};
        },
    .enqueue = [](const Call& c) { return yaliAllReduce(c.send, c.recv, c.count, c.type, c.op, c.comm, c.stream); },
    .bus_factor = [](double ranks) { return 2 * (ranks - 1) / ranks; },
    .traffic_factor = [](double ranks) { return 2 * ranks; },
};

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_COLLECTIVES_H_
