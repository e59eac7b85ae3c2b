// The GPU's crew: some whole warps, which copy and reduce 16 bytes a thread at a time.
#ifndef YALI_KERNELS_CUDA_CREW_CUH_
#define YALI_KERNELS_CUDA_CREW_CUH_

#include "kernels/arithmetic.h"
#include "kernels/cuda/memory_order.cuh"

namespace yali {

struct GpuCrew {
  uint32_t thread;
  uint32_t threads;

  // Deals the warps out, since steps that ran one after another would each pay the memory's latency.
  template <typename Function>
  __device__ __forceinline__ void ForEach(int count, const Function& function) const {
    if (count == 0) return;
    const uint32_t teams = Least<uint32_t>(count, threads / kWarp);
    const uint32_t size = teams == 1 ? threads : threads / kWarp / teams * kWarp;
    const uint32_t team = teams == 1 ? 0 : thread / size;
    if (team >= teams) return;
#pragma unroll 1
    for (uint32_t index = team; index < static_cast<uint32_t>(count); index += teams) {
      function(GpuCrew{thread - team * size, size}, static_cast<int>(index));
    }
  }

  __device__ void Copy(const char* from, const Places& to, uint64_t bytes) const;
  __device__ void Reduce(const Places& from, const Places& to, uint64_t bytes, const Math& math) const;
};

namespace crew_internal {

using Pack = uint4;
constexpr uint64_t kPackBytes = sizeof(Pack);
constexpr int kLoadsInFlight = 4;

// Past the first-level cache: nothing is read twice.
template <typename Word>
__device__ __forceinline__ Word Load(const char* address) {
  return __ldcg(reinterpret_cast<const Word*>(address));
}

template <typename Word>
__device__ __forceinline__ void Store(char* address, Word word) {
  __stcg(reinterpret_cast<Word*>(address), word);
}

__device__ __forceinline__ uintptr_t AddressBits(const Places& places) {
  uintptr_t bits = 0;
#pragma unroll 1
  for (int index = 0; index < places.count(); ++index) bits |= reinterpret_cast<uintptr_t>(places[index]);
  return bits;
}

template <typename Word>
__device__ __forceinline__ void CopyWords(GpuCrew crew, const char* from, const Places& to, uint64_t begin,
                                          uint64_t end) {
  const uint64_t stride = uint64_t{crew.threads} * sizeof(Word);
#pragma unroll 1
  for (uint64_t at = begin + crew.thread * sizeof(Word); at < end; at += kLoadsInFlight * stride) {
    Word words[kLoadsInFlight] = {};
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (at + i * stride < end) words[i] = Load<Word>(from + at + i * stride);
    }
#pragma unroll 1
    for (int target = 0; target < to.count(); ++target) {
      char* address = to[target];
      if (address == from) continue;
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (at + i * stride < end) Store(address + at + i * stride, words[i]);
      }
    }
  }
}

static __device__ __noinline__ void CopyBytes(GpuCrew crew, const char* from, Places to, uint64_t bytes) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(from) | AddressBits(to);
  uint64_t done = 0;
  if (bits % kPackBytes == 0) {
    done = bytes / kPackBytes * kPackBytes;
    CopyWords<Pack>(crew, from, to, 0, done);
  } else if (bits % sizeof(uint32_t) == 0) {
    done = bytes / sizeof(uint32_t) * sizeof(uint32_t);
    CopyWords<uint32_t>(crew, from, to, 0, done);
  }
  CopyWords<uint8_t>(crew, from, to, done, bytes);
}

// The running totals of one pack's elements.
template <typename R>
struct Totals {
  using T = typename R::T;
  static constexpr int kCount = kPackBytes / sizeof(T);
  struct Elements {
    T at[kCount];
  };

  template <bool kFirst>
  __device__ __forceinline__ void Take(Pack pack, typename R::Total scalar) {
    const auto values = BitCast<Elements>(pack);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const typename R::Total term = R::Term(values.at[i], scalar);
      if constexpr (kFirst) {
        at[i] = term;
      } else {
        at[i] = R::Fold(at[i], term);
      }
    }
  }

  __device__ __forceinline__ Pack Finish(int sources) const {
    Elements results;
#pragma unroll
    for (int i = 0; i < kCount; ++i) results.at[i] = R::Finish(at[i], sources);
    return BitCast<Pack>(results);
  }

  typename R::Total at[kCount];
};

// The next source is always on its way while the last is folded in. A thread takes two packs at once, unless their
// totals would not fit in its registers.
template <typename R>
__device__ __forceinline__ void ReducePacks(GpuCrew crew, const Places& from, const Places& to, uint64_t end,
                                            const Math& math) {
  constexpr int kPacks = sizeof(typename R::T) == 1 ? 1 : 2;
  const uint64_t stride = uint64_t{crew.threads} * kPackBytes;
  const int sources = from.count();
#pragma unroll 1
  for (uint64_t at = crew.thread * kPackBytes; at < end; at += kPacks * stride) {
    Pack next[kPacks] = {};
    Pack current[kPacks] = {};
    const auto load = [&](int source, Pack* packs) {
      if (source >= sources) return;
      const char* address = from[source] + at;
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
        if (i == 0 || at + i * stride < end) packs[i] = Load<Pack>(address + i * stride);
      }
    };
    Totals<R> totals[kPacks];
    const auto take = [&](int source, const Pack* packs, auto first) {
#pragma unroll
      for (int i = 0; i < kPacks; ++i) totals[i].template Take<first.value>(packs[i], R::Scalar(math, source));
    };
    load(0, current);
    load(1, next);
    take(0, current, std::true_type{});
#pragma unroll 1
    for (int source = 1; source < sources; source += 2) {
      load(source + 1, current);
      take(source, next, std::false_type{});
      if (source + 1 == sources) break;
      load(source + 2, next);
      take(source + 1, current, std::false_type{});
    }
#pragma unroll
    for (int i = 0; i < kPacks; ++i) current[i] = totals[i].Finish(sources);
#pragma unroll 1
    for (int target = 0; target < to.count(); ++target) {
      char* address = to[target] + at;
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
        if (i == 0 || at + i * stride < end) Store(address + i * stride, current[i]);
      }
    }
  }
}

static __device__ __noinline__ void ReduceBytes(GpuCrew crew, Places from, Places to, uint64_t bytes, Math math) {
  const uint64_t packed = (AddressBits(from) | AddressBits(to)) % kPackBytes == 0 ? bytes / kPackBytes * kPackBytes : 0;
  VisitReduction(math, [&](auto reduction) {
    using R = decltype(reduction);
    ReducePacks<R>(crew, from, to, packed, math);
    constexpr uint64_t kSize = sizeof(typename R::T);
#pragma unroll 1
    for (uint64_t at = packed + crew.thread * kSize; at < bytes; at += crew.threads * kSize) {
      ReduceElement<R>(from, to, at, math);
    }
  });
}

}  // namespace crew_internal

__device__ __forceinline__ void GpuCrew::Copy(const char* from, const Places& to, uint64_t bytes) const {
  if (thread < bytes) crew_internal::CopyBytes(*this, from, to, bytes);
}

__device__ __forceinline__ void GpuCrew::Reduce(const Places& from, const Places& to, uint64_t bytes,
                                                const Math& math) const {
  if (thread < bytes) crew_internal::ReduceBytes(*this, from, to, bytes, math);
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_CREW_CUH_
