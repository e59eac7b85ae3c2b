#include "runtime/engine/cuda/p2p_executor.h"

#include <algorithm>

#include "kernels/cuda/algorithms/eager_sendrecv.h"
#include "runtime/engine/cuda/stream_batch.h"

namespace yali {
namespace {

// A batch's sends come first, but its transfers to this rank itself come last.
bool HasSends(const P2pBatch& batch) { return batch.peer_ops.front().sends || batch.peer_ops.back().sends; }

Status Launch(const SendRecvView& view, const P2pBatch& batch, SendRecvLaunch launch, uint32_t max_blocks,
              cudaStream_t stream) {
  return Check(LaunchSendRecv(view, batch.view(), launch, std::min(batch.lanes, max_blocks), stream),
               "launch the kernel");
}

}  // namespace

Status P2pExecutor::Start(const GpuScratch& scratch, const GpuExecutor& executor) {
  static_assert(sizeof(SendRecvState) <= GpuScratch::kSendRecvStateBytes);
  state_ = reinterpret_cast<SendRecvState*>(scratch.sendrecv_state());
  const SpinView* collectives = executor.spin_view();
  stepped_ = collectives == nullptr;
  view_.waits = ViewForWaits(scratch, &state_->waits);
  view_.waits.overlaps = !stepped_ && collectives->overlaps;
  view_.p2p = {context_.rank(),
               context_.size(),
               tuning_.config,
               scratch.p2p_sync_slots(),
               executor.staging().Plus(tuning_.staging_offset),
               view_.waits.gpu.regions,
               state_->lanes,
               scratch.fifos()};
  view_.wakeups = scratch.rank_controls().Plus(offsetof(RankControl, p2p_wakeups));
  view_.collectives_failed = &(stepped_ ? view_.waits.state : collectives->state)->failed;
  YALI_TRY(Check(LoadEagerSendRecvKernel(), "load Yali's kernels on this GPU"));
  return Check(LoadSendRecvKernels(), "load Yali's kernels on this GPU");
}

uint64_t P2pExecutor::BytesReached(const TransferEnd& transfer) const {
  const Signature signature = transfer.signature;
  if (signature.sender() == signature.receiver() || tuning_.config.Buffers(signature)) return 0;
  return tuning_.staging_offset + tuning_.config.StagingBytes() * transfer.lanes * (context_.size() - 1);
}

// The host cannot know how often the kernel will block, so it allows one launch for each header, flag and record that
// peers may write. If that is too few, the last launch spins for the rest, which is slow but correct.
uint32_t P2pExecutor::CountLaunches(const P2pBatch& batch) const {
  // This many launches fit in a stream's queue, so a thread that drives several ranks does not block on the first.
  constexpr uint64_t kMaxLaunches = 256;
  uint64_t launches = 1;
  for (const TransferEnd& transfer : batch.transfers) {
    if (transfer.signature.sender() == transfer.signature.receiver()) continue;
    if (tuning_.config.fifo_lanes != 0) ++launches;
    if (tuning_.config.Buffers(transfer.signature)) continue;
    launches += std::max<uint64_t>(DivideUp(transfer.stripe_bytes, tuning_.config.chunk_bytes), 1) + 1;
  }
  return std::min(launches, kMaxLaunches);
}

CallResources P2pExecutor::ResourcesOf(const P2pBatch& batch) {
  CallResources resources;
  for (const PeerOps& ops : batch.peer_ops)
    resources.set(ops.sends ? SendResource(ops.peer) : ReceiveResource(ops.peer));
  if (batch.transfers.size() > kMaxInlineTransfers) resources.set(UploadResource(HasSends(batch)));
  return resources.set(kProgramOrderResource, !batch.independent);
}

// A batch's number stands for its first peer and direction. Two batches with one number therefore share a resource.
SendRecvView P2pExecutor::ViewFor(const P2pBatch& batch) const {
  const int number = 2 * batch.peer_ops[0].peer + (batch.peer_ops[0].sends ? 1 : 0);
  SendRecvView view = view_;
  view.wakeup = view_.wakeups.At<P2pWakeup>(context_.rank()) + number;
  view.state = &state_->batches[number];
  view.upload = state_->uploads[HasSends(batch) ? 1 : 0];
  return view;
}

Status P2pExecutor::Enqueue(const P2pBatch& batch, uint32_t max_thread_blocks, cudaStream_t stream) const {
  if (stepped_) return EnqueueStepped(batch, stream);
  const SendRecvView view = ViewFor(batch);
  const auto launch = [&](SendRecvLaunch how, uint32_t blocks) { return Launch(view, batch, how, blocks, stream); };
  const uint32_t narrow = std::min(tuning_.thread_blocks, max_thread_blocks);
  uint64_t bytes = 0;
  for (const TransferEnd& transfer : batch.transfers) bytes += transfer.signature.bytes();
  const uint32_t wide = bytes < tuning_.wide_min_bytes ? narrow : std::max(tuning_.wide_thread_blocks, narrow);
  // The GridBudget has room for one call at a time, so an independent batch waits for its peers on one thread block.
  const uint32_t waiting = batch.independent ? 1 : narrow;
  if (wide == narrow && IsEagerBatch(batch.view(), tuning_.config, waiting)) {
    return Check(LaunchEagerSendRecv(view, batch.view(), waiting, stream), "launch the kernel");
  }
  if (std::min(wide, batch.lanes) <= waiting) return launch({.first = true}, waiting);
  // The first launch gives way quickly, since a peer that is late usually needs the GPU for its own kernels.
  YALI_TRY(launch({.exit = SendRecvExit::kWhenIdle, .first = true, .idle_nanoseconds = 100'000}, wide));
  YALI_TRY(launch({.exit = SendRecvExit::kWhenIdle, .idle_nanoseconds = 1'000'000}, wide));
  return launch({}, narrow);
}

Status P2pExecutor::EnqueueStepped(const P2pBatch& batch, cudaStream_t stream) const {
  const SendRecvView view = ViewFor(batch);
  P2pWakeup& own = *view.wakeup;
  uint64_t wanted = 0;
  for (const PeerOps& ops : batch.peer_ops) wanted |= RankBit(ops.peer) | (ops.sends ? RoomBit(ops.peer) : 0);
  StreamBatch stream_ops;
  const uint32_t launches = CountLaunches(batch);
  for (uint32_t index = 0; index < launches; ++index) {
    index == 0 ? stream_ops.Write(own.wanted, wanted) : stream_ops.Await(own.flag, kStreamFlagProceed);
    stream_ops.Write(own.flag.state, kStreamFlagClear);
    YALI_TRY(stream_ops.Flush(stream));
    const SendRecvExit exit = index + 1 == launches ? SendRecvExit::kWhenDone : SendRecvExit::kWhenBlocked;
    YALI_TRY(Launch(view, batch, {exit, index == 0, true}, tuning_.thread_blocks, stream));
  }
  return {};
}

void P2pExecutor::ReleaseStreams() const {
  for (int number = 0; number < BatchNumbers(context_.size()); ++number) {
    std::atomic_ref(wakeup(number).flag.aborted).store(kStreamFlagProceed);
  }
}

std::optional<Diagnosis> P2pExecutor::Tick() {
  std::optional<Diagnosis> longest;
  for (int number = 0; stepped_ && number < BatchNumbers(context_.size()); ++number) {
    std::optional<Diagnosis> wait = Tick(number);
    if (wait && (!longest || wait->waited_seconds > longest->waited_seconds)) longest = std::move(wait);
  }
  return longest;
}

std::optional<Diagnosis> P2pExecutor::Tick(int number) {
  StallTimer& timer = timers_[number];
  // Each wake-up uses up a launch, and the last launch spins. So the kernel is asked only shortly before the time-out.
  constexpr double kWakeSeconds = 0.3;
  const uint64_t wanted = std::atomic_ref(wakeup(number).wanted).load();
  const uint64_t moves = std::atomic_ref(wakeup(number).moves).load();
  const bool moved = timer.Sample(wanted != 0 ? std::optional(moves) : std::nullopt);
  const bool peer_gone = (std::atomic_ref(context_.control.abort_flags().gone).load() & wanted) != 0;
  const double timeout = context_.own_info().timeout();
  if (peer_gone || (!moved && timeout - timer.Elapsed() < kWakeSeconds))
    std::atomic_ref(wakeup(number).flag.state).store(kStreamFlagProceed);
  const int rank = context_.rank();
  std::vector<int> peers = RanksIn(static_cast<uint32_t>(wanted | wanted >> 32U) & ~RankBit(rank));
  if (moved || peers.empty()) return std::nullopt;
  // The last launch does not update `moves`, so only a kernel's own report may take the wait past the time-out.
  const double seconds = std::min(timer.Elapsed(), timeout - kRecordAfterSeconds);
  const Signature unknown = Signature::Between(rank, peers[0], Collective::kTransfer, 0, DataType::kUint8);
  return Diagnosis{WaitResult::kSlow, 0, {unknown}, std::move(peers), false, seconds};
}

}  // namespace yali
