// Defines the arithmetic of every type and op once, so that the host and the GPU give the same bits.
#ifndef YALI_KERNELS_REDUCE_ARITHMETIC_H_
#define YALI_KERNELS_REDUCE_ARITHMETIC_H_

#include <type_traits>

#include "kernels/plan/collective_op.h"
#include "kernels/reduce/narrow_floats.h"
#include "kernels/reduce/tree_sum.h"

namespace yali {

// To reduce one element, apply Term to each source, Fold the terms in rank order, and apply Finish to the total. Floats
// narrower than 32 bits accumulate in float32. A tree sum adds the terms in the order of tree_sum.h instead.
// This code must be compiled without fused multiply-add, and run without flush-to-zero.
template <typename Element, RedOp kOp>
struct Reduction {
  using T = Element;
  using Total = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  static constexpr bool kTree = kOp == RedOp::kTreeSum;

  YALI_PORTABLE static Total Scalar(const ReduceSpec& spec, int source) {
    if constexpr (kOp == RedOp::kPreMulSum) {
      T scalar;
      memcpy(&scalar, &spec.scalars[source], sizeof scalar);
      return Widen(scalar);
    }
    return Total{};
  }

  YALI_PORTABLE static Total Term(T value, [[maybe_unused]] Total scalar) {
    if constexpr (kOp == RedOp::kPreMulSum) return Multiply(Widen(value), scalar);
    return Widen(value);
  }

  YALI_PORTABLE static Total Fold(Total total, Total term) {
    if constexpr (kOp == RedOp::kProd) return Multiply(total, term);
    if constexpr (kOp == RedOp::kMax || kOp == RedOp::kMin) return Extreme(total, term);
    if constexpr (kOp == RedOp::kBitAnd) return total & term;
    if constexpr (kOp == RedOp::kBitOr) return total | term;
    if constexpr (kOp == RedOp::kBitXor) return total ^ term;
    return Add(total, term);
  }

  // Returns the result before it is rounded to T.
  YALI_PORTABLE static Total Unrounded(Total total, [[maybe_unused]] int sources) {
    // The division uses the promoted type, since an 8-bit type may not hold the number of ranks.
    if constexpr (kOp == RedOp::kAvg) return static_cast<Total>(total / static_cast<decltype(+total)>(sources));
    return total;
  }

  YALI_PORTABLE static T Finish(Total total, int sources) {
    if constexpr (std::is_arithmetic_v<T>) {
      return Unrounded(total, sources);
    } else {
      return NarrowFrom<T>(Unrounded(total, sources));
    }
  }

 private:
  // Word is unsigned and too wide to be promoted to int, so integer overflow wraps instead of being undefined.
  using Word = std::conditional_t<sizeof(Total) == 8, uint64_t, uint32_t>;
  using Arithmetic = std::conditional_t<std::is_integral_v<Total>, Word, Total>;

  YALI_PORTABLE static Total Widen(T value) {
    if constexpr (std::is_arithmetic_v<T>) {
      return value;
    } else {
      return WidenFloat(value);
    }
  }

  YALI_PORTABLE static Total Add(Total a, Total b) {
    return static_cast<Total>(static_cast<Arithmetic>(a) + static_cast<Arithmetic>(b));
  }

  YALI_PORTABLE static Total Multiply(Total a, Total b) {
    return static_cast<Total>(static_cast<Arithmetic>(a) * static_cast<Arithmetic>(b));
  }

  YALI_PORTABLE static Total Extreme(Total a, Total b) {
    constexpr bool kMax = kOp == RedOp::kMax;
    const Total picked = (kMax ? b > a : b < a) ? b : a;  // This picks `a` if either is NaN.
    if constexpr (std::is_integral_v<Total>) {
      return picked;
    } else {
      // Equal values differ at most in the sign of zero.
      const Word tied = kMax ? BitCast<Word>(a) & BitCast<Word>(b) : BitCast<Word>(a) | BitCast<Word>(b);
      const Total ordered = a == b ? BitCast<Total>(tied) : picked;
      return b != b ? b : ordered;  // NOLINT(misc-redundant-expression): true of NaN alone
    }
  }
};

// Signed integers wrap as unsigned ones do, so the two share their code wherever the sign does not matter.
template <typename T, RedOp kOp>
struct SignlessFor {
  using Type = Reduction<T, kOp>;
};

template <typename T, RedOp kOp>
requires std::is_integral_v<T>
struct SignlessFor<T, kOp> {
  using Type = Reduction<std::make_unsigned_t<T>, kOp>;
};

template <typename T, typename Visitor>
YALI_PORTABLE void VisitOp(RedOp op, const Visitor& visit) {
  switch (op) {
    case RedOp::kSum:
      return visit(typename SignlessFor<T, RedOp::kSum>::Type{});
    case RedOp::kProd:
      return visit(typename SignlessFor<T, RedOp::kProd>::Type{});
    case RedOp::kMax:
      return visit(Reduction<T, RedOp::kMax>{});
    case RedOp::kMin:
      return visit(Reduction<T, RedOp::kMin>{});
    case RedOp::kAvg:
      return visit(Reduction<T, RedOp::kAvg>{});
    case RedOp::kPreMulSum:
      return visit(typename SignlessFor<T, RedOp::kPreMulSum>::Type{});
    case RedOp::kTreeSum:  // The order does not matter to integers.
      return visit(typename SignlessFor < T, std::is_integral_v<T> ? RedOp::kSum : RedOp::kTreeSum > ::Type{});
    default:
      return;
  }
}

// Calls `visit` with the Reduction that `spec` names. The protocols above this switch are not templates on the type or
// the op, which keeps the code small. A bitwise op treats every type as bytes.
template <typename Visitor>
YALI_PORTABLE void VisitReduction(const ReduceSpec& spec, const Visitor& visit) {
  if (IsBitwise(spec.op)) {
    if (spec.op == RedOp::kBitAnd) return visit(Reduction<uint8_t, RedOp::kBitAnd>{});
    if (spec.op == RedOp::kBitOr) return visit(Reduction<uint8_t, RedOp::kBitOr>{});
    return visit(Reduction<uint8_t, RedOp::kBitXor>{});
  }
  switch (spec.type) {
    case DataType::kInt8:
      return VisitOp<int8_t>(spec.op, visit);
    case DataType::kUint8:
      return VisitOp<uint8_t>(spec.op, visit);
    case DataType::kInt32:
      return VisitOp<int32_t>(spec.op, visit);
    case DataType::kUint32:
      return VisitOp<uint32_t>(spec.op, visit);
    case DataType::kInt64:
      return VisitOp<int64_t>(spec.op, visit);
    case DataType::kUint64:
      return VisitOp<uint64_t>(spec.op, visit);
    case DataType::kFloat16:
      return VisitOp<Float16>(spec.op, visit);
    case DataType::kFloat32:
      return VisitOp<float>(spec.op, visit);
    case DataType::kFloat64:
      return VisitOp<double>(spec.op, visit);
    case DataType::kBfloat16:
      return VisitOp<Bfloat16>(spec.op, visit);
    case DataType::kFloat8e4m3:
      return VisitOp<Float8e4m3>(spec.op, visit);
    case DataType::kFloat8e5m2:
      return VisitOp<Float8e5m2>(spec.op, visit);
  }
}

// Does what VisitReduction does, for only the types and ops that IsFloatSum accepts.
template <typename Visitor>
YALI_PORTABLE void VisitFloatSum(DataType type, RedOp op, const Visitor& visit) {
  const auto visit_op = [&]<typename T>(T) {
    if (op == RedOp::kSum) return visit(Reduction<T, RedOp::kSum>{});
    op == RedOp::kAvg ? visit(Reduction<T, RedOp::kAvg>{}) : visit(Reduction<T, RedOp::kTreeSum>{});
  };
  if (type == DataType::kBfloat16) return visit_op(Bfloat16{});
  type == DataType::kFloat32 ? visit_op(float{}) : visit_op(Float16{});
}

// Returns the total of `term(0)` to `term(count - 1)`, in R's order.
template <typename R, typename Function>
YALI_PORTABLE typename R::Total FoldTerms(int count, const Function& term) {
  std::conditional_t<R::kTree, TreeSum<typename R::Total, kRankLevels>, typename R::Total> total;
  if constexpr (!R::kTree) total = term(0);
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (int source = R::kTree ? 0 : 1; source < count; ++source) {
    if constexpr (R::kTree) {
      total.Add(term(source));
    } else {
      total = R::Fold(total, term(source));
    }
  }
  if constexpr (R::kTree) {
    return total.Total();
  } else {
    return total;
  }
}

// Reduces the single element at byte `offset`. It serves for tails and for unaligned buffers.
template <typename R>
YALI_PORTABLE void ReduceElement(const BufferRefs& from, const BufferRefs& to, uint64_t offset,
                                 const ReduceSpec& spec) {
  using T = typename R::T;
  const auto term = [&](int source) {
    return R::Term(*reinterpret_cast<const T*>(from[source] + offset), R::Scalar(spec, source));
  };
  const T result = R::Finish(FoldTerms<R>(from.count(), term), from.count());
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (int target = 0; target < to.count(); ++target) *reinterpret_cast<T*>(to[target] + offset) = result;
}

}  // namespace yali

#endif  // YALI_KERNELS_REDUCE_ARITHMETIC_H_
