// The fused all-reduce and norm for many rows. A chunk is a run of whole rows. Each rank sums one slice of it into its
// own staging buffer, and then normalises the whole chunk straight from all ranks' slices, so nothing is unstaged.
//
//   this rank's lane                                 the same lane of each peer
//   stages chunk 0
//   header --------------------------------------->
//          <---------------------------------------  header
//   for each step s:
//     stages chunk s + 1
//     sums its slice of chunk s
//     gating = s + 1 ----------------------------->
//          <---------------------------------------  gating >= s + 1
//     normalises chunk s
//   gating = steps + 1 --------------------------->  (the staging buffers are free for the next call)
//          <---------------------------------------  gating >= steps + 1
//
// A call in the pull buffers needs no last flag, since calls alternate between them.
//
// All warps move data, and the first also exchanges the flags. Peers read only this rank's scratch, even if they could
// reach its buffer. All addresses then follow from the kernel's arguments, which leaves the registers to the data. And
// a rank that gives up cannot spoil what its peers still read, so the check of Lane::CombineChunk is not needed.
#include "kernels/cuda/algorithms/rms_norm.h"
#include "kernels/cuda/primitives/accumulator.cuh"
#include "kernels/cuda/primitives/launch.cuh"
#include "kernels/cuda/primitives/peer_sync.cuh"
#include "kernels/cuda/primitives/rms_norm.cuh"

namespace yali {
namespace {

// The bytes that a thread block moves with one instruction, and the number of those that it keeps in flight.
constexpr uint32_t kPassBytes = kBlockThreads * sizeof(uint4);
constexpr int kPassesInFlight = 8;

// All threads of the thread block make each call together.
template <typename T>
class NormLane {
 public:
  // `epoch` lies in shared memory. Unless the rank's pointers are `aligned`, the lane leaves the sums in `x`.
  __device__ NormLane(const SpinView& view, const CollectiveOp& call, const uint64_t& epoch, uint32_t lane,
                      bool aligned)
      : view_(view), call_(call), epoch_(epoch), lane_(lane), aligned_(aligned) {}

  // Iteration i stages chunk i, and finishes chunk i - 1.
  __device__ __forceinline__ bool Run() const {
    const Schedule& schedule = call_.schedule;
#pragma unroll 1
    for (uint32_t step = 0; step == 0 || HasStep(step - 1); ++step) {
      if (HasStep(step)) Stage(RowsAt(step));
      if (step == 0) {
        if (!InFirstWarp([&] { return ExchangeHeaders(); })) return false;
        if (lane_ + gridDim.x >= schedule.lanes) AllowNextKernel();
        continue;
      }
      Sum(RowsAt(step - 1));
      if (!InFirstWarp([&] { return ExchangeGating(step, true); })) return false;
      Normalize(RowsAt(step - 1));
    }
    return schedule.InPullBuffers() || InFirstWarp([&] { return ExchangeGating(schedule.Steps(lane_) + 1, false); });
  }

 private:
  // The rows of one step. Rank r sums slice r of them, which may be short or empty.
  struct Rows {
    uint64_t begin;
    Strided staged;
    uint32_t bytes;
    uint32_t slice_bytes;
  };

  __device__ bool HasStep(uint32_t step) const { return step * call_.schedule.lanes + lane_ < call_.schedule.chunks; }

  __device__ __forceinline__ Rows RowsAt(uint32_t step) const {
    const Chunk chunk = call_.schedule.At(call_.plan, lane_, step);
    const auto bytes = static_cast<uint32_t>(Overlap(call_.plan.total_bytes, chunk.begin, chunk.chunk_bytes));
    const uint32_t unit = view_.gpu.size * kSegmentBytes;
    const Strided staging =
        call_.schedule.InPullBuffers() ? view_.pull_buffers.Plus(epoch_ % 2 * view_.pull_buffer_bytes) : view_.staging;
    return {chunk.begin, staging.Plus(chunk.staging_offset), bytes, (bytes + unit - 1) / unit * kSegmentBytes};
  }

  // Runs `function` in the first warp, between two barriers, and returns its result to all threads.
  template <typename Function>
  __device__ __forceinline__ static bool InFirstWarp(const Function& function) {
    __syncthreads();
    return __syncthreads_and(threadIdx.x >= kWarp || function() ? 1 : 0) != 0;
  }

  __device__ __forceinline__ bool ExchangeHeaders() const {
    const PeerSync sync(view_, call_.header.signature, epoch_, lane_);
    Fence(sync.scope());  // Pairs with the acquire in AwaitHeaders.
    Header header = call_.header;
    sync.PublishHeader(header);
    return sync.AwaitHeaders(header);
  }

  __device__ __forceinline__ bool ExchangeGating(uint32_t value, bool wrote) const {
    const PeerSync sync(view_, call_.header.signature, epoch_, lane_);
    wrote ? sync.Signal(Flag::kGating, value) : sync.SignalWithoutFence(Flag::kGating, value);
    return sync.Await(Flag::kGating, value);
  }

  __device__ __forceinline__ static void CopyElements(const char* from, char* to, uint32_t bytes) {
#pragma unroll 1
    for (uint32_t at = threadIdx.x * sizeof(T); at < bytes; at += kBlockThreads * sizeof(T)) {
      using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
      *reinterpret_cast<Bits*>(to + at) = __ldcg(reinterpret_cast<const Bits*>(from + at));
    }
  }

  // No peer reads this rank's own slice of the input.
  __device__ __forceinline__ void Stage(const Rows& rows) const {
    const char* const from = call_.send + rows.begin;
    char* const to = rows.staged.At(view_.gpu.rank);
    if (!aligned_) return CopyElements(from, to, rows.bytes);
    const uint32_t own = view_.gpu.rank * rows.slice_bytes;
#pragma unroll 1
    for (uint32_t at = threadIdx.x * sizeof(uint4); at < rows.bytes; at += kPassesInFlight * kPassBytes) {
      const auto present = [&](int i) {
        return at + i * kPassBytes < rows.bytes && at + i * kPassBytes - own >= rows.slice_bytes;
      };
      uint4 packs[kPassesInFlight];
#pragma unroll
      for (int i = 0; i < kPassesInFlight; ++i) {
        packs[i] = present(i) ? __ldcs(reinterpret_cast<const uint4*>(from + at) + i * kBlockThreads) : uint4{};
      }
#pragma unroll
      for (int i = 0; i < kPassesInFlight; ++i) {
        if (present(i)) __stcg(reinterpret_cast<uint4*>(to + at) + i * kBlockThreads, packs[i]);
      }
    }
  }

  __device__ __forceinline__ void Sum(const Rows& rows) const {
    static_assert(kMaxOneShotGpuRanks == kPassesInFlight);
    if (view_.gpu.size <= 2) return SumAtMost<2>(rows);
    view_.gpu.size <= 4 ? SumAtMost<4>(rows) : SumAtMost<kMaxOneShotGpuRanks>(rows);
  }

  template <int kRanks>
  __device__ __forceinline__ void SumAtMost(const Rows& rows) const {
    constexpr int kPacks = kPassesInFlight / kRanks;
    const int rank = view_.gpu.rank;
    const char* const own = aligned_ ? call_.send + rows.begin : rows.staged.At(rank);
    const uint32_t begin = rank * rows.slice_bytes;
    const uint32_t end = Least(begin + rows.slice_bytes, rows.bytes);
#pragma unroll 1
    for (uint32_t at = begin + threadIdx.x * sizeof(uint4); at < end; at += kPacks * kPassBytes) {
      const Strided staged = rows.staged.Plus(at);
      uint4 packs[kPacks][kRanks];
#pragma unroll
      for (int source = 0; source < kRanks; ++source) {
        const auto* from = reinterpret_cast<const uint4*>(source == rank ? own + at : staged.At(source));
#pragma unroll
        for (int i = 0; i < kPacks; ++i) {
          const bool present = source < view_.gpu.size && at + i * kPassBytes < end;
          packs[i][source] = present ? __ldcg(from + i * kBlockThreads) : NegativeZeros<T, uint4>();
        }
      }
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
        if (at + i * kPassBytes >= end) break;
        __stcg(reinterpret_cast<uint4*>(staged.At(rank)) + i * kBlockThreads, SumOf(packs[i]));
      }
    }
  }

  // For two ranks, the sum in rank order and the tree sum are the same.
  template <int kRanks>
  __device__ __forceinline__ uint4 SumOf(const uint4 (&packs)[kRanks]) const {
    const auto term = [&](int source, int i) { return RmsNormMath<T>::Widen(ElementOf<T>(packs[source], i)); };
    if (kRanks == 2 || call_.op == RedOp::kTreeSum) {
      return RoundToPack<T, uint4>(
          [&](int i) { return UnrolledTreeSum<kRanks>([&](int source) { return term(source, i); }); });
    }
    return RoundToPack<T, uint4>([&](int i) {
      float total = term(0, i);
#pragma unroll
      for (int source = 1; source < kRanks; ++source) total += term(source, i);
      return total;
    });
  }

  __device__ __forceinline__ void Normalize(const Rows& rows) const {
    char* const x = call_.recv + rows.begin;
    if (!aligned_) {
#pragma unroll 1
      for (uint32_t at = 0; at < rows.bytes; at += rows.slice_bytes) {
        CopyElements(rows.staged.At(at / rows.slice_bytes) + at, x + at, Least(rows.slice_bytes, rows.bytes - at));
      }
      return;
    }
    // This finds a segment's slice by multiplying, which is exact for chunks of up to 2^13 segments.
    constexpr uint32_t kShift = 26;
    const uint32_t reciprocal = (1U << kShift) / (rows.slice_bytes / kSegmentBytes) + 1;
    NormalizeRows<T>(call_.norm, rows.begin, rows.bytes, [&](uint32_t offset) {
      return rows.staged.At(static_cast<int>(offset / kSegmentBytes * reciprocal >> kShift)) + offset;
    });
  }

  const SpinView& view_;
  const CollectiveOp& call_;
  const uint64_t& epoch_;
  const uint32_t lane_;
  const bool aligned_;
};

template <typename T>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    RmsNormTwoShotKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call,
                         bool aligned) {
  __shared__ uint64_t epoch;
  AwaitPreviousKernel();
  uint32_t failed = 0;
  if (threadIdx.x == 0) {
    failed = LoadRelaxed(&view.state->failed);
    epoch = AdvanceEpoch(*view.state);
  }
  if (__syncthreads_or(failed != 0 ? 1 : 0) != 0) return;
#pragma unroll 1
  for (uint32_t lane = blockIdx.x; lane < call.schedule.lanes; lane += gridDim.x) {
    if (!NormLane<T>(view, call, epoch, lane, aligned).Run()) return;
  }
}

}  // namespace

cudaError_t LoadRmsNormTwoShotKernel(SpinView& view) {
  return LoadKernels(&view.overlaps, RmsNormTwoShotKernel<float>, RmsNormTwoShotKernel<Float16>,
                     RmsNormTwoShotKernel<Bfloat16>);
}

cudaError_t LaunchRmsNormTwoShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  const bool aligned = IsAligned(call.norm);
  const Grid grid = SpinGrid(view, Least(call.schedule.lanes, view.max_thread_blocks), kBlockThreads, stream);
  const auto kernel = ForNormType(call.type, []<typename T>(T) { return RmsNormTwoShotKernel<T>; });
  const cudaError_t error = LaunchKernel(kernel, grid, view, call, aligned);
  return error != cudaSuccess || aligned ? error : LaunchRmsNorm(call.norm, stream);
}

}  // namespace yali
