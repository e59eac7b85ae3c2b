/// @file
/// Lets your own kernels read, write, signal and wait for other ranks. It is header-only, and needs C++17 and compute
/// capability 7.0.
///
/// A "symmetric" pointer is this rank's own pointer into memory from yaliMemAlloc. Together with a peer's rank, it
/// names the same offset in that peer's allocation. A typical exchange is:
///
///     rank 0                                  rank 1
///     Put(data, peer 1)
///     Signal(word, kSet, 1, peer 1) ------->  Wait(word, kEqual, 1, from 0)
///                                             reads the data
///
/// Every thread of a call's Scope must make the call, with the same arguments. A peer that you signal or wait for must
/// be running a kernel, or be about to. The communicator and the heap blocks must outlive every kernel that uses them.
///
/// If a call returns false, the communicator has failed: return from the kernel, and yaliCommSynchronize reports the
/// reason. A put, get or signal to an unreachable peer moves nothing, and gives yaliUnsupported. A rank or index out of
/// range, a pointer outside the heap and a misaligned signal give yaliInvalidArgument. Under YALI_ON_FAILURE=exit, a
/// failed call holds its kernel until the process has ended, for at most 60 s.
#ifndef YALI_DEVICE_CUH_
#define YALI_DEVICE_CUH_

#include "device.h"
#include "device_scope.cuh"
#include "device_wait.cuh"

namespace yali::device {

/// Says whether Signal stores its value or adds it.
enum class SignalOp { kSet, kAdd };

/// Says how Wait compares the signal (on the left) with the value. Both are unsigned.
enum class Compare { kEqual, kNotEqual, kGreater, kGreaterOrEqual, kLess, kLessOrEqual };

/// Pass this to Wait if any rank may be the one that signals.
constexpr int kAnyRank = -1;

/// Returns whether this rank can address the heap of `peer`. It is false for an invalid rank, and for every other rank
/// if the ranks communicate through pinned host memory.
__device__ __forceinline__ bool Reachable(const yaliDeviceView& view, int peer) {
  return peer >= 0 && peer < view.size && (view.reachable >> peer & 1U) != 0;
}

/// Returns the address of `peer`'s copy, for plain loads and stores. It returns null if the peer is not reachable or
/// `symmetric` is not in the heap, and never fails the communicator.
template <typename T>
__device__ __forceinline__ T* PeerPointer(const yaliDeviceView& view, T* symmetric, int peer) {
  const uint64_t offset =
      reinterpret_cast<uintptr_t>(symmetric) - reinterpret_cast<uintptr_t>(view.heapBases[view.rank]);
  return Reachable(view, peer) && offset < view.heapLimit ? reinterpret_cast<T*>(view.heapBases[peer] + offset)
                                                          : nullptr;
}

namespace detail {

// Fails the communicator over a bad argument. If the kernel merely returned, the host would take that for a success.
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

/// Copies from global or shared memory to `peer`'s heap. The scope is synchronised at the start and at the end, so any
/// of its threads may have written the source, and on return the source may be reused. The peer may read the bytes
/// after a later Signal or barrier of this scope.
///
/// Any size and alignment works. The two ranges must not overlap, and nothing checks that a range ends within its
/// block. For full bandwidth, give each of many blocks 16 KiB or more.
template <Scope kScope>
__device__ __forceinline__ bool Put(const yaliDeviceView& view, void* symmetric, const void* source, size_t bytes,
                                    int peer) {
  void* target = PeerPointer(view, symmetric, peer);
  if (bytes == 0 ? !Reachable(view, peer) : target == nullptr) return detail::Refuse<kScope>(view, peer);
  detail::CopyTogether<kScope>(target, source, bytes);
  return true;
}

/// Like Put, but copies from `peer`'s heap to global or shared memory. On return all of the scope may read the target.
template <Scope kScope>
__device__ __forceinline__ bool Get(const yaliDeviceView& view, void* target, const void* symmetric, size_t bytes,
                                    int peer) {
  const void* source = PeerPointer(view, symmetric, peer);
  if (bytes == 0 ? !Reachable(view, peer) : source == nullptr) return detail::Refuse<kScope>(view, peer);
  detail::CopyTogether<kScope>(target, source, bytes);
  return true;
}

/// Orders the scope's earlier loads and stores before its later ones, for all ranks. Only flags of your own need it:
/// put it before the flag's store and after its load, and make both volatile or atomic.
template <Scope kScope = Scope::kThread>
__device__ __forceinline__ void Fence(const yaliDeviceView& view) {
  detail::Sync<kScope>();
  detail::FenceRanks(view);
}

/// Sets or adds to `peer`'s copy of an aligned symmetric word, once for the whole scope. A Wait that sees the new value
/// also sees all that the scope wrote before, to any rank. With kAdd, that holds for every signal that went into the
/// sum.
///
/// Between GPUs, kAdd needs peer atomics (cudaDevP2PAttrNativeAtomicSupported), which NVLink has and PCIe may lack.
/// Yali does not check this. Without them, give each sender its own word and use kSet.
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

/// Calls Put, and then Signal.
template <Scope kScope>
__device__ __forceinline__ bool PutSignal(const yaliDeviceView& view, void* symmetric, const void* source, size_t bytes,
                                          uint64_t* signal, SignalOp op, uint64_t value, int peer) {
  return Put<kScope>(view, symmetric, source, bytes, peer) && Signal<kScope>(view, signal, op, value, peer);
}

/// Waits until this rank's `signal` satisfies `compare` with `value`. Graph capture freezes a kernel's arguments, so in
/// a graph read `value` from memory. A wait whose condition already holds succeeds even after a failure.
///
/// The wait fails after an abort, at the time-out (yaliTimeout, which names `from`), or when `from` has exited or died
/// (yaliPeerFailed). A signal that `from` sent before it left still counts. With kAnyRank, a time-out names all other
/// ranks, and the wait gives up early only once all of them have gone, so name the rank where you can. These checks
/// start after 0.1 ms, and repeat at least once a millisecond. A long wait logs no warning before its time-out.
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

/// Synchronises one thread, warp or block of each rank. `index` is below YALI_VIEW_BARRIERS, and is often blockIdx.x.
/// Afterwards each sees what the others wrote before the barrier. On a rank, only one scope at a time may use an index.
/// It fails as Wait does, and names the ranks that have not arrived.
///
/// Barriers keep their counts in memory, so they never need a reset, and graphs can replay them. They also work when
/// the peers' heaps are not reachable.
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

/// Synchronises every thread of one grid on each rank. The grids may differ in size, but all blocks of each must be
/// resident at once. On a rank, only one grid at a time may use it.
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
