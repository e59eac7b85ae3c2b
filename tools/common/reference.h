// Inputs, and the result that Yali promises for them. It shares no arithmetic with the library that it checks.
// An element is its bits, in the low end of a uint64_t.
#ifndef YALI_TOOLS_COMMON_REFERENCE_H_
#define YALI_TOOLS_COMMON_REFERENCE_H_

#include <cstdint>
#include <span>

#include "tools/common/elements.h"

namespace yali::tools {

// Element `index` of a rank's input: random, never zero, and the same in every process.
// Floats have a magnitude from 1/4 to 4, so no reduction of them gives a NaN, whose bits would be unspecified.
uint64_t RandomElement(const ElementType& type, yaliRedOp_t op, int rank, size_t index);

bool IsNan(const ElementType& type, uint64_t bits);

// Reduces one element of each rank, in rank order. If `hosts` has each rank's host, numbered in the order of their
// lowest ranks, that is done for each host, and then over the hosts' results.
uint64_t ReduceInRankOrder(const ElementType& type, yaliRedOp_t op, std::span<const uint64_t> elements,
                           std::span<const int> hosts = {});

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_REFERENCE_H_
