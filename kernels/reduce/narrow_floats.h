// Defines the 16-bit and 8-bit floats. Widening to float32 is exact, and narrowing rounds to nearest, ties to even.
#ifndef YALI_KERNELS_REDUCE_NARROW_FLOATS_H_
#define YALI_KERNELS_REDUCE_NARROW_FLOATS_H_

#include "kernels/plan/portable.h"

namespace yali {

// The portable conversions have no branches, so that the host's compiler can vectorise them.
// kLargest is the code that anything too large becomes: infinity, or the greatest finite value where the type
// saturates.
template <typename Bits, int kExponentBits, int kMantissaBits, uint32_t kLargest>
struct NarrowFloat {
  Bits bits;

  static constexpr uint32_t kSignBit = 1U << (kExponentBits + kMantissaBits);
  static constexpr uint32_t kNan = kSignBit - 1;
  static constexpr uint32_t kDropped = 23 - kMantissaBits;
  static constexpr uint32_t kRebias = (127U - ((1U << (kExponentBits - 1)) - 1)) << 23U;
  static constexpr uint32_t kLeastNormal = kRebias + (1U << 23U);
  // The top exponent means infinity or NaN, except in e4m3, which has no infinity and one NaN.
  static constexpr uint32_t kFirstSpecial = kExponentBits == 4 ? kNan : kSignBit - (1U << kMantissaBits);
  // These are the bits of the float32 whose unit in the last place equals this type's smallest subnormal.
  static constexpr uint32_t kSubnormalAnchor = kLeastNormal + (kDropped << 23U);

  YALI_PORTABLE float PortableWiden() const {
    if constexpr (kExponentBits == 8) return BitCast<float>(uint32_t{bits} << 16U);
    const uint32_t magnitude = bits & kNan;
    const uint32_t normal = (magnitude << kDropped) + kRebias;
    const float subnormal = BitCast<float>(kSubnormalAnchor + magnitude) - BitCast<float>(kSubnormalAnchor);
    uint32_t wide = magnitude < (1U << kMantissaBits) ? BitCast<uint32_t>(subnormal) : normal;
    wide = magnitude >= kFirstSpecial ? normal | 0x7f800000U : wide;
    return BitCast<float>(wide | (bits & kSignBit) << (31 - kExponentBits - kMantissaBits));
  }

  YALI_PORTABLE static NarrowFloat PortableNarrow(float value) {
    const uint32_t magnitude = BitCast<uint32_t>(value) & 0x7fffffffU;
    const uint32_t to_even = (1U << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1U);
    uint32_t code = (magnitude - kRebias + to_even) >> kDropped;
    if constexpr (kExponentBits != 8) {
      // Adding the anchor rounds a subnormal result in hardware.
      const float anchored = BitCast<float>(magnitude) + BitCast<float>(kSubnormalAnchor);
      code = magnitude < kLeastNormal ? BitCast<uint32_t>(anchored) - kSubnormalAnchor : Least(code, kLargest);
    }
    code = magnitude > 0x7f800000U ? kNan : code;
    return {static_cast<Bits>(code | (BitCast<uint32_t>(value) >> (31 - kExponentBits - kMantissaBits) & kSignBit))};
  }
};

using Float16 = NarrowFloat<uint16_t, 5, 10, 0x7c00>;
using Bfloat16 = NarrowFloat<uint16_t, 8, 7, 0x7f80>;
using Float8e4m3 = NarrowFloat<uint8_t, 4, 3, 0x7e>;
using Float8e5m2 = NarrowFloat<uint8_t, 5, 2, 0x7b>;

template <typename T>
YALI_PORTABLE float WidenFloat(T value) {
  return value.PortableWiden();
}

template <typename T>
YALI_PORTABLE T NarrowFrom(float value) {
  return T::PortableNarrow(value);
}

// Rounds two values to a 16-bit type, and returns the first in the low half of the result.
template <typename T>
YALI_PORTABLE uint32_t NarrowPair(float first, float second) {
  return NarrowFrom<T>(first).bits | uint32_t{NarrowFrom<T>(second).bits} << 16U;
}

// The GPU has an instruction for most of the conversions.
#ifdef __CUDA_ARCH__
template <>
YALI_PORTABLE float WidenFloat(Float16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

template <>
YALI_PORTABLE float WidenFloat(Float8e5m2 value) {
  return WidenFloat(Float16{static_cast<uint16_t>(value.bits << 8U)});
}

template <>
YALI_PORTABLE Float16 NarrowFrom(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return {bits};
}

#if __CUDA_ARCH__ >= 800
template <>
YALI_PORTABLE Bfloat16 NarrowFrom(float value) {
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return {bits};
}

template <>
YALI_PORTABLE uint32_t NarrowPair<Float16>(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}

template <>
YALI_PORTABLE uint32_t NarrowPair<Bfloat16>(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}
#endif

#if __CUDA_ARCH__ >= 890
template <>
YALI_PORTABLE float WidenFloat(Float8e4m3 value) {
  uint32_t pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(uint16_t{value.bits}));
  return WidenFloat(Float16{static_cast<uint16_t>(pair)});
}

template <>
YALI_PORTABLE Float8e4m3 NarrowFrom(float value) {
  uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return {static_cast<uint8_t>(pair)};
}

template <>
YALI_PORTABLE Float8e5m2 NarrowFrom(float value) {
  uint16_t pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return {static_cast<uint8_t>(pair)};
}
#endif
#endif  // __CUDA_ARCH__

}  // namespace yali

#endif  // YALI_KERNELS_REDUCE_NARROW_FLOATS_H_
