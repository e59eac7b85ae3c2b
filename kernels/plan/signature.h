// Defines the signature of a call: the arguments on which all ranks must agree for their calls to match.
#ifndef YALI_KERNELS_PLAN_SIGNATURE_H_
#define YALI_KERNELS_PLAN_SIGNATURE_H_

#include "kernels/plan/portable.h"

namespace yali {

enum class Collective : uint8_t {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kAllGather,
  kBroadcast,
  kAllToAll,
  kGather,
  kScatter,
  kBarrier,
  kAllToAllV,  // This only checks that all ranks are in the call. P2p transfers carry the blocks.
  kAllReduceRmsNorm,
  kAllToAllDeviceCounts,
  // The last two involve only a pair of ranks.
  kTransfer,
  kBlockTransfer,  // One block of a kAllToAllV.
};

// The values equal those of yaliDataType_t.
enum class DataType : uint8_t {
  kInt8,
  kUint8,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBfloat16,
  kFloat8e4m3,
  kFloat8e5m2,
};
constexpr int kDataTypes = 12;

// Up to kAvg, the values equal those of yaliRedOp_t. kCopy is for collectives that only move bytes.
enum class RedOp : uint8_t { kSum, kProd, kMax, kMin, kAvg, kPreMulSum, kCopy, kBitAnd, kBitOr, kBitXor, kTreeSum };
constexpr int kBuiltInOps = 5;

constexpr bool IsBitwise(RedOp op) { return op >= RedOp::kBitAnd && op <= RedOp::kBitXor; }

constexpr uint64_t ElementBytes(DataType type) {
  constexpr uint8_t kBytes[kDataTypes] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return kBytes[static_cast<int>(type)];
}

// A signature is packed into two words, so that stream memory operations can write it without a kernel. `shape` holds
// the collective, the type, the op and the root. A call on rows also has their width in the top bits of `count`. A
// fused norm has its epsilon in place of the root, and a bit that says whether it also writes FP8.
struct Signature {
  uint64_t shape;
  uint64_t count;

  // A p2p transfer stores sender + receiver * kPairBase in place of the root.
  static constexpr int kPairBase = 1 << 16;
  static constexpr unsigned kWidthShift = 41;
  static constexpr uint64_t kMaxWidth = ~uint64_t{0} >> kWidthShift;
  static constexpr uint64_t kQuantizes = uint64_t{1} << 31U;

  static constexpr Signature Of(Collective collective, uint64_t count, DataType type, RedOp op, int root = 0) {
    return {static_cast<uint64_t>(collective) | static_cast<uint64_t>(type) << 8U | static_cast<uint64_t>(op) << 16U |
                static_cast<uint64_t>(root) << 32U,
            count};
  }

  static constexpr Signature Between(int sender, int receiver, Collective kind, uint64_t count, DataType type) {
    return Of(kind, count, type, RedOp::kCopy, sender + receiver * kPairBase);
  }

  static constexpr Signature OfRows(Collective collective, uint64_t rows, uint64_t width, DataType type, RedOp op) {
    return Of(collective, rows * width | width << kWidthShift, type, op);
  }

  constexpr Collective collective() const { return static_cast<Collective>(shape & 0xffU); }
  constexpr DataType type() const { return static_cast<DataType>(shape >> 8U & 0xffU); }
  constexpr RedOp op() const { return static_cast<RedOp>(shape >> 16U & 0xffU); }
  constexpr int root() const { return static_cast<int>(shape >> 32U); }
  constexpr uint64_t elements() const { return count & ((uint64_t{1} << kWidthShift) - 1); }
  constexpr uint64_t bytes() const { return elements() * ElementBytes(type()); }

  // The width is the number of elements in a row. It is 0 for a call that is not on rows, and the rest then do not
  // apply.
  constexpr uint64_t width() const { return count >> kWidthShift; }
  constexpr uint64_t rows() const { return elements() / width(); }
  constexpr uint64_t row_bytes() const { return width() * ElementBytes(type()); }

  constexpr bool pairwise() const { return collective() >= Collective::kTransfer; }
  constexpr int sender() const { return root() % kPairBase; }
  constexpr int receiver() const { return root() / kPairBase; }
  constexpr int PeerOf(int rank) const { return sender() == rank ? receiver() : sender(); }

  YALI_PORTABLE bool operator==(const Signature& other) const { return shape == other.shape && count == other.count; }
};

// The kernels for float sums keep a word from each rank in registers.
constexpr int kMaxFloatSumRanks = 8;

// A float sum is an all-reduce or a reduce-scatter of float32, float16 or bfloat16, by a sum, an average or a tree sum,
// on 2 to 8 ranks. On a GPU it has kernels of its own.
constexpr bool IsFloatSum(Signature signature, int ranks) {
  const DataType type = signature.type();
  const RedOp op = signature.op();
  const Collective kind = signature.collective();
  return (kind == Collective::kAllReduce || kind == Collective::kReduceScatter ||
          kind == Collective::kAllReduceRmsNorm) &&
         (type == DataType::kFloat32 || type == DataType::kFloat16 || type == DataType::kBfloat16) &&
         (op == RedOp::kSum || op == RedOp::kAvg || op == RedOp::kTreeSum) && ranks >= 2 && ranks <= kMaxFloatSumRanks;
}

}  // namespace yali

#endif  // YALI_KERNELS_PLAN_SIGNATURE_H_
