// The GPU's crew: some whole warps, which copy and reduce 16 bytes a thread at a time.
#ifndef YALI_KERNELS_CUDA_CREW_CUH_
#define YALI_KERNELS_CUDA_CREW_CUH_

#include "kernels/cuda/memory_order.cuh"
#include "kernels/cuda/totals.cuh"

namespace yali {

struct GpuCrew {
  uint32_t thread;
  uint32_t threads;
};

// Which end of a copy is a buffer that the call will not touch again. Its lines are the first to leave the cache, so
// that those of the scratch stay.
enum class Passing : uint8_t { kNeither, kSource, kTarget };

// A copy if it has a `source`, and otherwise a reduction.
struct Job {
  Places from;
  Places to;
  const char* source;
  char* target;  // Stands for `to` in a copy to one place.
  uint64_t bytes;
  Passing passing;
};

namespace crew_internal {

using Pack = uint4;
constexpr uint32_t kPackBytes = sizeof(Pack);

// Scratch has to go past the first-level cache.
template <typename Word, bool kPassing = false>
__device__ __forceinline__ Word Load(const char* address) {
  const auto* word = reinterpret_cast<const Word*>(address);
  return kPassing ? __ldcs(word) : __ldcg(word);
}

template <bool kPassing = false, typename Word>
__device__ __forceinline__ void Store(char* address, Word value) {
  auto* word = reinterpret_cast<Word*>(address);
  kPassing ? __stcs(word, value) : __stcg(word, value);
}

// The low bits of all the addresses. Each thread of a warp looks at one.
__device__ __forceinline__ uint32_t LowBits(const Places& places) {
  const char* address = places[Least(static_cast<int>(threadIdx.x % kWarp), places.count() - 1)];
  return AnyOfWarp(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address)));
}

// Between the words of one thread. It is a constant, so that they need only one address between them.
template <typename Word>
constexpr int kStride = kWarp * sizeof(Word);

// Deals tiles of kWords words a thread to the warps. `tile(at, reach)` has those from `at` that lie within `reach`.
template <typename Word, int kWords, typename Tile>
__device__ __forceinline__ void EachTile(GpuCrew crew, uint64_t begin, uint64_t end, const Tile& tile) {
  constexpr uint32_t kTileBytes = kWords * kStride<Word>;
  const uint32_t step = crew.threads / kWarp * kTileBytes;
#pragma unroll 1
  for (uint64_t at = begin + crew.thread / kWarp * kTileBytes + crew.thread % kWarp * sizeof(Word); at < end;
       at += step) {
    asm volatile("" : "+l"(at));  // Or the compiler gives each word a counter of its own, and runs out of registers.
    tile(at, static_cast<int>(Least<uint64_t>(end - at, kTileBytes)));
  }
}

template <typename Word, int kWords, Passing kPassing = Passing::kNeither>
__device__ __forceinline__ void CopyWords(GpuCrew crew, const Job& job, uint64_t begin, uint64_t end) {
  EachTile<Word, kWords>(crew, begin, end, [&](uint64_t at, int reach) {
    const char* source = job.source + at;
    Word words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      words[i] =
          i * kStride<Word> < reach ? Load<Word, kPassing == Passing::kSource>(source + i * kStride<Word>) : Word{};
    }
#pragma unroll 1
    for (int index = 0; index < job.to.count(); ++index) {
      char* target = (job.target != nullptr ? job.target : job.to[index]) + at;
      if (target == source) continue;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        if (i * kStride<Word> < reach) Store<kPassing == Passing::kTarget>(target + i * kStride<Word>, words[i]);
      }
    }
  });
}

// A thread has two packs of four sources on their way at once, unless their totals would not fit in its registers.
template <typename R>
__device__ __forceinline__ void ReducePacks(GpuCrew crew, const Job& job, uint64_t end, const Math& math) {
  constexpr int kPacks = sizeof(typename R::T) == 1 ? 1 : 2;
  const Places& from = job.from;
  const Places& to = job.to;
  EachTile<Pack, kPacks>(crew, 0, end, [&](uint64_t at, int reach) {
    Totals<R, Pack> totals[kPacks];
    const auto take = [&](int first, auto opens) {
      constexpr int kSources = opens.value && sizeof(typename R::T) > 1 ? 4 : 2;
      Pack packs[kSources][kPacks];
#pragma unroll
      for (int source = 0; source < kSources; ++source) {
        const bool there = source == 0 || first + source < from.count();
        const char* address = from[there ? first + source : 0] + at;
#pragma unroll
        for (int i = 0; i < kPacks; ++i) {
          packs[source][i] = there && i * kStride<Pack> < reach ? Load<Pack>(address + i * kStride<Pack>) : Pack{};
        }
      }
#pragma unroll
      for (int source = 0; source < kSources; ++source) {
        if (source > 0 && first + source >= from.count()) break;
        const typename R::Total scalar = R::Scalar(math, first + source);
#pragma unroll
        for (int i = 0; i < kPacks; ++i) {
          opens.value&& source == 0 ? totals[i].template Take<true>(packs[source][i], scalar)
                                    : totals[i].template Take<false>(packs[source][i], scalar);
        }
      }
      return first + kSources;
    };
#pragma unroll 1
    for (int next = take(0, std::true_type{}); next < from.count();) next = take(next, std::false_type{});
    Pack results[kPacks];
#pragma unroll
    for (int i = 0; i < kPacks; ++i) results[i] = totals[i].Finish(from.count());
#pragma unroll 1
    for (int index = 0; index < to.count(); ++index) {
      char* address = to[index] + at;
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
        if (i * kStride<Pack> < reach) Store(address + i * kStride<Pack>, results[i]);
      }
    }
  });
}

// Each of these two is out of line, so that it has the registers to itself.
template <typename R>
__device__ __noinline__ void ReduceAs(GpuCrew crew, const Job& job, bool aligned, const Math& math) {
  __builtin_assume(__isShared(&job));
  if (aligned) ReducePacks<R>(crew, job, job.bytes / kPackBytes * kPackBytes, math);
  constexpr uint32_t kSize = sizeof(typename R::T);
  const uint64_t packed = aligned ? job.bytes / kPackBytes * kPackBytes : 0;
#pragma unroll 1
  for (uint64_t at = packed + crew.thread * kSize; at < job.bytes; at += crew.threads * kSize) {
    ReduceElement<R>(job.from, job.to, at, math);
  }
}

static __device__ __noinline__ void Copy(GpuCrew crew, const Job& job) {
  __builtin_assume(__isShared(&job));
  const uintptr_t bits = reinterpret_cast<uintptr_t>(job.source) |
                         (job.target != nullptr ? reinterpret_cast<uintptr_t>(job.target) : LowBits(job.to));
  uint64_t done = 0;
  if (bits % kPackBytes == 0) {
    done = job.bytes / kPackBytes * kPackBytes;
    switch (job.passing) {
      case Passing::kNeither:
        CopyWords<Pack, 8>(crew, job, 0, done);
        break;
      case Passing::kSource:
        CopyWords<Pack, 8, Passing::kSource>(crew, job, 0, done);
        break;
      case Passing::kTarget:
        CopyWords<Pack, 8, Passing::kTarget>(crew, job, 0, done);
    }
  } else if (bits % sizeof(uint32_t) == 0) {
    done = job.bytes / sizeof(uint32_t) * sizeof(uint32_t);
    CopyWords<uint32_t, 6>(crew, job, 0, done);
  }
  if (done != job.bytes) CopyWords<uint8_t, 6>(crew, job, done, job.bytes);
}

__device__ __forceinline__ void Reduce(GpuCrew crew, const Job& job, const Math& math) {
  const bool aligned = (LowBits(job.from) | LowBits(job.to)) % kPackBytes == 0;
  VisitReduction(math, [&](auto reduction) { ReduceAs<decltype(reduction)>(crew, job, aligned, math); });
}

}  // namespace crew_internal
}  // namespace yali

#endif  // YALI_KERNELS_CUDA_CREW_CUH_
