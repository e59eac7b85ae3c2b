// The exchange of the one-shot kernels, for small calls between spinning kernels. See protocol/one_shot.h for the idea.
//
// Each rank pushes its input into its peers' LL buffers as LLPackets, which carry their own flags. The data travels at
// the same time as the headers, so a call costs one trip and no fence.
//
//   first warp                     other warps                        each peer
//   PublishHeader -------------------------------------------------->
//                                  Push(kFirstPart) ---------------->
//   AwaitHeaders <---------------------------------------------------  header
//   ---------------- __syncthreads ----------------
//                                  Push(kRest), if any ------------->  (see LLLayout)
//                                  PollPackets <---------------------  packets
//                                  the consumer, such as WriteResult
//
// A thread handles the same offsets in the send and the receive buffer, and has pushed all of them before it writes
// any. That makes a call in place safe.
#ifndef YALI_KERNELS_CUDA_PRIMITIVES_ONE_SHOT_EXCHANGE_CUH_
#define YALI_KERNELS_CUDA_PRIMITIVES_ONE_SHOT_EXCHANGE_CUH_

#include "kernels/cuda/primitives/accumulator.cuh"
#include "kernels/cuda/primitives/launch.cuh"
#include "kernels/cuda/primitives/peer_sync.cuh"
#include "kernels/protocol/one_shot.h"

namespace yali {

constexpr uint32_t kWordBytes = sizeof(uint64_t);
static_assert(kOneShotSegmentBytes == kWarp * kWordBytes);

// The host computes the addresses, because every instruction in the kernel adds to the call's latency.
struct OneShotArgs {
  struct Push {
    const char* block;
    char* buffer;
  };

  Push pushes[kMaxOneShotGpuRanks - 1];  // One for each peer that reads this rank's input.
  int push_count;
  bool one_block;         // Whether all of those read the same block.
  PeerRange writers;      // The ranks whose inputs make up this rank's result.
  int own_index;          // This rank's place among them. It is kMaxOneShotGpuRanks if it has none.
  int peer_writers;       // The number of the others.
  const char* own_block;  // This rank's share of its own result, which does not pass through an LL buffer.
  char* incoming;         // The first of the other writers' buffers, which are consecutive.
  uint32_t bytes;         // The size of one block of the plan.
  uint32_t whole_bytes;   // This many of those bytes lie in whole, aligned words in every block.
  uint32_t lanes;         // Each lane exchanges headers, in a sync row of its own.
  bool counts_as_call;    // This is false for a header round in the middle of a call.
};

// These two handle unaligned words and tails. They are not inlined, to keep the usual path short.
static __device__ __noinline__ uint64_t LoadBytes(const char* from, uint32_t bytes) {
  uint64_t word = 0;
  for (uint32_t i = 0; i < Least(bytes, kWordBytes); ++i) word |= uint64_t{static_cast<uint8_t>(from[i])} << (8 * i);
  return word;
}

static __device__ __noinline__ void StoreBytes(char* to, uint32_t bytes, uint64_t word) {
  for (uint32_t i = 0; i < Least(bytes, kWordBytes); ++i) to[i] = static_cast<char>(word >> (8 * i));
}

__device__ __forceinline__ uint64_t LoadWord(const char* address) {
  return BitCast<uint64_t>(__ldcg(reinterpret_cast<const uint2*>(address)));
}

__device__ __forceinline__ void StoreWord(char* address, uint64_t word) {
  __stcg(reinterpret_cast<uint2*>(address), BitCast<uint2>(word));
}

// Returns the LL buffer in which `reader` gets the packets of another rank.
YALI_PORTABLE char* LLBufferOf(const SpinView& view, int reader, int writer) {
  return view.ll_buffers.At(reader) + view.ll.PeerStride() * (writer - (writer > reader ? 1 : 0));
}

// Returns the packet in that buffer which holds the writer's word at offset `at`.
template <typename Shape>
__device__ __forceinline__ LLPacket* PacketAt(const SpinView& view, char* buffer, uint64_t epoch, uint32_t at) {
  const uint32_t skipped = epoch % 2 == 0 && Shape::Alternates(view, at) ? 0 : view.ll.alternating_bytes;
  return reinterpret_cast<LLPacket*>(buffer + (skipped + 2 * at));
}

enum class LLPart : uint8_t { kFirstPart, kRest };

// What one instance of a one-shot kernel is compiled for. A segment is what a warp loads with one instruction, here a
// word for each thread. A span is the consecutive segments that a warp handles at once. Ranks need not agree on the
// shape, since the packets are the same.
template <int kMaxRanks, int kSpanSegments, bool kOnlyWholeWords = true>
struct OneShotShape {
  static constexpr int kRanks = kMaxRanks;
  static constexpr int kSegments = kSpanSegments;
  static constexpr bool kWholeWords = kOnlyWholeWords;
  static constexpr uint32_t kSpanBytes = kSegments * kOneShotSegmentBytes;

  // Does what LLLayout::Alternates does. With more than two ranks the whole buffer alternates, so the shapes that serve
  // only those skip the test.
  __device__ static bool Alternates(const SpinView& view, uint32_t at) {
    return (kRanks > 2 && kWholeWords) || view.ll.Alternates(at);
  }
};

// This shape serves any number of ranks, and any alignment.
using UnalignedShape = OneShotShape<kMaxOneShotGpuRanks, 1, false>;

// One thread's share of the data exchange.
template <typename Shape>
class LLTransfer {
 public:
  static constexpr int kRanks = Shape::kRanks;
  static constexpr int kSegments = Shape::kSegments;
  static constexpr uint32_t kSpanBytes = Shape::kSpanBytes;

  // Starts the loads of the thread's first words, so that they overlap the load of the epoch.
  __device__ LLTransfer(const SpinView& view, const CollectiveOp& call, const OneShotArgs& args)
      : view_(view), call_(call), args_(args) {
    if (threadIdx.x >= kWarp) LoadInputs(First());
  }

  // The offset of the thread's word in the first segment of its first span, and the distance between its spans.
  __device__ static uint32_t First() {
    return (blockIdx.x * DataWarps() + threadIdx.x / kWarp - 1) * kSpanBytes + threadIdx.x % kWarp * kWordBytes;
  }
  __device__ static uint32_t Stride() { return gridDim.x * DataWarps() * kSpanBytes; }

  // Pushes the thread's spans up to the end of `part`, and starts to load the next. The first part of an LL buffer
  // holds a whole number of spans, unless it is the whole buffer.
  __device__ void Push(uint64_t epoch, LLPart part) {
    epoch_ = epoch;
#pragma unroll 1
    while (next_ < args_.bytes && (part == LLPart::kRest || Shape::Alternates(view_, next_))) {
      ForEachWord(next_, [&](uint64_t(&words)[kRanks], uint32_t offset) {
#pragma unroll
        for (int i = 0; i < kRanks - 1; ++i) {
          if (i >= args_.push_count) break;
          StoreLLPacket(PacketAt<Shape>(view_, args_.pushes[i].buffer, epoch_, offset),
                        {args_.one_block ? words[0] : words[i], EpochFlag(epoch_)});
        }
      });
      next_ += Stride();
      LoadInputs(next_);
    }
  }

  // Loads the writers' words of the span at `at`. Returns the mask of the ranks whose words have not all arrived.
  __device__ uint32_t PollPackets(uint32_t at) {
    // Nothing is decoded until all loads have been issued, since the first use of one would hold up the next.
    WordPair stored[kSegments][kRanks - 1];
    uint64_t own[kSegments];
#pragma unroll
    for (int segment = 0; segment < kSegments; ++segment) {
      const uint32_t offset = at + segment * kOneShotSegmentBytes;
      const bool present = offset < args_.bytes;
      own[segment] = present && args_.own_index < kRanks ? Load(args_.own_block, offset) : 0;
      const char* packet = reinterpret_cast<char*>(PacketAt<Shape>(view_, args_.incoming, epoch_, offset));
#pragma unroll
      for (int i = 0; i < kRanks - 1; ++i, packet += view_.ll.PeerStride()) {
        stored[segment][i] = present && i < args_.peer_writers ? LoadPair(packet) : WordPair{0, EpochFlag(epoch_)};
      }
    }
    uint32_t missing = 0;
#pragma unroll
    for (int segment = 0; segment < kSegments; ++segment) {
      const auto packet = [&](int i) { return DecodeLLPacket(stored[segment][i]); };
#pragma unroll
      for (int i = 0; i < kRanks - 1; ++i) missing |= packet(i).flag != EpochFlag(epoch_) ? 1U << i : 0;
#pragma unroll
      for (int i = 0; i < kRanks; ++i) {
        words_[segment][i] = i == args_.own_index  ? own[segment]
                             : i < args_.own_index ? packet(Least(i, kRanks - 2)).data
                                                   : packet(i == 0 ? 0 : i - 1).data;
      }
    }
    // So far the bits count only the other writers. Adding those after this rank once more shifts them up by one.
    const uint32_t after_own = missing >> args_.own_index << args_.own_index;
    return (missing + after_own) << args_.writers.first;
  }

  // Copies or reduces the words that PollPackets last loaded into the receive buffer.
  __device__ void WriteResult(uint32_t at, const uint64_t* scalars) {
    if (call_.op == RedOp::kCopy) {
#pragma unroll 1
      for (int index = 0; index < args_.writers.count; ++index) {
        ForEachWord(at, [&](uint64_t(&words)[kRanks], uint32_t offset) {
          Store(call_.recv + index * args_.writers.stride, offset, Pop(words));
        });
      }
      return;
    }
    const ReduceSpec spec{call_.type, call_.op, scalars};
    VisitReduction(spec, [&]<typename R>(R) { ReduceSpan<R>(spec); });
    ForEachWord(at, [&](uint64_t(&words)[kRanks], uint32_t offset) { Store(call_.recv, offset, words[0]); });
  }

  // Returns the reduction of the words that PollPackets last loaded from one segment.
  template <typename R>
  __device__ __forceinline__ uint64_t Reduce(int segment, const ReduceSpec& spec) {
    const int count = args_.writers.count;
    Accumulator<R, uint64_t> totals;
    if constexpr (R::kTree) {
      totals.TakeTree(words_[segment], count);
    } else {
      totals.template Take<true>(Pop(words_[segment]), R::Scalar(spec, 0));
#pragma unroll(kCommon <R> || kRanks == 2 ? kRanks : 1)
      for (int index = 1; index < kRanks; ++index) {
        if (index >= count) break;
        totals.template Take<false>(Pop(words_[segment]), R::Scalar(spec, index));
      }
    }
    return totals.Finish(count);
  }

  __device__ uint64_t epoch() const { return epoch_; }

 private:
  __device__ static uint32_t DataWarps() { return blockDim.x / kWarp - 1; }

  // Leaves each segment's reduction in its first word.
  template <typename R>
  __device__ __forceinline__ void ReduceSpan(const ReduceSpec& spec) {
#pragma unroll
    for (int segment = 0; segment < kSegments; ++segment) words_[segment][0] = Reduce<R>(segment, spec);
  }

  // Calls `function(words, offset)` for each of the thread's offsets in the span at `at` that lies in the block.
  template <typename Function>
  __device__ __forceinline__ void ForEachWord(uint32_t at, const Function& function) {
#pragma unroll
    for (int segment = 0; segment < kSegments; ++segment) {
      const uint32_t offset = at + segment * kOneShotSegmentBytes;
      if (offset < args_.bytes) function(words_[segment], offset);
    }
  }

  __device__ __forceinline__ void LoadInputs(uint32_t at) {
    const int blocks = args_.one_block ? Least(args_.push_count, 1) : args_.push_count;
    ForEachWord(at, [&](uint64_t(&words)[kRanks], uint32_t offset) {
#pragma unroll
      for (int i = 0; i < kRanks - 1; ++i) {
        if (i >= blocks) break;
        words[i] = Load(args_.pushes[i].block, offset);
      }
    });
  }

  __device__ uint64_t Load(const char* block, uint32_t at) const {
    return Shape::kWholeWords || at < args_.whole_bytes ? LoadWord(block + at)
                                                        : LoadBytes(block + at, args_.bytes - at);
  }

  __device__ void Store(char* block, uint32_t at, uint64_t word) const {
    Shape::kWholeWords || at < args_.whole_bytes ? StoreWord(block + at, word)
                                                 : StoreBytes(block + at, args_.bytes - at, word);
  }

  // Removes the first word. The others shift down, since a variable index would move the array out of registers.
  __device__ __forceinline__ static uint64_t Pop(uint64_t (&words)[kRanks]) {
    const uint64_t word = words[0];
#pragma unroll
    for (int i = 1; i < kRanks; ++i) words[i - 1] = words[i];
    return word;
  }

  const SpinView& view_;
  const CollectiveOp& call_;
  const OneShotArgs& args_;
  uint64_t epoch_ = 0;
  uint32_t next_ = First();  // The span that Push takes next. Until all are pushed, `words_` holds its inputs.
  uint64_t words_[kSegments][kRanks] = {};
};

// Runs the exchange. All threads call it, after AwaitPreviousKernel. Each warp calls `consume(transfer, at, scalars)`
// as its spans arrive, on the threads whose offset `at` lies in the block. Returns true in a warp that has done so for
// all its spans.
template <typename Shape, typename Consumer>
__device__ __forceinline__ bool ExchangeOneShot(const SpinView& view, const CollectiveOp& call, const OneShotArgs& args,
                                                const Consumer& consume) {
  using Transfer = LLTransfer<Shape>;
  // After this many polls a thread leaves the waiting to the first warp, so that polling does not use up the memory
  // bandwidth while a rank is late.
  constexpr int kEagerPolls = 8;
  __shared__ uint64_t scalars[kMaxGpuRanks];
  SpinState& state = *view.state;
  Transfer transfer(view, call, args);
  const uint64_t epoch = LoadRelaxed(&state.epoch_counter) >> kEpochShift;
  bool failed = LoadRelaxed(&state.failed) != 0;
  const bool moves_data = threadIdx.x >= kWarp;
  const bool has_rest = args.bytes != 0 && !Shape::Alternates(view, args.bytes - 1);
  uint32_t missing = ~0U;
  if (moves_data) {
    if (!failed) transfer.Push(epoch, LLPart::kFirstPart);
#pragma unroll 1
    for (int poll = 0; !has_rest && (poll == 0 || (missing != 0 && poll < kEagerPolls)); ++poll)
      missing = transfer.PollPackets(Transfer::First());
  } else if (failed = __any_sync(kWholeWarp, failed) != 0; !failed) {
    // A header round is a barrier between other kernels, and publishes their writes. Pairs with the acquire in
    // AwaitHeaders.
    if (args.bytes == 0 && !view.gpu.one_gpu) Fence(Scope::kSystem);
    Header header = CurrentHeader(call);
    const auto sync = [&](uint32_t lane) { return PeerSync(view, call.header.signature, epoch, lane); };
#pragma unroll 1
    for (uint32_t lane = blockIdx.x; lane < args.lanes; lane += gridDim.x) sync(lane).PublishHeader(header);
#pragma unroll 1
    for (uint32_t lane = blockIdx.x; lane < args.lanes && !failed; lane += gridDim.x) {
      failed = !sync(lane).AwaitHeaders(header);
    }
    scalars[threadIdx.x] = header.scalar;
  }
  if (__syncthreads_or(failed ? 1 : 0) != 0) return false;
  AllowNextKernel();
  if (threadIdx.x == 0) {
    AdvanceEpoch(state);
    if (!args.counts_as_call) ++state.extra_epochs;
  }
  if (moves_data && has_rest) transfer.Push(epoch, LLPart::kRest);
  if (!moves_data || args.writers.count == 0) return false;

  // A rank that needs no data from the others may finish and exit before their words arrive here. So only the exit of a
  // rank whose words are missing fails this wait.
  const WaitContext context{&view, epoch, call.header.signature, true};
  bool collected = __all_sync(kWholeWarp, missing == 0) != 0;
#pragma unroll 1
  for (uint32_t at = Transfer::First(); at - threadIdx.x % kWarp * kWordBytes < args.bytes; at += Transfer::Stride()) {
    const auto poll = [&] { return OrOverWarp(transfer.PollPackets(at)); };
    if (!collected && !SpinUntil(context, true, poll)) return false;
    collected = false;
    if (at < args.bytes) consume(transfer, at, scalars);
  }
  return true;
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_PRIMITIVES_ONE_SHOT_EXCHANGE_CUH_
