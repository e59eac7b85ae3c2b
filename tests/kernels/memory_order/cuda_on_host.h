// Lets a .cu file compile as C++ and run on SimulatedGpus. It defines CUDA's keywords and intrinsics, and takes the
// place of ptx.cuh and launch.cuh, whose include guards it defines. Include it before any kernel.
#ifndef YALI_TESTS_KERNELS_MEMORY_ORDER_CUDA_ON_HOST_H_
#define YALI_TESTS_KERNELS_MEMORY_ORDER_CUDA_ON_HOST_H_

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>

#include "kernels/cuda/primitives/spin_view.h"
#include "kernels/reduce/rms_norm.h"
#include "tests/kernels/memory_order/simulated_gpus.h"

#define YALI_KERNELS_CUDA_PRIMITIVES_PTX_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_LAUNCH_CUH_

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names
#undef __shared__
#undef __forceinline__
#undef __grid_constant__
#undef __launch_bounds__
#undef __maxnreg__
#define __shared__ thread_local
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __builtin_assume(condition)
#define __CUDA_ARCH__ 900
#define threadIdx (test::thread_place.thread)
#define blockDim (test::thread_place.threads)
#define blockIdx (test::thread_place.block)
#define gridDim (test::thread_place.blocks)
// The arithmetic orders no memory, so only the float32 sum is compiled.
#define VisitReduction(spec, ...) ((__VA_ARGS__)(Reduction<float, RedOp::kSum>{}))
#define VisitFloatSum VisitOnlyFloat32Sum
#define VisitNormType(type, ...) ((__VA_ARGS__)(float{}))

namespace yali {

template <typename Visitor>
void VisitOnlyFloat32Sum(DataType /*type*/, RedOp /*op*/, const Visitor& visit) {
  visit(Reduction<float, RedOp::kSum>{});
}

using Where = std::source_location;
inline test::SimulatedGpus& Gpus() { return test::SimulatedGpus::Current(); }

inline void __syncwarp() { Gpus().ExchangeInWarp(0); }
inline uint32_t __reduce_or_sync(unsigned /*mask*/, uint32_t bits) {
  for (const uint64_t other : Gpus().ExchangeInWarp(bits)) bits |= other;
  return bits;
}
inline uint32_t __ballot_sync(unsigned mask, bool value) {
  return __reduce_or_sync(mask, (value ? 1U : 0U) << threadIdx.x % 32);
}
inline int __any_sync(unsigned mask, bool value) { return __ballot_sync(mask, value) != 0 ? 1 : 0; }
inline int __all_sync(unsigned mask, bool value) { return 1 - __any_sync(mask, !value); }

template <typename T>
T __shfl_sync(unsigned /*mask*/, T value, unsigned lane) {
  uint64_t word = 0;
  memcpy(&word, &value, sizeof value);
  memcpy(&value, &Gpus().ExchangeInWarp(word)[lane % 32], sizeof value);
  return value;
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, unsigned other) {
  return __shfl_sync(mask, value, threadIdx.x ^ other);
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  return __shfl_sync(mask, value, threadIdx.x - (threadIdx.x % 32 >= distance ? distance : 0));
}

inline void __syncthreads() { Gpus().Barrier(0, 0, true); }
inline int __syncthreads_and(int value) { return Gpus().Barrier(0, 0, value != 0) ? 1 : 0; }
inline int __syncthreads_or(int value) { return Gpus().Barrier(0, 0, value == 0) ? 0 : 1; }
inline void __nanosleep(unsigned /*nanoseconds*/) { Gpus().Yield(); }
inline int __popc(uint32_t bits) { return std::popcount(bits); }
inline int __ffs(uint32_t bits) { return __builtin_ffs(bits); }
inline int __ffsll(int64_t bits) { return __builtin_ffsll(bits); }

template <typename T>
T __ldcg(const T* address) {
  return *address;
}
template <typename T>
void __stcg(T* address, T value) {
  *address = value;
}
template <typename T>
T __ldcs(const T* address) {
  return *address;
}
template <typename T>
void __stcs(T* address, T value) {
  *address = value;
}

template <typename T>
T atomicAdd(T* word, uint64_t term) {
  return Gpus().Exchange(
      word, sizeof(T), [](uint64_t old, uint64_t a, uint64_t) { return old + a; }, term);
}
template <typename T>
T atomicOr(T* word, uint64_t bits) {
  return Gpus().Exchange(
      word, sizeof(T), [](uint64_t old, uint64_t a, uint64_t) { return old | a; }, bits);
}
template <typename T>
T atomicExch(T* word, uint64_t value) {
  return Gpus().Exchange(
      word, sizeof(T), [](uint64_t, uint64_t a, uint64_t) { return a; }, value);
}
template <typename T>
T atomicCAS(T* word, uint64_t expected, uint64_t value) {
  return Gpus().Exchange(
      word, sizeof(T), [](uint64_t old, uint64_t a, uint64_t b) { return old == a ? b : old; }, expected, value);
}

inline void __threadfence_system(Where where = Where::current()) {
  Gpus().Fence(Gpus().ReachAt(where, test::Reach::kSystem));
}
// NOLINTEND(readability-identifier-naming)

// The rest of ptx.cuh.
enum class Scope : uint8_t { kGpu, kSystem };

inline test::Reach ReachOf(Scope scope, const Where& where) {
  return Gpus().ReachAt(where, scope == Scope::kGpu ? test::Reach::kGpu : test::Reach::kSystem);
}

template <typename T>
T Acquire(const T* word, Scope scope, Where where = Where::current()) {
  Gpus().Yield();
  return Gpus().Load(word, sizeof(T), ReachOf(scope, where));
}
template <typename T>
void Release(T* word, uint64_t value, Scope scope, Where where = Where::current()) {
  Gpus().Store(word, sizeof(T), value, ReachOf(scope, where));
}
inline void Fence(Scope scope, Where where = Where::current()) { Gpus().Fence(ReachOf(scope, where)); }

template <typename T>
T LoadRelaxed(const T* word) {
  return Gpus().Load(word, sizeof(T), test::Reach::kNone);
}
template <typename T>
void StoreRelaxed(T* word, T value) {
  Gpus().Store(word, sizeof(T), value, test::Reach::kNone);
}

struct WordPair {
  uint64_t first;
  uint64_t second;
};

inline void StorePair(void* address, WordPair pair) {
  StoreRelaxed(static_cast<uint64_t*>(address), pair.first);
  StoreRelaxed(static_cast<uint64_t*>(address) + 1, pair.second);
}
inline WordPair LoadPair(const void* address, test::Reach acquire = test::Reach::kNone) {
  const auto* words = static_cast<const uint64_t*>(address);
  return {Gpus().Load(words, sizeof *words, acquire), Gpus().Load(words + 1, sizeof *words, acquire)};
}
inline WordPair AcquirePair(const void* address, Where where = Where::current()) {
  return LoadPair(address, ReachOf(Scope::kSystem, where));
}

inline void SyncWarpRoles() { __syncthreads(); }
inline bool AllWarps(uint32_t barrier, uint32_t threads, bool value) { return Gpus().Barrier(barrier, threads, value); }
inline void HideFromCompiler(uint64_t& /*value*/) {}
inline uint64_t Nanoseconds() { return Gpus().Nanoseconds(); }

// The rest of launch.cuh. A launch starts once the one before it has ended, and its stream is a SimulatedStream.
inline void AwaitPreviousKernel() {}
inline void AllowNextKernel() {}

template <typename... Kernels>
cudaError_t LoadKernels(bool* /*hopper*/, Kernels*... /*kernels*/) {
  return cudaSuccess;
}

struct Grid {
  unsigned blocks;
  unsigned threads;
  cudaStream_t stream;
  bool overlaps = false;
};

inline Grid SpinGrid(const SpinView& /*view*/, unsigned blocks, unsigned threads, cudaStream_t stream) {
  return {blocks, threads, stream};
}

template <typename... Parameters>
cudaError_t LaunchKernel(void (*kernel)(Parameters...), const Grid& grid,
                         const std::type_identity_t<Parameters>&... arguments) {
  reinterpret_cast<test::SimulatedStream*>(grid.stream)->launches.push_back({grid.blocks, grid.threads, [=] {
                                                                               kernel(arguments...);
                                                                             }});
  return cudaSuccess;
}

}  // namespace yali

#endif  // YALI_TESTS_KERNELS_MEMORY_ORDER_CUDA_ON_HOST_H_
