// Lets your own kernels read, write, signal and wait for other ranks. It is header-only, and C++17.
//
// A "symmetric" pointer is this rank's own pointer into memory from yaliMemAlloc; with a peer, it names the same place
// in that peer's block. A call that returns false has failed the communicator, or found it failed: leave the kernel,
// and yaliCommSynchronize says why. Peers that you signal or wait for must be running kernels, or about to.
#ifndef YALI_DEVICE_CUH_
#define YALI_DEVICE_CUH_

#include "device.h"
#include "device_scope.cuh"
#include "device_wait.cuh"

namespace yali::device {

enum class SignalOp { kSet, kAdd };
// Of the signal with the value, both unsigned.
enum class Compare { kEqual, kNotEqual, kGreater, kGreaterOrEqual, kLess, kLessOrEqual };
// For a wait that does not know who will signal.
constexpr int kAnyRank = -1;

// False for a number that is no rank, and for every other rank where the ranks go through pinned host memory.
__device__ __forceinline__ bool Reachable(const yaliDeviceView& view, int peer) {
  return peer >= 0 && peer < view.size && (view.reachable >> peer & 1U) != 0;
}

// For plain loads and stores. Null if the peer is not reachable, or `symmetric` is not in the heap. It fails nothing.
template <typename T>
__device__ __forceinline__ T* PeerPointer(const yaliDeviceView& view, T* symmetric, int peer) {
  const uint64_t offset =
      reinterpret_cast<uintptr_t>(symmetric) - reinterpret_cast<uintptr_t>(view.heapBases[view.rank]);
  return Reachable(view, peer) && offset < view.heapLimit ? reinterpret_cast<T*>(view.heapBases[peer] + offset)
                                                          : nullptr;
}

namespace detail {

// A kernel that merely returned would look like a success to its host.
template <Scope kScope>
__device__ __forceinline__ bool Refuse(const yaliDeviceView& view, int peer) {
  const bool cut_off = peer >= 0 && peer < view.size && !Reachable(view, peer);
  if (MemberOf<kScope>().index == 0) {
    GiveUp(view.state, cut_off ? yaliUnsupported : yaliInvalidArgument, cut_off ? 1U << peer : 0);
  }
  return false;
}

__device__ __forceinline__ bool IsAligned(const uint64_t* signal) {
  return signal != nullptr && reinterpret_cast<uintptr_t>(signal) % sizeof(uint64_t) == 0;
}

__device__ __forceinline__ bool Holds(uint64_t seen, Compare compare, uint64_t value) {
  if (seen == value) {
    return compare == Compare::kEqual || compare == Compare::kGreaterOrEqual || compare == Compare::kLessOrEqual;
  }
  if (compare == Compare::kNotEqual) return true;
  return seen > value ? compare == Compare::kGreater || compare == Compare::kGreaterOrEqual
                      : compare == Compare::kLess || compare == Compare::kLessOrEqual;
}

}  // namespace detail

// Copies from any memory that the scope can read to `peer`'s heap. On return the source may be reused. The peer may
// read the bytes after a later Signal or barrier of this scope.
template <Scope kScope>
__device__ __forceinline__ bool Put(const yaliDeviceView& view, void* symmetric, const void* source, size_t bytes,
                                    int peer) {
  void* target = PeerPointer(view, symmetric, peer);
  if (bytes == 0 ? !Reachable(view, peer) : target == nullptr) return detail::Refuse<kScope>(view, peer);
  detail::CopyTogether<kScope>(target, source, bytes);
  return true;
}

// Copies from `peer`'s heap to any memory that the scope can write. On return all of the scope may read it.
template <Scope kScope>
__device__ __forceinline__ bool Get(const yaliDeviceView& view, void* target, const void* symmetric, size_t bytes,
                                    int peer) {
  const void* source = PeerPointer(view, symmetric, peer);
  if (bytes == 0 ? !Reachable(view, peer) : source == nullptr) return detail::Refuse<kScope>(view, peer);
  detail::CopyTogether<kScope>(target, source, bytes);
  return true;
}

// Orders the scope's earlier loads and stores before its later ones, for all ranks. Only flags of your own need it.
template <Scope kScope = Scope::kThread>
__device__ __forceinline__ void Fence(const yaliDeviceView& view) {
  detail::Sync<kScope>();
  detail::FenceRanks(view);
}

// Sets or adds to `peer`'s copy of a symmetric word, once for the whole scope. Whoever sees that in a Wait also sees
// all that the scope wrote before it. Between GPUs, kAdd needs atomics, which NVLink has and PCIe may lack.
template <Scope kScope = Scope::kThread>
__device__ __forceinline__ bool Signal(const yaliDeviceView& view, uint64_t* signal, SignalOp op, uint64_t value,
                                       int peer) {
  uint64_t* word = PeerPointer(view, signal, peer);
  if (!detail::IsAligned(word)) return detail::Refuse<kScope>(view, peer);
  detail::Sync<kScope>();
  if (detail::MemberOf<kScope>().index == 0) {
    detail::FenceRanks(view);  // Pairs with the fence that ends a wait.
    op == SignalOp::kAdd ? detail::Add(word, value) : detail::Store(word, value);
  }
  return true;
}

template <Scope kScope>
__device__ __forceinline__ bool PutSignal(const yaliDeviceView& view, void* symmetric, const void* source, size_t bytes,
                                          uint64_t* signal, SignalOp op, uint64_t value, int peer) {
  return Put<kScope>(view, symmetric, source, bytes, peer) && Signal<kScope>(view, signal, op, value, peer);
}

// Until this rank's `signal` compares so with `value`. It gives up at an abort, at the time-out, which blames `from`,
// or when `from` has gone. kAnyRank stands for all the other ranks, and is not taken to have gone until all have.
template <Scope kScope = Scope::kThread>
[[nodiscard]] __device__ __forceinline__ bool Wait(const yaliDeviceView& view, const uint64_t* signal, Compare compare,
                                                   uint64_t value, int from) {
  if (from < kAnyRank || from >= view.size || !detail::IsAligned(signal)) {
    return detail::Refuse<kScope>(view, view.rank);
  }
  const uint32_t others = view.size == 1 ? 1U : (0xffffffffU >> (32 - view.size)) & ~(1U << view.rank);
  const uint32_t awaited = from == kAnyRank ? others : 1U << from;
  return detail::ByFirst<kScope>([&] {
    return detail::SpinUntil(view, detail::Needs::kAny,
                             [&] { return detail::Holds(detail::Load(signal), compare, value) ? 0U : awaited; });
  });
}

// One thread, warp or block of each rank meets the others at barrier `index`, which is below YALI_VIEW_BARRIERS and is
// often blockIdx.x. Each then sees what the others wrote before. On a rank, one scope at a time may use an index.
template <Scope kScope>
[[nodiscard]] __device__ __forceinline__ bool Barrier(const yaliDeviceView& view, unsigned index) {
  if (index >= YALI_VIEW_BARRIERS) return detail::Refuse<kScope>(view, view.rank);
  detail::Sync<kScope>();
  return detail::ByFirst<kScope>([&] {
    const uint64_t round = detail::NextRound(view, index);
    detail::Arrive(view, index, round);
    return detail::AwaitAll(view, index, round);
  });
}

// Every thread of one grid on each rank meets all the others. The grids may differ, but each must fit on its GPU all
// at once. On a rank, one grid at a time may use it.
[[nodiscard]] __device__ __forceinline__ bool GridBarrier(const yaliDeviceView& view) {
  constexpr unsigned kIndex = YALI_VIEW_BARRIERS;
  detail::Sync<Scope::kBlock>();
  return detail::ByFirst<Scope::kBlock>([&] {
    // All blocks read the same round, since the rank does not arrive until each has counted itself.
    const uint64_t round = detail::NextRound(view, kIndex);
    const unsigned last = gridDim.x * gridDim.y * gridDim.z - 1;
    detail::FenceRanks(view);  // Pairs with the fence in the last block's Arrive.
    if (atomicInc(&view.state->blocksArrived, last) == last) detail::Arrive(view, kIndex, round);
    return detail::AwaitAll(view, kIndex, round);
  });
}

}  // namespace yali::device

#endif  // YALI_DEVICE_CUH_
