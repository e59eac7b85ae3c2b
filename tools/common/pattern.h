// Buffer contents that repeat, so that a buffer of any size is filled and checked at the speed of a copy.
#ifndef YALI_TOOLS_COMMON_PATTERN_H_
#define YALI_TOOLS_COMMON_PATTERN_H_

#include <cstdint>
#include <vector>

#include "tools/common/device.h"
#include "tools/common/elements.h"

namespace yali::tools {

class Pattern {
 public:
  // A prime, so that a slice or a chunk that lands in the wrong place does not look right there.
  static constexpr size_t kPeriod = 65521;

  // A rank's input, and the reduction of all ranks' inputs, for buffers of up to `most_elements`.
  // The input starts at its element `first`. `hosts` has the host of each rank.
  static Pattern Input(const ElementType& type, yaliRedOp_t op, int rank, size_t most_elements, size_t first = 0);
  static Pattern Reduced(const ElementType& type, yaliRedOp_t op, const std::vector<int>& hosts, size_t most_elements);

  // The same from element `first` on.
  Pattern From(size_t first) const;
  // Differs in every bit: the poison for a buffer that should come to hold this pattern.
  Pattern Inverted() const;

  // Both have ended when they return.
  void Fill(Device& device, std::byte* buffer, size_t count) const;
  uint64_t CountWrong(Device& device, const std::byte* buffer, size_t count) const;

 private:
  Pattern(const ElementType& type, size_t most_elements, const std::function<uint64_t(size_t index)>& element);

  size_t element_bytes_;
  std::vector<std::byte> period_;
};

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_PATTERN_H_
