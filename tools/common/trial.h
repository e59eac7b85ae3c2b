// A collective call on real buffers, with the means to tell whether its result is right.
#ifndef YALI_TOOLS_COMMON_TRIAL_H_
#define YALI_TOOLS_COMMON_TRIAL_H_

#include <vector>

#include "tools/common/collectives.h"
#include "tools/common/communicator.h"
#include "tools/common/pattern.h"

namespace yali::tools {

// The buffers and the data that trials of one type and op share, whatever their size.
struct Workload {
  // Every rank makes it together. `most_bytes` is the largest size that will be tried.
  Workload(const Communicator& communicator, BufferKind kind, const ElementType& element_type, yaliRedOp_t reduction,
           size_t most_bytes);

  const Communicator& comm;
  ElementType type;
  yaliRedOp_t op;
  Memory send;
  Memory recv;  // In-place calls use this one alone.
  Pattern input;
  Pattern reduced;
};

class Trial {
 public:
  // `workload` and `collective` must outlive the trial. Its size is the largest that fits in `most_bytes`.
  Trial(const Workload& workload, const Collective& collective, size_t most_bytes, bool in_place, int root = 0);

  size_t bytes() const { return bytes_; }
  size_t count() const { return call_.count; }

  // Poisons the output, then writes the input.
  void Prepare() const;
  // Makes the call and nothing else, so that it can be timed or captured.
  void Enqueue() const { workload_.comm.Check(collective_.enqueue(call_)); }
  // Waits for the call, and counts the elements of this rank's result whose bits are not the promised ones.
  uint64_t CountWrong() const;

 private:
  struct Expected {
    std::byte* start;
    size_t count;
    Pattern pattern;
  };

  const Workload& workload_;
  const Collective& collective_;
  size_t bytes_;
  std::byte* send_;
  size_t send_count_;
  Call call_;
  std::vector<Expected> expected_;
};

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_TRIAL_H_
