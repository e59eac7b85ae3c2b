// The two spinning kernels of an all-to-all with device counts. The small one pushes LL packets, as one-shot does. In
// the large one, each rank pulls its rows. Every lane takes an equal piece of each block, in as many steps as that
// needs.
//
//   this rank's lane                                 the same lane of each peer
//   stages chunk 0 for each peer
//   header, with the peer's count ---------------->
//          <---------------------------------------  header
//   for each step s:
//     if s > 0:  <---------------------------------  gating >= s
//     stages chunk s + 1, and pulls chunk s
//     gating = s + 1, or kFinished after its last ->
//          <---------------------------------------  gating = kFinished
//
// Ranks may need different numbers of steps, and kFinished stands for all those that a rank does not need.
#include "kernels/cuda/algorithms/device_counts.h"
#include "kernels/cuda/primitives/control_warp.cuh"
#include "kernels/cuda/primitives/one_shot_launch.cuh"

namespace yali {
namespace {

constexpr uint32_t kFinished = ~0U;

// The blocks of one buffer, as a whole warp sees them. Thread r of the warp has rank r's block.
struct Blocks {
  __device__ Blocks(const DeviceCounts& counts, uint64_t count) {
    const uint64_t rows = Least(count, counts.capacity + 1);
    uint64_t end = rows;
#pragma unroll
    for (unsigned distance = 1; distance < kWarp; distance *= 2) {
      const uint64_t before = __shfl_up_sync(kWholeWarp, end, distance);
      if (threadIdx.x % kWarp >= distance) end += before;
    }
    fit = __all_sync(kWholeWarp, end <= counts.capacity) != 0;
    bytes = rows * counts.row_bytes;
    offset = (end - rows) * counts.row_bytes;
  }

  uint64_t offset;
  uint64_t bytes;
  bool fit;  // If this is false, the other fields mean nothing.
};

__device__ __forceinline__ uint64_t LoadSendCount(const SpinView& view, const CollectiveOp& call) {
  const int rank = static_cast<int>(threadIdx.x % kWarp);
  return rank < view.gpu.size ? LoadRelaxed(&call.counts.send[rank]) : 0;
}

__device__ bool FailUnlessFit(const SpinView& view, const PeerSync& sync, const Blocks& blocks) {
  if (!blocks.fit) GiveUp(sync.wait_context(), WaitResult::kBadCounts, RankBit(view.gpu.rank), true);
  return blocks.fit;
}

// Says in which rank's block a byte of a small buffer lies, and where in it.
struct Place {
  int rank;
  uint32_t within;
};

// Calls `function(at, place, present)` on the whole warp for each of its words of `blocks`, until that returns false.
template <typename Shape, typename Function>
__device__ __forceinline__ void ForEachWord(const Blocks& blocks, const Function& function) {
  static_assert(Shape::kSegments == 1);
  using Transfer = LLTransfer<Shape>;
  const auto own_end = static_cast<uint32_t>(blocks.offset + blocks.bytes);
  const uint32_t end = __shfl_sync(kWholeWarp, own_end, kWarp - 1);
#pragma unroll 1
  for (uint32_t at = Transfer::First(); at - threadIdx.x % kWarp * kWordBytes < end; at += Transfer::Stride()) {
    Place place{0, at};
#pragma unroll
    for (int rank = 0; rank < Shape::kRanks - 1; ++rank) {
      const uint32_t block_end = __shfl_sync(kWholeWarp, own_end, rank);
      if (at >= block_end) place = {rank + 1, at - block_end};
    }
    if (!function(at, place, at < end)) return;
  }
}

// The first warp's part in a one-shot. It leaves the receive counts in `received`.
__device__ bool ExchangeCounts(const SpinView& view, const CollectiveOp& call, uint64_t epoch, uint64_t count,
                               const Blocks& sent, uint64_t* received) {
  const auto sync = [&](uint32_t lane) { return PeerSync(view, call.header.signature, epoch, lane); };
  if (!FailUnlessFit(view, sync(0), sent)) return false;
  Header header = call.header;
  header.scalar = count;
#pragma unroll 1
  for (uint32_t lane = blockIdx.x; lane < call.schedule.lanes; lane += gridDim.x) sync(lane).PublishHeader(header);
#pragma unroll 1
  for (uint32_t lane = blockIdx.x; lane < call.schedule.lanes; lane += gridDim.x) {
    if (!sync(lane).AwaitHeaders(header)) return false;
  }
  received[threadIdx.x] = sync(0).HasPeer() ? header.scalar : 0;
  if (!FailUnlessFit(view, sync(0), Blocks(call.counts, received[threadIdx.x]))) return false;
  if (blockIdx.x != 0) return true;
  sync(0).SignalWithoutFence(Flag::kGating, kFinished);  // It says only that this rank's counts fit.
  if (sync(0).HasPeer()) call.counts.recv[threadIdx.x] = static_cast<int64_t>(header.scalar);
  return true;
}

// Every row consists of whole words. Shape::kWholeWords says whether this rank's buffers begin on one.
template <typename Shape>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    CountsOneShotKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call) {
  __shared__ uint64_t received_counts[kWarp];
  SpinState& state = *view.state;
  const int rank = view.gpu.rank;
  const bool moves_data = threadIdx.x >= kWarp;
  const auto load = [&](uint32_t at) {
    return Shape::kWholeWords ? LoadWord(call.send + at) : LoadBytes(call.send + at, kWordBytes);
  };
  AwaitPreviousKernel();
  // The whole capacity may be read, so the loads of the first two words need not wait for the counts.
  const uint32_t first = LLTransfer<Shape>::First();
  const uint32_t second = first + LLTransfer<Shape>::Stride();
  const uint64_t first_word = moves_data && first < call.plan.block_bytes ? load(first) : 0;
  const uint64_t second_word = moves_data && second < call.plan.block_bytes ? load(second) : 0;
  const uint64_t count = LoadSendCount(view, call);
  const uint64_t epoch = LoadRelaxed(&state.epoch_counter) >> kEpochShift;
  bool failed = AnyThread(LoadRelaxed(&state.failed) != 0);
  const Blocks sent(call.counts, count);
  const auto push = [&](LLPart part) {
    ForEachWord<Shape>(sent, [&](uint32_t at, Place place, bool present) {
      if (!present || place.rank == rank || Shape::Alternates(view, place.within) != (part == LLPart::kFirstPart))
        return true;
      const uint64_t word = at == first ? first_word : at == second ? second_word : load(at);
      StoreLLPacket(PacketAt<Shape>(view, LLBufferOf(view, place.rank, rank), epoch, place.within),
                    {word, EpochFlag(epoch)});
      return true;
    });
  };
  if (!moves_data) {
    failed = failed || !ExchangeCounts(view, call, epoch, count, sent, received_counts);
  } else if (!failed && sent.fit) {
    push(LLPart::kFirstPart);
  }
  if (__syncthreads_or(failed ? 1 : 0) != 0) return;
  AllowNextKernel();
  if (threadIdx.x == 0) AdvanceEpoch(state);
  if (!moves_data) {
    if (blockIdx.x == 0) PeerSync(view, call.header.signature, epoch, 0).Await(Flag::kGating, kFinished);
    return;
  }
  if (AnyThread(sent.bytes != 0 && !Shape::Alternates(view, sent.bytes - 1))) push(LLPart::kRest);

  const Blocks received(call.counts, received_counts[threadIdx.x % kWarp]);
  const uint32_t own_offset = __shfl_sync(kWholeWarp, static_cast<uint32_t>(sent.offset), rank);
  ForEachWord<Shape>(received, [&](uint32_t at, Place place, bool present) {
    const bool own = present && place.rank == rank;
    LLPacket packet{own ? load(own_offset + place.within) : 0, EpochFlag(epoch)};
    const auto poll = [&] {
      if (present && !own) {
        packet = LoadLLPacket(PacketAt<Shape>(view, LLBufferOf(view, rank, place.rank), epoch, place.within));
      }
      return OrOverWarp(packet.flag == EpochFlag(epoch) ? 0 : RankBit(place.rank));
    };
    if (!SpinUntil({&view, epoch, call.header.signature, true}, true, poll)) return false;
    if (!present) return true;
    Shape::kWholeWords ? StoreWord(call.recv + at, packet.data) : StoreBytes(call.recv + at, kWordBytes, packet.data);
    return true;
  });
}

struct BlockCopy {
  const char* from;
  char* to;
  uint64_t bytes;
};

struct PullShared {
  TaskQueue queue;
  BlockCopy copies[kMaxGpuRanks];
};

// One lane of the large kernel. Only the control warp uses it, and thread r deals with rank r.
class PullLane {
 public:
  __device__ PullLane(const SpinView& view, const CollectiveOp& call, PullShared& shared, const ControlWarp& control,
                      uint64_t epoch, uint32_t lane)
      : view_(view),
        call_(call),
        shared_(shared),
        control_(control),
        sync_(view, call.header.signature, epoch, lane),
        lane_(lane) {}

  __device__ bool Open(uint64_t count) {
    const GpuView& gpu = view_.gpu;
    const Blocks sent(call_.counts, count);
    if (!FailUnlessFit(view_, sync_, sent)) return false;
    const bool stages = call_.header.send == kStaged;
    const bool own = peer() == gpu.rank;
    out_ = call_.send + sent.offset + PieceOffset(sent.bytes);
    out_bytes_ = stages && !own ? PieceBytes(sent.bytes) : 0;
    Stage(0);
    Header header = call_.header;
    header.scalar = count;
    if (IsZeroCopy(header.send) && count != 0) header.send += sent.offset;
    control_.Wait();
    if (stages || !gpu.one_gpu) Fence(sync_.scope());  // Pairs with the acquire in AwaitHeaders.
    sync_.PublishHeader(header);
    if (!sync_.AwaitHeaders(header)) return false;

    const Blocks received(call_.counts, sync_.HasPeer() ? header.scalar : 0);
    if (!FailUnlessFit(view_, sync_, received)) return false;
    if (lane_ == 0 && sync_.HasPeer()) call_.counts.recv[peer()] = static_cast<int64_t>(header.scalar);
    BufferRef source{};
    const bool found = !sync_.HasPeer() || Resolve(header.send, gpu.regions, gpu.size, peer(), nullptr, source);
    if (const uint32_t stale = __ballot_sync(kWholeWarp, !found); stale != 0) {
      GiveUp(sync_.wait_context(), WaitResult::kStale, stale, true);
      return false;
    }
    in_staged_ = source.staged && !own;
    const uint64_t offset = PieceOffset(received.bytes);
    in_ = {own ? out_ : source.base + offset, call_.recv + received.offset + offset, PieceBytes(received.bytes)};
    return true;
  }

  __device__ bool Finish() const {
    // If no peer stages, the staging buffer sets no limit.
    const uint64_t step_bytes = AnyThread(in_staged_) ? call_.schedule.chunk_bytes : kMaxRegionBytes;
#pragma unroll 1
    for (uint32_t step = 0;; ++step) {
      const bool staged = Stage(step + 1);
      const char* from = in_staged_ ? Slot(peer(), view_.gpu.rank, step) : in_.from + step * step_bytes;
      Copy({from, in_.to + step * step_bytes, Overlap(in_.bytes, step * step_bytes, step_bytes)}, false);
      const bool last = !staged && !AnyThread(in_.bytes > (step + 1) * step_bytes);
      control_.Wait();
      // Lane::CombineChunk says why the last flag needs a check.
      if (last && view_.gpu.holds_streams && AnyRankGaveUp(view_.gpu)) {
        GiveUp(sync_.wait_context(), WaitResult::kNone, 0, true);
        return false;
      }
      const uint32_t value = last ? kFinished : step + 1;
      staged ? sync_.Signal(Flag::kGating, value) : sync_.SignalWithoutFence(Flag::kGating, value);
      if (!sync_.Await(Flag::kGating, value)) return false;
      if (last) return true;
    }
  }

 private:
  __device__ static int peer() { return static_cast<int>(threadIdx.x); }

  __device__ uint64_t PieceStride(uint64_t block) const { return RoundUp(DivideUp(block, call_.schedule.lanes), 128); }
  __device__ uint64_t PieceOffset(uint64_t block) const { return lane_ * PieceStride(block); }
  __device__ uint64_t PieceBytes(uint64_t block) const {
    return Overlap(block, PieceOffset(block), PieceStride(block));
  }

  // A lane has two staging slots for each reader, which its steps use in turn.
  __device__ char* Slot(int writer, int reader, uint32_t step) const {
    return view_.staging.At(writer) + ((lane_ * 2 + step % 2) * view_.gpu.size + reader) * call_.schedule.chunk_bytes;
  }

  // Returns whether there was anything to stage.
  __device__ bool Stage(uint32_t step) const {
    const uint64_t begin = step * call_.schedule.chunk_bytes;
    if (!AnyThread(begin < out_bytes_)) return false;
    Copy({out_ + begin, Slot(view_.gpu.rank, peer(), step), Overlap(out_bytes_, begin, call_.schedule.chunk_bytes)},
         true);
    return true;
  }

  // Starts the copies of all threads.
  __device__ void Copy(const BlockCopy& own, bool stages) const {
    __syncwarp();
    shared_.copies[peer()] = own;
    __syncwarp();
    control_.ForEach(view_.gpu.size, [&](const auto& task, int index) {
      const BlockCopy copy = shared_.copies[index];
      const BufferRef target{copy.to, stages};
      task.Copy(copy.from, BufferRefs(&target, {0, 1, 0, 0}, {}), copy.bytes);
    });
  }

  const SpinView& view_;
  const CollectiveOp& call_;
  PullShared& shared_;
  const ControlWarp& control_;
  const PeerSync sync_;
  const uint32_t lane_;
  const char* out_ = nullptr;  // This lane's piece of the block for the peer, and how much of it must be staged.
  uint64_t out_bytes_ = 0;
  BlockCopy in_{};  // Its piece of the block from the peer.
  bool in_staged_ = false;
};

__device__ void RunPullLanes(const SpinView& view, const CollectiveOp& call, PullShared& shared,
                             const ControlWarp& control) {
  AwaitPreviousKernel();
  const uint32_t failed = LoadRelaxed(&view.state->failed);
  const uint64_t count = LoadSendCount(view, call);
  const uint64_t epoch = __shfl_sync(kWholeWarp, threadIdx.x == 0 ? AdvanceEpoch(*view.state) : 0, 0);
  if (AnyThread(failed != 0)) return;
#pragma unroll 1
  for (uint32_t index = blockIdx.x; index < call.schedule.lanes; index += gridDim.x) {
    PullLane lane(view, call, shared, control, epoch, index);
    if (!lane.Open(count)) return;
    if (index + gridDim.x >= call.schedule.lanes) AllowNextKernel();
    if (!lane.Finish()) return;
  }
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    CountsPullKernel(const __grid_constant__ SpinView view, const __grid_constant__ CollectiveOp call) {
  __shared__ PullShared shared;
  if (threadIdx.x >= kWarp) return RunDataWarps<false>(shared.queue);
  const ControlWarp control(shared.queue);
  RunPullLanes(view, call, shared, control);
  control.Stop();
}

}  // namespace

cudaError_t LoadDeviceCountsKernels(SpinView& view) {
  const cudaError_t error = VisitShortShape(
      view, [&]<typename Shape>(Shape) { return LoadKernels(&view.overlaps, CountsOneShotKernel<Shape>); });
  return error != cudaSuccess ? error
                              : LoadKernels(&view.overlaps, CountsOneShotKernel<UnalignedShape>, CountsPullKernel);
}

cudaError_t LaunchCountsOneShot(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  const bool aligned =
      (reinterpret_cast<uintptr_t>(call.send) | reinterpret_cast<uintptr_t>(call.recv)) % kWordBytes == 0;
  const auto launch = [&]<typename Shape>(Shape) {
    const Grid grid = OneShotGrid(view, call.schedule.lanes, call.plan.block_bytes, Shape::kSpanBytes, stream);
    return LaunchKernel(CountsOneShotKernel<Shape>, grid, view, call);
  };
  return aligned ? VisitShortShape(view, launch) : launch(UnalignedShape{});
}

cudaError_t LaunchCountsPull(const SpinView& view, const CollectiveOp& call, cudaStream_t stream) {
  const Grid grid = SpinGrid(view, Least(call.schedule.lanes, view.max_thread_blocks), kBlockThreads, stream);
  return LaunchKernel(CountsPullKernel, grid, view, call);
}

}  // namespace yali
