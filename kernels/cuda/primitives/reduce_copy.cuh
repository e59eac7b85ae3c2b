// The copy and reduce loops of the data warps. Each thread moves 16 bytes at a time where alignment allows.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_REDUCE_COPY_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_REDUCE_COPY_CUH_

#include "kernels/cuda/primitives/accumulator.cuh"
#include "kernels/cuda/primitives/memory_order.cuh"
#include "kernels/sync/abort_flags.h"

namespace yali {

// The calling thread is number `thread` of the `threads` that share a task. They make up whole warps.
struct ThreadGroup {
  uint32_t thread;
  uint32_t threads;
};

// Says which end of a task the call will not touch again. Its cache lines are evicted first, so that the staged data
// which has yet to be read stays in L2. A copy streams the end that is a user buffer.
enum class CacheHint : uint8_t { kNone, kStreamSource, kStreamTarget };

// A task is a copy if `source` is set, and otherwise a reduction of `from`.
struct CopyReduceTask {
  BufferRefs from;
  BufferRefs to;
  const char* source;
  char* target;  // If a copy has only one destination, this caches its address.
  uint64_t bytes;
  CacheHint hint;
};

namespace reduce_copy_internal {

using Pack = uint4;
constexpr uint32_t kPackBytes = sizeof(Pack);

// With kHint, the cache evicts the line first. Such a load may also hit in L1, which is safe because the acquire before
// each task drops L1's stale lines.
template <typename Word, bool kHint = false>
__device__ __forceinline__ Word Load(const char* address) {
  const auto* word = reinterpret_cast<const Word*>(address);
  return kHint ? __ldcs(word) : __ldcg(word);
}

template <bool kHint = false, typename Word>
__device__ __forceinline__ void Store(char* address, Word value) {
  auto* word = reinterpret_cast<Word*>(address);
  kHint ? __stcs(word, value) : __stcg(word, value);
}

// Returns the OR of the low bits of all the addresses, to test their alignment. Each thread of the warp reads one.
__device__ __forceinline__ uint32_t LowBits(const BufferRefs& refs) {
  const char* address = refs[Least(static_cast<int>(threadIdx.x % kWarp), refs.count() - 1)];
  return OrOverWarp(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address)));
}

// The distance between one thread's words. It is a constant, so that they can share one address register.
template <typename Word>
constexpr int kStride = kWarp * sizeof(Word);

// Divides [begin, end) among the warps, in tiles of kWords words for each thread. `tile(at, reach)` handles the
// thread's words that start at `at` and lie within `reach` bytes of it.
template <typename Word, int kWords, typename Tile>
__device__ __forceinline__ void ForEachTile(ThreadGroup group, uint64_t begin, uint64_t end, const Tile& tile) {
  constexpr uint32_t kTileBytes = kWords * kStride<Word>;
  const uint32_t step = group.threads / kWarp * kTileBytes;
#pragma unroll 1
  for (uint64_t at = begin + group.thread / kWarp * kTileBytes + group.thread % kWarp * sizeof(Word); at < end;
       at += step) {
    // Without this, the compiler gives each word its own counter, and runs out of registers.
    HideFromCompiler(at);
    tile(at, static_cast<int>(Least<uint64_t>(end - at, kTileBytes)));
  }
}

template <typename Word, int kWords, CacheHint kHint = CacheHint::kNone>
__device__ __forceinline__ void CopyWords(ThreadGroup group, const CopyReduceTask& task, uint64_t begin, uint64_t end) {
  ForEachTile<Word, kWords>(group, begin, end, [&](uint64_t at, int reach) {
    const char* source = task.source + at;
    Word words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      words[i] = i * kStride<Word> < reach ? Load<Word, kHint == CacheHint::kStreamSource>(source + i * kStride<Word>)
                                           : Word{};
    }
#pragma unroll 1
    for (int index = 0; index < task.to.count(); ++index) {
      char* target = (task.target != nullptr ? task.target : task.to[index]) + at;
      if (target == source) continue;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        if (i * kStride<Word> < reach) Store<kHint == CacheHint::kStreamTarget>(target + i * kStride<Word>, words[i]);
      }
    }
  });
}

template <int kPacks>
__device__ __forceinline__ void StoreToAll(const BufferRefs& to, uint64_t at, int reach,
                                           const Pack (&results)[kPacks]) {
#pragma unroll 1
  for (int index = 0; index < to.count(); ++index) {
    char* address = to[index] + at;
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      if (i * kStride<Pack> < reach) Store(address + i * kStride<Pack>, results[i]);
    }
  }
}

// Each thread starts with loads of kPacks packs from each of kFirstSources sources in flight.
template <typename R, int kPacks, int kFirstSources>
__device__ __forceinline__ void ReducePacks(ThreadGroup group, const CopyReduceTask& task, uint64_t end,
                                            const ReduceSpec& spec) {
  const BufferRefs& from = task.from;
  ForEachTile<Pack, kPacks>(group, 0, end, [&](uint64_t at, int reach) {
    Accumulator<R, Pack> totals[kPacks];
    const auto accumulate = [&](int first, auto is_first) {
      constexpr int kSources = is_first.value ? kFirstSources : 2;
      Pack packs[kSources][kPacks];
#pragma unroll
      for (int source = 0; source < kSources; ++source) {
        const bool present = source == 0 || first + source < from.count();
        const char* address = from[present ? first + source : 0] + at;
#pragma unroll
        for (int i = 0; i < kPacks; ++i) {
          packs[source][i] = present && i * kStride<Pack> < reach ? Load<Pack>(address + i * kStride<Pack>) : Pack{};
        }
      }
#pragma unroll
      for (int source = 0; source < kSources; ++source) {
        if (source > 0 && first + source >= from.count()) break;
        const typename R::Total scalar = R::Scalar(spec, first + source);
#pragma unroll
        for (int i = 0; i < kPacks; ++i) {
          is_first.value&& source == 0 ? totals[i].template Take<true>(packs[source][i], scalar)
                                       : totals[i].template Take<false>(packs[source][i], scalar);
        }
      }
      return first + kSources;
    };
#pragma unroll 1
    for (int next = accumulate(0, std::true_type{}); next < from.count();) next = accumulate(next, std::false_type{});
    Pack results[kPacks];
#pragma unroll
    for (int i = 0; i < kPacks; ++i) results[i] = totals[i].Finish(from.count());
    StoreToAll(task.to, at, reach, results);
  });
}

// Loads kPacks packs from each of the kSources sources from `first`, or from those that are left, and sums them as
// trees.
template <typename R, int kPacks, int kSources>
__device__ __forceinline__ void LoadAndSumTrees(const BufferRefs& from, int first, uint64_t at, int reach,
                                                Accumulator<R, Pack> (&totals)[kPacks]) {
  Pack packs[kPacks][kSources];
#pragma unroll
  for (int source = 0; source < kSources; ++source) {
    const bool present = first + source < from.count();
    const char* address = from[present ? first + source : 0] + at;
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      packs[i][source] = present && i * kStride<Pack> < reach ? Load<Pack>(address + i * kStride<Pack>) : Pack{};
    }
  }
#pragma unroll
  for (int i = 0; i < kPacks; ++i) totals[i].TakeTree(packs[i], from.count() - first);
}

// The tree sum's ReducePacks. Only with kMore may there be more than kSources sources. The subtrees then lie in local
// memory.
template <typename R, int kPacks, int kSources, bool kMore = false>
__device__ __forceinline__ void TreeSumPacks(ThreadGroup group, const CopyReduceTask& task, uint64_t end) {
  ForEachTile<Pack, kPacks>(group, 0, end, [&](uint64_t at, int reach) {
    Accumulator<R, Pack> totals[kPacks];
    if constexpr (kMore) {
      static_assert(kPacks == 1 && kMaxGpuRanks / kSources < 16);
      TreeSum<Accumulator<R, Pack>, 4> tree;
#pragma unroll 1
      for (int first = 0; first < task.from.count(); first += kSources) {
        LoadAndSumTrees<R, kPacks, kSources>(task.from, first, at, reach, totals);
        tree.Add(totals[0]);
      }
      totals[0] = tree.Total();
    } else {
      LoadAndSumTrees<R, kPacks, kSources>(task.from, 0, at, reach, totals);
    }
    Pack results[kPacks];
#pragma unroll
    for (int i = 0; i < kPacks; ++i) results[i] = totals[i].Finish(task.from.count());
    StoreToAll(task.to, at, reach, results);
  });
}

// ReduceAs and Copy are not inlined, so that each gets its own register allocation.
template <typename R>
__device__ __noinline__ void ReduceAs(ThreadGroup group, const CopyReduceTask& task, bool aligned,
                                      const ReduceSpec& spec) {
  __builtin_assume(__isShared(&task));
  constexpr uint32_t kSize = sizeof(typename R::T);
  const uint64_t packed = aligned ? task.bytes / kPackBytes * kPackBytes : 0;
  // A small task with many sources is bound by latency, so each thread loads one pack from eight of them at once. 8-bit
  // types keep fewer loads in flight, because their totals take more registers.
  if constexpr (R::kTree) {
    if (task.from.count() <= 4) {
      TreeSumPacks<R, kSize == 1 ? 1 : 2, 4>(group, task, packed);
    } else if (kSize > 1 && task.from.count() <= 8) {
      if constexpr (kSize > 1) TreeSumPacks<R, 1, 8>(group, task, packed);
    } else {
      TreeSumPacks<R, 1, 4, true>(group, task, packed);
    }
  } else if (kCommon<R> && task.from.count() > 4 && packed <= group.threads * kPackBytes) {
    if constexpr (kCommon<R>) ReducePacks<R, 1, 8>(group, task, packed, spec);
  } else {
    ReducePacks<R, kSize == 1 ? 1 : 2, kSize == 1 ? 2 : 4>(group, task, packed, spec);
  }
#pragma unroll 1
  for (uint64_t at = packed + group.thread * kSize; at < task.bytes; at += group.threads * kSize) {
    ReduceElement<R>(task.from, task.to, at, spec);
  }
}

static __device__ __noinline__ void Copy(ThreadGroup group, const CopyReduceTask& task) {
  __builtin_assume(__isShared(&task));
  const uintptr_t bits = reinterpret_cast<uintptr_t>(task.source) |
                         (task.target != nullptr ? reinterpret_cast<uintptr_t>(task.target) : LowBits(task.to));
  uint64_t done = 0;
  if (bits % kPackBytes == 0) {
    done = task.bytes / kPackBytes * kPackBytes;
    switch (task.hint) {
      case CacheHint::kNone:
        CopyWords<Pack, 8>(group, task, 0, done);
        break;
      case CacheHint::kStreamSource:
        CopyWords<Pack, 8, CacheHint::kStreamSource>(group, task, 0, done);
        break;
      case CacheHint::kStreamTarget:
        CopyWords<Pack, 8, CacheHint::kStreamTarget>(group, task, 0, done);
    }
  } else if (bits % sizeof(uint32_t) == 0) {
    done = task.bytes / sizeof(uint32_t) * sizeof(uint32_t);
    CopyWords<uint32_t, 6>(group, task, 0, done);
  }
  if (done != task.bytes) CopyWords<uint8_t, 6>(group, task, done, task.bytes);
}

__device__ __forceinline__ void Reduce(ThreadGroup group, const CopyReduceTask& task, const ReduceSpec& spec) {
  const bool aligned = (LowBits(task.from) | LowBits(task.to)) % kPackBytes == 0;
  VisitReduction(spec, [&](auto reduction) { ReduceAs<decltype(reduction)>(group, task, aligned, spec); });
}

}  // namespace reduce_copy_internal
}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_REDUCE_COPY_CUH_
