// Moves the data of a float sum (see algorithms/float_sum.h): it stages, sums and unstages one part.
//
// A part is what one lane handles in one step. It has a slice for each rank, which that rank sums. In the staging
// buffers the slices follow each other. In an all-reduce they do so in the user buffers too, and the last parts may be
// short or empty. In a reduce-scatter they are the same range of each rank's block.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_FLOAT_SUM_PARTS_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_FLOAT_SUM_PARTS_CUH_

#include "kernels/cuda/primitives/accumulator.cuh"
#include "kernels/cuda/primitives/float_sum_sync.cuh"

namespace yali {

// In a reduce-scatter, `begin` and `bytes` are those of each slice within its block.
struct alignas(16) Part {
  uint64_t begin;           // The part's offset in the user buffers.
  uint32_t staging_offset;  // Its offset in the staging buffers.
  uint32_t bytes;
};

YALI_PORTABLE bool Scatters(const CollectiveOp& call) { return call.plan.to.ranks == Pick::kRow; }

// Returns the distance between one part and the next in the user buffers.
YALI_PORTABLE uint32_t PartStride(const CollectiveOp& call) {
  return static_cast<uint32_t>(call.schedule.chunk_bytes) * (Scatters(call) ? 1 : call.plan.ranks);
}

__device__ __forceinline__ Part PartAt(const CollectiveOp& call, uint64_t begin, uint32_t stride,
                                       uint32_t staging_offset) {
  const uint64_t end = Scatters(call) ? call.plan.block_bytes : call.plan.total_bytes;
  return {begin, staging_offset, static_cast<uint32_t>(Overlap(end, begin, stride))};
}

// Each of kThreads threads has a copy, and they all make each call. There are at most kRanks ranks. Whole packs move
// where alignment allows, and otherwise single elements. The cache is asked to evict the lines of user buffers first,
// so that staged data stays in it.
template <int kRanks, uint32_t kThreads>
class PartMover {
 public:
  __device__ PartMover(const GpuView& gpu, const CollectiveOp& call, uint32_t thread, Part part)
      : gpu_(gpu), call_(call), thread_(thread), part_(part) {}

  __device__ bool InOwnSlice(uint32_t offset) const { return offset - own_begin() < slice_bytes(); }

  // Copies the peers' slices to this rank's `staging` buffer, if it stages its input. If the peers may pull an
  // all-reduce, it copies its own slice too. It writes nothing unless `stores` is set. That value may still be on its
  // way from memory, so the first loads are issued before it is tested.
  __device__ __forceinline__ void Stage(char* staging, bool may_pull = false, bool stores = true) const {
    if (call_.header.send != kStaged || part_.bytes == 0) return;
    const char* const from = call_.send + part_.begin;
    char* const to = staging + part_.staging_offset;
    if (!Scatters(call_)) return CopyPart<false>(from, to, may_pull ? 0 : slice_bytes(), stores);
    const bool aligned = (reinterpret_cast<uintptr_t>(call_.send) | call_.plan.block_bytes) % sizeof(Pack) == 0;
    aligned ? StageBlocks<Pack>(from, to, stores) : StageBlocks<uint16_t>(from, to, stores);
  }

  __device__ __forceinline__ void Unstage(const char* staging) const {
    if (call_.header.recv != kStaged || part_.bytes == 0 || Scatters(call_)) return;
    CopyPart<true>(staging + part_.staging_offset, call_.recv + part_.begin, slice_bytes(), true);
  }

  // Sums this rank's slice. An all-reduce writes it to all ranks, or if it `pulls`, sums the whole part for itself.
  __device__ __forceinline__ void Sum(const FloatSumPeers& peers, bool pulls = false) const {
    const bool scatters = Scatters(call_);
    const bool local = scatters || pulls;
    const uint32_t begin = local ? 0 : own_begin();
    const uint32_t end = local ? part_.bytes : Least(begin + slice_bytes(), part_.bytes);
    if (begin >= end) return;
    const int block = scatters ? gpu_.rank : 0;
    const uint64_t offset = block * call_.plan.block_bytes;
    const uint32_t packed = peers.aligned && offset % sizeof(Pack) == 0 ? end / sizeof(Pack) * sizeof(Pack) : begin;
    const Chunk chunk{part_.begin, slice_bytes(), part_.staging_offset};
    const BufferRefs from(peers.send, {0, gpu_.size, offset, block}, chunk);
    const BufferRefs to(peers.recv, {local ? gpu_.rank : 0, local ? 1 : gpu_.size, 0, 0}, chunk);
    VisitFloatSum(call_.type, call_.op, [&]<typename R>(R) {
      SumPacks<R>(from, to, begin, packed);
      constexpr uint32_t kSize = sizeof(typename R::T);
#pragma unroll 1
      for (uint32_t at = packed + thread_ * kSize; at < end; at += kThreads * kSize) ReduceElement<R>(from, to, at, {});
    });
  }

 private:
  using Pack = uint4;
  // The most loads that a thread has in flight.
  static constexpr int kWords = kMaxFloatSumRanks;

  __device__ uint32_t slice_bytes() const { return static_cast<uint32_t>(call_.schedule.chunk_bytes); }
  __device__ uint32_t own_begin() const { return gpu_.rank * slice_bytes(); }

  // Copies an all-reduce's part, except for `gap` bytes from the start of this rank's slice.
  template <bool kToUser>
  __device__ __forceinline__ void CopyPart(const char* from, char* to, uint32_t gap, bool stores) const {
    const uintptr_t bits = reinterpret_cast<uintptr_t>(call_.send) | reinterpret_cast<uintptr_t>(call_.recv);
    const uint32_t packed = bits % sizeof(Pack) == 0 ? part_.bytes / sizeof(Pack) * sizeof(Pack) : 0;
    CopyAroundGap<Pack, kToUser>(from, to, 0, packed, gap, stores);
    if (packed != part_.bytes) CopyAroundGap<uint16_t, kToUser>(from, to, packed, part_.bytes, gap, stores);
  }

  template <typename Word, bool kToUser>
  __device__ __forceinline__ void CopyAroundGap(const char* from, char* to, uint32_t begin, uint32_t end, uint32_t gap,
                                                bool stores) const {
    constexpr uint32_t kPassBytes = kThreads * sizeof(Word);
    // The loop counts only the bytes that it copies, so that the gap leaves no thread idle.
    const auto counted = [&](uint32_t offset) {
      return offset - (offset > own_begin() ? Least(offset - own_begin(), gap) : 0);
    };
    const uint32_t last = counted(end);
#pragma unroll 1
    for (uint32_t at = counted(begin) + thread_ * sizeof(Word); at < last; at += kWords * kPassBytes) {
      const auto present = [&](int i) { return at + i * kPassBytes < last; };
      const auto base = [&](int i) { return at + (at + i * kPassBytes >= own_begin() ? gap : 0); };
      Word words[kWords] = {};
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        const Word* word = reinterpret_cast<const Word*>(from + base(i)) + i * kThreads;
        if (present(i)) words[i] = kToUser ? __ldcg(word) : __ldcs(word);
      }
      if (!stores) return;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        Word* word = reinterpret_cast<Word*>(to + base(i)) + i * kThreads;
        if (present(i)) kToUser ? __stcs(word, words[i]) : __stcg(word, words[i]);
      }
    }
  }

  // Copies a reduce-scatter's slice of each peer's block.
  template <typename Word>
  __device__ __forceinline__ void StageBlocks(const char* from, char* to, bool stores) const {
    constexpr int kPeers = kRanks - 1;
    constexpr int kPasses = kWords / kPeers;
    constexpr uint32_t kPassBytes = kThreads * sizeof(Word);
#pragma unroll 1
    for (uint32_t at = thread_ * sizeof(Word); at < part_.bytes; at += kPasses * kPassBytes) {
      const auto block = [&](int peer) { return peer < gpu_.rank ? peer : peer + 1; };
      const auto present = [&](int peer, int i) { return peer + 1 < gpu_.size && at + i * kPassBytes < part_.bytes; };
      Word words[kPeers][kPasses] = {};
#pragma unroll
      for (int peer = 0; peer < kPeers; ++peer) {
        const auto* first = reinterpret_cast<const Word*>(from + at + block(peer) * call_.plan.block_bytes);
#pragma unroll
        for (int i = 0; i < kPasses; ++i) {
          if (present(peer, i)) words[peer][i] = __ldcs(first + i * kThreads);
        }
      }
      if (!stores) return;
#pragma unroll
      for (int peer = 0; peer < kPeers; ++peer) {
        auto* first = reinterpret_cast<Word*>(to + (at + block(peer) * slice_bytes()));
#pragma unroll
        for (int i = 0; i < kPasses; ++i) {
          if (present(peer, i)) __stcg(first + i * kThreads, words[peer][i]);
        }
      }
    }
  }

  // No source is read again before it is overwritten. The loads may hit in L1, which is safe because the acquire before
  // each sum drops L1's stale lines.
  template <typename R>
  __device__ __forceinline__ void SumPacks(const BufferRefs& from, const BufferRefs& to, uint32_t begin,
                                           uint32_t end) const {
    constexpr int kPasses = kWords / kRanks;
    constexpr uint32_t kPassBytes = kThreads * sizeof(Pack);
#pragma unroll 1
    for (uint32_t at = begin + thread_ * sizeof(Pack); at < end; at += kPasses * kPassBytes) {
      const auto present = [&](int i) { return i == 0 || at + i * kPassBytes < end; };
      Pack packs[kPasses][kRanks];
#pragma unroll
      for (int source = 0; source < kRanks; ++source) {
        const auto* first = reinterpret_cast<const Pack*>(from[source] + at);
        const bool is_rank = source <= kRanks / 2 || source < gpu_.size;
#pragma unroll
        for (int i = 0; i < kPasses; ++i) {
          packs[i][source] =
              is_rank && present(i) ? __ldcs(first + i * kThreads) : NegativeZeros<typename R::T, Pack>();
        }
      }
      Pack sums[kPasses];
#pragma unroll
      for (int i = 0; i < kPasses; ++i) {
        Accumulator<R, Pack> total;
        total.TakeAll(packs[i]);
        sums[i] = total.Finish(gpu_.size);
      }
#pragma unroll 1
      for (int target = 0; target < to.count(); ++target) {
        auto* first = reinterpret_cast<Pack*>(to[target] + at);
        const bool staged = to.staged(target);
#pragma unroll
        for (int i = 0; i < kPasses; ++i) {
          if (present(i)) staged ? __stcg(first + i * kThreads, sums[i]) : __stcs(first + i * kThreads, sums[i]);
        }
      }
    }
  }

  const GpuView& gpu_;
  const CollectiveOp& call_;
  const uint32_t thread_;
  const Part part_;
};

// Returns `choose(ranks)`, where `ranks` is a compile-time constant: the least of 2, 4 and 8 that is enough.
template <typename Choose>
auto ForRankCount(const SpinView& view, const Choose& choose) {
  if (view.gpu.size <= 2) return choose(std::integral_constant<int, 2>{});
  if (view.gpu.size <= 4) return choose(std::integral_constant<int, 4>{});
  return choose(std::integral_constant<int, kMaxFloatSumRanks>{});
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_FLOAT_SUM_PARTS_CUH_
