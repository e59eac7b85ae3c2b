// The fused all-reduce and norm for a few rows. It is the one-shot exchange, with the norm in place of WriteResult.
//
// One row is too much for one thread block to exchange quickly, so its spans are spread over the whole grid. The warps
// then share their sums of squares as LL packets in this rank's own memory.
//
//   each warp                                       the other warps of this rank
//   for each of its spans:
//     sums the ranks' words, adds the residual
//     sum of squares ------------------------------>
//   for each of its spans:
//                    <------------------------------  the sums of squares of that row
//     writes the normed words
//
// A warp publishes all its sums before it waits for any, so the grid may have any size.
#include "kernels/cuda/algorithms/rms_norm.h"
#include "kernels/cuda/algorithms/spin.h"
#include "kernels/cuda/primitives/one_shot_launch.cuh"
#include "kernels/cuda/primitives/rms_norm.cuh"

namespace yali {
namespace {

// Each instance of this kernel has only one type, so it gains from longer spans than the plain kernel does.
using NormShapes = OneShotShapes<8>;

// Holds one packet for each span of kSpanBytes, with its sum of squares.
template <uint32_t kSpanBytes>
struct SquarePackets {
  __device__ LLPacket* Of(uint32_t at) const {
    return view.ll_buffers.Plus(view.ll.SquaresOffset(view.gpu.size)).At<LLPacket>(view.gpu.rank) + at / kSpanBytes;
  }

  __device__ void Publish(uint32_t at, float squares) const {
    if (IsFirstInWarp()) StoreLLPacket(Of(at), {BitCast<uint32_t>(squares), EpochFlag(epoch)});
  }

  // Waits for the spans of the row at byte `row`, and sums them. The warps that it waits for either publish, or fail
  // this rank's kernels. Then it returns false.
  __device__ bool Collect(uint32_t row, uint32_t row_bytes, float& total) const {
    constexpr uint32_t kRunBytes = kWarp * kSpanBytes;
    constexpr int kRuns = kMaxFusedRowBytes / kRunBytes;
    const uint32_t column = threadIdx.x % kWarp * kSpanBytes;
    const LLPacket* const first = Of(row + column);
    const uint64_t flag = EpochFlag(epoch);
    float squares[kRuns];
    const auto arrived = [&] {
      WordPair stored[kRuns];
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
        stored[i] = column + i * kRunBytes < row_bytes ? LoadPair(first + i * kWarp) : WordPair{0, flag};
      }
      bool all = true;
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
        const LLPacket packet = DecodeLLPacket(stored[i]);
        squares[i] = BitCast<float>(static_cast<uint32_t>(packet.data));
        all &= packet.flag == flag;
      }
      return __all_sync(kWholeWarp, all) != 0;
    };
    const auto not_failed = [&](uint64_t /*start*/) { return !AnyThread(LoadRelaxed(&view.state->failed) != 0); };
    if (!PollUntil(arrived, not_failed)) return false;
    total = UnrolledTreeSum<kRuns>([&](int i) { return TreeSumOverWarp(squares[i]); });
    return true;
  }

  const SpinView& view;
  uint64_t epoch;
};

// The rows must consist of whole spans.
template <typename T, typename Shape>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    RmsNormOneShotKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call,
                         const __grid_constant__ OneShotArgs args) {
  using Transfer = LLTransfer<Shape>;
  using Words = RmsNormWords<T, uint64_t>;
  constexpr int kSegments = Transfer::kSegments;
  const RmsNorm& norm = call.norm;
  const uint32_t row_bytes = norm.width * sizeof(T);
  const uint32_t first = Transfer::First();
  const auto load_span = [](const char* span, uint64_t(&words)[kSegments]) {
#pragma unroll
    for (int i = 0; i < kSegments; ++i) words[i] = LoadWord(span + i * kOneShotSegmentBytes);
  };
  // The residuals of a span are loaded while the warp waits for its packets. Most warps have only one span, whose new
  // residuals then stay in these registers.
  uint64_t residuals[kSegments] = {};
  const auto load_residuals_after = [&](uint32_t at) {
    const uint32_t next = at + Transfer::Stride() < args.bytes ? at + Transfer::Stride() : first;
    if (next != at) load_span(norm.residual + next, residuals);
  };
  AwaitPreviousKernel();
  if (threadIdx.x >= kWarp && first < args.bytes) load_span(norm.residual + first, residuals);
  SquarePackets<Transfer::kSpanBytes> packets{view, 0};
  const auto add_residual = [&](Transfer& transfer, uint32_t at, const uint64_t* /*scalars*/) {
    float squares[kSegments];
#pragma unroll
    for (int i = 0; i < kSegments; ++i) {
      uint64_t sums = 0;
      VisitNormOp<T>(call.op, [&]<typename R>(R) { sums = transfer.template Reduce<R>(i, {}); });
      squares[i] = Words::AddResidual(sums, residuals[i]);
    }
    packets.epoch = transfer.epoch();
    packets.Publish(at, UnrolledTreeSum<kSegments>([&](int i) { return squares[i]; }));
#pragma unroll
    for (int i = 0; i < kSegments; ++i) reinterpret_cast<uint64_t*>(norm.residual + at)[i * kWarp] = residuals[i];
    load_residuals_after(at);
  };
  if (!ExchangeOneShot<Shape>(view, call, args, add_residual)) return;
#pragma unroll 1
  for (uint32_t at = first; at < args.bytes; at += Transfer::Stride()) {
    const uint32_t column = at % row_bytes;
    uint64_t weights[kSegments];
    load_span(norm.weight + column, weights);
    const float inverse_scale = InverseScale(norm);
    float squares = 0;
    if (!packets.Collect(at - column, row_bytes, squares)) return;
    const float factor = NormFactor(norm, squares);
#pragma unroll
    for (int i = 0; i < kSegments; ++i) {
      Words::WriteNormed(norm, at + i * kOneShotSegmentBytes, residuals[i], weights[i], factor, inverse_scale);
    }
    load_residuals_after(at);
  }
}

template <typename T>
cudaError_t LoadNormExchanges(SpinView& view) {
  return NormShapes::Load(view, []<typename Shape>(Shape) { return RmsNormOneShotKernel<T, Shape>; });
}

}  // namespace

cudaError_t LoadRmsNormOneShotKernel(SpinView& view) {
  for (const auto load : {LoadNormExchanges<float>, LoadNormExchanges<Float16>, LoadNormExchanges<Bfloat16>}) {
    if (const cudaError_t error = load(view); error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

cudaError_t LaunchRmsNormOneShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  if (!IsAligned(call.norm)) {
    const cudaError_t error = LaunchOneShot(view, call, stream);
    return error != cudaSuccess ? error : LaunchRmsNorm(call.norm, stream);
  }
  const OneShotArgs args = OneShotArgsOf(view, call);
  return NormShapes::Choose(view, call, call.norm.row_bytes(), [&]<typename Shape>(Shape) {
    const auto kernel = ForNormType(call.type, []<typename T>(T) { return RmsNormOneShotKernel<T, Shape>; });
    return LaunchKernel(kernel, OneShotGrid(view, args.lanes, args.bytes, Shape::kSpanBytes, stream), view, call, args);
  });
}

}  // namespace yali
