// One-shot between spinning kernels. Inputs travel as cells, beside the headers, so a call costs one trip and no fence.
//
// A block's first warp exchanges the headers. Each other thread has the same words of every block, in all buffers.
#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/letters.cuh"
#include "kernels/cuda/totals.cuh"
#include "kernels/one_shot.h"

namespace yali {
namespace {

constexpr uint32_t kWordBytes = sizeof(uint64_t);
constexpr int kMost = kMaxOneShotGpuRanks;

struct Shot {
  OneShot partners;
  uint32_t bytes;        // Of a block.
  uint32_t whole_bytes;  // Those of them that lie in whole, aligned words in every block.
  bool counts;           // As a call.
};

// Out of line, these two keep the usual path short.
__device__ __noinline__ uint64_t LoadBytes(const char* from, uint32_t bytes) {
  uint64_t word = 0;
  for (uint32_t i = 0; i < Least(bytes, kWordBytes); ++i) word |= uint64_t{static_cast<uint8_t>(from[i])} << (8 * i);
  return word;
}

__device__ __noinline__ void StoreBytes(char* to, uint32_t bytes, uint64_t word) {
  for (uint32_t i = 0; i < Least(bytes, kWordBytes); ++i) to[i] = static_cast<char>(word >> (8 * i));
}

class Mover {
 public:
  // Its first word is on its way while the epoch is.
  __device__ Mover(const SpinView& view, const Work& work, const Shot& shot) : view_(view), work_(work), shot_(shot) {
    if (threadIdx.x >= kWarp && shot.partners.readers.count != 0 && First() < shot.bytes) {
      words_[0] = Load(work.send, First());
    }
  }

  __device__ static uint32_t First() { return (blockIdx.x * (blockDim.x - kWarp) + threadIdx.x - kWarp) * kWordBytes; }
  __device__ static uint32_t Step() { return gridDim.x * (blockDim.x - kWarp) * kWordBytes; }

  __device__ void PushAll(uint64_t epoch) {
    const Partners& readers = shot_.partners.readers;
    epoch_ = epoch;
    if (readers.count == 0) return;
#pragma unroll 1
    for (uint32_t at = First(); at < shot_.bytes; at += Step()) {
      uint64_t word = at == First() ? words_[0] : Load(work_.send, at);
      char* inbox = reinterpret_cast<char*>(Inbox(readers.first, view_.gpu.rank, at));
#pragma unroll
      for (int i = 0; i < kMost; ++i) {
        if (i >= readers.count) break;
        if (i != 0 && readers.stride != 0) word = Load(work_.send + i * readers.stride, at);
        PutCell(reinterpret_cast<Cell*>(inbox + i * view_.inboxes.stride), {word, Stamp(epoch_)});
      }
    }
  }

  // Returns a bit for each writer, from the first, whose word has not come yet.
  __device__ uint32_t Collect(uint32_t at) {
    const Partners& writers = shot_.partners.writers;
    if (at >= shot_.bytes) return 0;
    const char* inbox = reinterpret_cast<const char*>(Inbox(view_.gpu.rank, writers.first, at));
    Cell cells[kMost];
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
      cells[i] = {0, Stamp(epoch_)};
      if (i < writers.count) cells[i] = PeekCell(reinterpret_cast<const Cell*>(inbox + i * view_.inbox_bytes));
    }
    uint32_t missing = 0;
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
      words_[i] = cells[i].word;
      missing |= cells[i].stamp != Stamp(epoch_) ? 1U << i : 0;
    }
    return missing;
  }

  // Of what Collect found.
  __device__ void Deliver(uint32_t at, const uint64_t* scalars) {
    const Partners& writers = shot_.partners.writers;
    if (work_.op == RedOp::kCopy) {
#pragma unroll 1
      for (int index = 0; index < writers.count; ++index) Store(work_.recv + index * writers.stride, at, Next());
      return;
    }
    const Math math{work_.type, work_.op, scalars};
    uint64_t result = 0;
    VisitReduction(math, [&](auto reduction) {
      using R = decltype(reduction);
      Totals<R, uint64_t> totals;
      totals.template Take<true>(Next(), R::Scalar(math, 0));
#pragma unroll 1
      for (int index = 1; index < writers.count; ++index) totals.template Take<false>(Next(), R::Scalar(math, index));
      result = totals.Finish(writers.count);
    });
    Store(work_.recv, at, result);
  }

 private:
  __device__ Cell* Inbox(int reader, int writer, uint32_t at) const {
    const uint32_t inbox = static_cast<uint32_t>(epoch_ % 2) * view_.gpu.size + writer;
    return reinterpret_cast<Cell*>(view_.inboxes.At(reader) + inbox * view_.inbox_bytes) + at / kWordBytes;
  }

  __device__ uint64_t Load(const char* block, uint32_t at) const {
    return at < shot_.whole_bytes ? BitCast<uint64_t>(__ldcg(reinterpret_cast<const uint2*>(block + at)))
                                  : LoadBytes(block + at, shot_.bytes - at);
  }

  __device__ void Store(char* block, uint32_t at, uint64_t word) const {
    at < shot_.whole_bytes ? __stcg(reinterpret_cast<uint2*>(block + at), BitCast<uint2>(word))
                           : StoreBytes(block + at, shot_.bytes - at, word);
  }

  // The words move up, since an index that is not a constant would take them out of the registers.
  __device__ uint64_t Next() {
    const uint64_t word = words_[0];
#pragma unroll
    for (int i = 1; i < kMost; ++i) words_[i - 1] = words_[i];
    return word;
  }

  const SpinView& view_;
  const Work& work_;
  const Shot& shot_;
  uint64_t epoch_ = 0;
  uint64_t words_[kMost] = {};
};

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    OneShotKernel(const __grid_constant__ SpinView view, const __grid_constant__ Work work,
                  const __grid_constant__ Shot shot) {
  // After these, a thread leaves the polling to the first warp, so that a late rank finds the memory free.
  constexpr int kEagerLooks = 8;
  __shared__ uint64_t scalars[kMaxGpuRanks];
  SpinState& state = *view.state;
  AwaitLastKernel();
  Mover mover(view, work, shot);
  const uint64_t epoch = Peek(&state.clock) >> kEpochShift;
  bool failed = Peek(&state.failed) != 0;
  const Letters letters(view, work.header.signature, epoch, blockIdx.x);
  const bool moves = threadIdx.x >= kWarp;
  uint32_t missing = 0;
  if (moves) {
    if (!failed) mover.PushAll(epoch);
#pragma unroll 1
    for (int look = 0; look == 0 || (missing != 0 && look < kEagerLooks); ++look)
      missing = mover.Collect(Mover::First());
  } else if (failed = __any_sync(kWholeWarp, failed) != 0; !failed) {
    // A gate stands between other kernels, whose writes it publishes. Pairs with the acquire in AwaitHeaders.
    if (shot.bytes == 0 && !view.gpu.one_gpu) Fence(Scope::kSystem);
    letters.Announce(CurrentHeader(work));
    Header header{};
    failed = !letters.AwaitHeaders(header);
    scalars[threadIdx.x] = header.scalar;
  }
  if (__syncthreads_or(failed ? 1 : 0) != 0) return;
  AdmitNextKernel();
  if (threadIdx.x == 0) {
    AdvanceClock(state);
    if (!shot.counts) ++state.uncounted;
  }
  if (!moves || shot.partners.writers.count == 0) return;

  // A rank that needs nothing of the others can finish before their words have come here.
  const Waiter waiter{&view, epoch, work.header.signature, true};
  bool collected = __all_sync(kWholeWarp, missing == 0) != 0;
#pragma unroll 1
  for (uint32_t at = Mover::First(); at - threadIdx.x % kWarp * kWordBytes < shot.bytes; at += Mover::Step()) {
    const auto look = [&] { return AnyOfWarp(mover.Collect(at)) << shot.partners.writers.first; };
    if (!collected && !SpinUntil(waiter, true, look)) return;
    collected = false;
    if (at < shot.bytes) mover.Deliver(at, scalars);
  }
}

cudaError_t Launch(const SpinView& view, const Work& work, const Shot& shot, unsigned blocks, cudaStream_t stream) {
  const uint64_t movers = RoundUp(DivideUp(shot.bytes, uint64_t{kWordBytes} * blocks), kWarp);
  const auto threads = static_cast<unsigned>(std::min<uint64_t>(kWarp + movers, kBlockThreads));
  return LaunchKernel(OneShotKernel, {blocks, threads, stream, view.overlaps}, view, work, shot);
}

}  // namespace

cudaError_t LoadOneShotKernel(SpinView& view) { return LoadKernels(&view.overlaps, OneShotKernel); }

cudaError_t LaunchOneShot(const SpinView& view, const Work& work, cudaStream_t stream) {
  const OneShot partners = OneShotOf(work.plan, view.gpu.rank);
  const auto bytes = static_cast<uint32_t>(work.plan.block_bytes);
  const uint64_t bits = reinterpret_cast<uintptr_t>(work.send) | reinterpret_cast<uintptr_t>(work.recv) |
                        partners.readers.stride | partners.writers.stride;
  const uint32_t whole_bytes = bits % kWordBytes == 0 ? bytes / kWordBytes * kWordBytes : 0;
  return Launch(view, work, {partners, bytes, whole_bytes, true}, work.schedule.lanes, stream);
}

cudaError_t LaunchHeaderRound(const SpinView& view, const Work& work, bool last, cudaStream_t stream) {
  return Launch(view, work, {{}, 0, 0, last}, 1, stream);
}

}  // namespace yali
