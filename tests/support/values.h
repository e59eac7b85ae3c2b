// Seeded inputs for every type, awkward values among them, and what reducing them must give.
#ifndef YALI_TESTS_SUPPORT_VALUES_H_
#define YALI_TESTS_SUPPORT_VALUES_H_

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tools/common/reference.h"

namespace yali {

// Values repeat with a prime period, so that a long buffer is quick to make and a misplaced chunk still shows.
class Values {
 public:
  // `hosts` has each rank's, where there are several.
  Values(yaliDataType_t type, yaliRedOp_t op, uint64_t seed, std::vector<int> hosts = {})
      : type_(tools::kElementTypes[type]), op_(op), seed_(seed), hosts_(std::move(hosts)) {}

  size_t element_bytes() const { return type_.bytes; }

  std::string Input(int rank, size_t count) const;
  std::string Reduced(int ranks, size_t count) const;

  // Bit for bit, except that any NaN stands for any other.
  testing::AssertionResult Same(std::string_view got, std::string_view expected) const;

 private:
  uint64_t Element(int rank, size_t index) const;
  template <typename Function>
  std::string Repeat(size_t count, const Function& element) const;

  const tools::ElementType& type_;
  yaliRedOp_t op_;
  uint64_t seed_;
  std::vector<int> hosts_;
};

}  // namespace yali

#endif  // YALI_TESTS_SUPPORT_VALUES_H_
