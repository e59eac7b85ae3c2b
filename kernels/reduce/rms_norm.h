// Defines the arithmetic of the residual add and the RMSNorm once, so that the host and every kernel give the same
// bits.
//
//   residual = round(sum + residual)
//   factor   = 1 / sqrt(squares / width + epsilon), where `squares` is the tree sum of the row's residual^2
//   normed   = round((residual * factor) * weight)
//   FP8      = round(normed * (1 / scale))
//
// Each step is one operation in float32. The tree (tree_sum.h) lets a kernel divide a row among its threads as it
// likes.
#ifndef YALI_KERNELS_REDUCE_RMS_NORM_H_
#define YALI_KERNELS_REDUCE_RMS_NORM_H_

#include <cmath>

#include "kernels/reduce/arithmetic.h"

namespace yali {

// Enough levels for a tree whose terms each stand for 32 or more elements of a row.
constexpr int kRowLevels = 19;

template <typename T>
struct RmsNormMath {
  using Sum = Reduction<T, RedOp::kSum>;

  YALI_PORTABLE static float Widen(T value) { return Sum::Term(value, 0); }
  YALI_PORTABLE static T Round(float value) { return Sum::Finish(value, 1); }

  // The kernels round these two results themselves, a whole word at a time.
  YALI_PORTABLE static float UnroundedResidual(T sum, T residual) { return Widen(sum) + Widen(residual); }
  YALI_PORTABLE static float UnroundedNorm(T residual, float factor, T weight) {
    return Widen(residual) * factor * Widen(weight);
  }

  YALI_PORTABLE static T AddResidual(T sum, T residual) { return Round(UnroundedResidual(sum, residual)); }
  YALI_PORTABLE static float Square(T residual) { return Widen(residual) * Widen(residual); }
  YALI_PORTABLE static T Normalize(T residual, float factor, T weight) {
    return Round(UnroundedNorm(residual, factor, weight));
  }
  YALI_PORTABLE static Float8e4m3 Quantize(T normed, float inverse_scale) {
    return NarrowFrom<Float8e4m3>(Widen(normed) * inverse_scale);
  }
};

YALI_PORTABLE float NormFactor(const RmsNorm& norm, float squares) {
  return 1.0F / sqrtf(squares / static_cast<float>(norm.width) + norm.epsilon);
}

YALI_PORTABLE float InverseScale(const RmsNorm& norm) { return norm.quantized == nullptr ? 1.0F : 1.0F / *norm.scale; }

// Calls `visit` with a value of the element type.
template <typename Visitor>
YALI_PORTABLE void VisitNormType(DataType type, const Visitor& visit) {
  if (type == DataType::kBfloat16) return visit(Bfloat16{});
  if (type == DataType::kFloat16) return visit(Float16{});
  visit(float{});
}

// Calls `visit` with the Reduction of an all-reduce with a norm. Unlike VisitOp, it compiles only the two sums.
template <typename T, typename Visitor>
YALI_PORTABLE void VisitNormOp(RedOp op, const Visitor& visit) {
  op == RedOp::kTreeSum ? visit(Reduction<T, RedOp::kTreeSum>{}) : visit(Reduction<T, RedOp::kSum>{});
}

}  // namespace yali

#endif  // YALI_KERNELS_REDUCE_RMS_NORM_H_
