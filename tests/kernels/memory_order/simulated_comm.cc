#include "tests/kernels/memory_order/simulated_comm.h"

#include <array>

#include "kernels/cuda/algorithms/device_counts.h"
#include "kernels/cuda/algorithms/eager_sendrecv.h"
#include "kernels/cuda/algorithms/rms_norm.h"
#include "kernels/cuda/algorithms/spin.h"
#include "runtime/algorithms/chunking.h"

namespace yali::test {
namespace {

constexpr uint32_t kMaxLanes = 3;
constexpr uint64_t kBufferBytes = 64 << 10;

cudaStream_t AsCuda(SimulatedStream& stream) { return reinterpret_cast<cudaStream_t>(&stream); }

// These two are the stream memory operations of StreamBatch. CUDA puts a barrier for the whole system before a write.
template <typename T>
void EnqueueWrite(SimulatedStream& stream, T& word, uint64_t value) {
  stream.Enqueue([&word, value] { SimulatedGpus::Current().Store(&word, sizeof word, value, Reach::kSystem); });
}

void EnqueueAwait(SimulatedStream& stream, StreamFlag& flag, uint32_t state) {
  stream.Enqueue([&flag, state] {
    SimulatedGpus& gpus = SimulatedGpus::Current();
    while ((gpus.Load(&flag.state, sizeof state, Reach::kSystem) & state) == 0) gpus.Yield();
  });
}

}  // namespace

SimulatedComm::SimulatedComm(SimulatedGpus& gpus, std::mt19937_64& random, bool time_sliced, bool holds_streams)
    : gpus_(gpus), random_(random), ranks_(2 + Below(2) * (1 + Below(2))) {
  const int sharing = std::array{1, 1, 2, size()}[Below(4)];
  for (int rank = 0; rank < size(); ++rank) {
    ranks_[rank].stream = &gpus.NewStream(rank, rank / sharing);
    if (time_sliced && rank % sharing == 0) leaders_.push_back(rank);
  }
  ChooseTuning(size());
  MakeViews(sharing >= size(), holds_streams);
}

// The sizes are so small that a call of a few kilobytes takes several lanes and steps, and wraps around every ring.
void SimulatedComm::ChooseTuning(int ranks) {
  constexpr uint64_t kNever = ~uint64_t{0};
  tuning_ = {.one_shot_max_bytes = uint64_t{2048} * Below(3),
             .one_shot_lane_bytes = 512,
             .one_shot_buffer_bytes = 8192,
             .ll_packets = leaders_.empty(),
             .pull_max_bytes = Below(3) == 0 ? kNever : 0,
             .pull_buffer_bytes = kBufferBytes,
             .staging_bytes = uint64_t{6} * kGpuCacheLine * ranks * kMaxLanes >> Below(3),
             .two_shot_max_bytes = Below(2) == 0 ? kNever : 0,
             .ring_chunk_bytes = kGpuCacheLine,
             .pull_chunk_bytes = kGpuCacheLine,
             .zero_copy_chunk_bytes = Below(2) == 0 ? kNever : 256,
             .lane_bytes = 256,
             .dynamic_grid_min_bytes = Below(2) == 0 ? kNever : 0,
             .co_resident_lanes = 1 + Below(2),
             .dynamic_grid_lanes = kMaxLanes,
             .wide_lanes = 2,
             .two_shot_access = static_cast<PeerAccess>(Below(2) * Below(3)),
             .ring_access = static_cast<PeerAccess>(Below(2) * Below(3)),
             .leaders = static_cast<int>(leaders_.size())};
  tuning_.p2p = {{1 + Below(3), 1 + Below(kMaxLanes), uint64_t{256} << Below(2), 1024}, 512, kNever, 2};
  P2pConfig& config = tuning_.p2p.config;
  config.push = Below(3) == 0;
  if (Below(2) == 0) return;
  config.fifo_lanes = 1 + Below(config.lanes);
  config.fifo_chunk_bytes = 256 << Below(3);
  config.max_buffered_bytes = 1024;
  config.fifo_bytes = FifoRecordBytes(config.max_buffered_bytes) + kFifoAlignment * Below(4);
}

void SimulatedComm::MakeViews(bool one_gpu, bool holds_streams) {
  const auto window = [&](uint64_t bytes) {
    const uint64_t stride = RoundUp(bytes, kGpuCacheLine);
    return Strided{gpus_.Allocate(stride * size()), stride};
  };
  const P2pConfig& config = tuning_.p2p.config;
  heap_ = window(kHeapBytes);
  auto* regions = reinterpret_cast<Region*>(gpus_.Allocate(sizeof(Region) * 2 * size()));
  auto* abort_flags = reinterpret_cast<AbortFlags*>(gpus_.Allocate(sizeof(AbortFlags)));
  const Strided reports = window(sizeof(KernelReport));
  const Strided gave_up = window(sizeof(uint32_t));
  const Strided sync_slots = window(SyncSlotBytes(size(), kMaxLanes));
  const auto ll_bytes = static_cast<uint32_t>(tuning_.one_shot_buffer_bytes);
  const LLLayout ll{ll_bytes, size() > 2 || Below(2) == 0 ? ll_bytes : 2048};
  const Strided ll_buffers = window(ll.Bytes(size()));
  const Strided pull_buffers = window(2 * kBufferBytes);
  const Strided staging = window(2 * kBufferBytes);
  const Strided leader_slots = window(sizeof(LeaderSlot));
  const Strided p2p_slots = window(P2pSyncSlotBytes(2 * size() * config.lanes));
  const Strided fifos = window(config.FifoMemoryBytes(size()));
  const Strided wakeups = window(sizeof(P2pWakeup) * BatchNumbers(size()));
  for (int rank = 0; rank < size(); ++rank) {
    const auto own = [&]<typename T>(T* /*type*/) { return reinterpret_cast<T*>(gpus_.Allocate(sizeof(T))); };
    regions[size() + rank] = {heap(rank), 1};
    Rank& views = ranks_[rank];
    const GpuView gpu{
        rank,    size(),  regions,      abort_flags, reports.At<KernelReport>(rank), own(gpu.fault_claimed),
        gave_up, one_gpu, holds_streams};
    views.spin = {gpu,
                  sync_slots,
                  ll_buffers,
                  pull_buffers,
                  staging,
                  ll,
                  kBufferBytes,
                  own(views.spin.state),
                  1 + Below(kMaxLanes),
                  1 + Below(2 * kMaxLanes),
                  false};
    const auto leader = static_cast<int>(std::ranges::find(leaders_, rank) - leaders_.begin());
    views.leader = {gpu, leader_slots, staging, leader, tuning_.leaders, own(views.leader.state)};
    auto* state = reinterpret_cast<SendRecvState*>(gpus_.Allocate(sizeof(SendRecvState)));
    SpinView waits = views.spin;
    waits.state = &state->waits;
    views.sendrecv = {
        waits,
        {rank, size(), config, p2p_slots, staging.Plus(config.push ? kBufferBytes : 0), regions, state->lanes, fifos},
        wakeups,
        &views.spin.state->failed,
        wakeups.At<P2pWakeup>(rank),
        state->batches,
        state->uploads[0]};
  }
}

AlgorithmChoice SimulatedComm::Select(Signature signature) {
  Tuning tuning = tuning_;
  if (signature.collective() == Collective::kAllReduceRmsNorm) tuning.staging_bytes = kBufferBytes;
  return SelectAlgorithm(tuning, signature, size());
}

void SimulatedComm::Enqueue(int rank, const CollectiveOp& call) {
  constexpr std::array kLaunchers = {LaunchOneShot,        LaunchCoResident,     LaunchDynamicGrid,   LaunchCoResident,
                                     LaunchRmsNormOneShot, LaunchRmsNormTwoShot, LaunchCountsOneShot, LaunchCountsPull};
  if (time_sliced()) {
    EnqueueRounds(rank, call);
  } else {
    kLaunchers.at(static_cast<size_t>(call.kernel))(ranks_[rank].spin, call, AsCuda(stream(rank)));
  }
  if (call.norm.rows != 0 && !FusesRmsNorm(call.kernel)) LaunchRmsNorm(call.norm, AsCuda(stream(rank)));
}

void SimulatedComm::EnqueueHeaderRound(int rank, const CollectiveOp& call) const {
  LaunchHeaderRound(ranks_[rank].spin, call, true, AsCuda(stream(rank)));
}

// These are the steps of LeaderExecutor::Enqueue.
void SimulatedComm::EnqueueRounds(int rank, CollectiveOp call) {
  const LeaderView& view = ranks_[rank].leader;
  SimulatedStream& own = stream(rank);
  const auto slot = [&](int of) -> LeaderSlot& { return *view.slots.At<LeaderSlot>(of); };
  const bool leads = view.leader < view.leaders;
  if (leads && view.leaders == 1) call.header.send = call.header.recv = kLocalOnly;
  const bool stages = call.header.Staged();
  for (uint32_t round = 0; round < call.schedule.chunks; ++round) {
    if (call.header.send == kStaged) LaunchStage(view, call, round, 1, AsCuda(own));
    if (round == 0) {
      Header& header = slot(rank).header;
      EnqueueWrite(own, header.signature.shape, call.header.signature.shape);
      EnqueueWrite(own, header.signature.count, call.header.signature.count);
      EnqueueWrite(own, header.send, call.header.send);
      EnqueueWrite(own, header.recv, call.header.recv);
    }
    for (const int leader : leaders_) {
      if (round == 0 || stages) EnqueueWrite(own, slot(leader).flags[rank].state, kStreamFlagArrived);
    }
    for (int peer = 0; leads && peer < size(); ++peer) {
      if (peer != rank) EnqueueAwait(own, slot(rank).flags[peer], kStreamFlagArrived);
    }
    if (leads) LaunchLead(view, call, round, 1 + Below(2), AsCuda(own));
    for (const int leader : leaders_) {
      if ((round + 1 == call.schedule.chunks || stages) && (leader != rank || view.gpu.holds_streams))
        EnqueueAwait(own, slot(leader).flags[rank], kStreamFlagProceed);
    }
    if (call.header.recv == kStaged) LaunchUnstage(view, call, round, 1, AsCuda(own));
  }
}

// These are the three ways of P2pExecutor::Enqueue.
void SimulatedComm::Enqueue(int rank, const std::vector<P2pOp>& ops) {
  if (ops.empty()) return;
  const P2pBatch batch = *BuildP2pBatch(ops, rank, size(), tuning_.p2p);
  if (time_sliced()) return EnqueueStepped(rank, batch);
  const SendRecvView& view = ranks_[rank].sendrecv;
  const auto launch = [&](SendRecvLaunch how) {
    LaunchSendRecv(view, batch.view(), how, std::min(batch.lanes, 1 + Below(3)), AsCuda(stream(rank)));
  };
  if (IsEagerBatch(batch.view(), tuning_.p2p.config, 2) && Below(4) != 0) {
    LaunchEagerSendRecv(view, batch.view(), 2, AsCuda(stream(rank)));
  } else if (Below(3) != 0) {
    launch({.first = true});
  } else {
    launch({.exit = SendRecvExit::kWhenIdle, .first = true, .idle_nanoseconds = 100'000});
    launch({.exit = SendRecvExit::kWhenIdle, .idle_nanoseconds = 100'000});
    launch({});
  }
}

void SimulatedComm::EnqueueStepped(int rank, const P2pBatch& batch) {
  const SendRecvView& view = ranks_[rank].sendrecv;
  SimulatedStream& own = stream(rank);
  uint64_t wanted = 0;
  for (const PeerOps& ops : batch.peer_ops) wanted |= RankBit(ops.peer) | (ops.sends ? RoomBit(ops.peer) : 0);
  const uint32_t launches = Below(3) == 0 ? 1 : 2 + Below(8);
  for (uint32_t index = 0; index < launches; ++index) {
    index == 0 ? EnqueueWrite(own, view.wakeup->wanted, wanted)
               : EnqueueAwait(own, view.wakeup->flag, kStreamFlagProceed);
    EnqueueWrite(own, view.wakeup->flag.state, kStreamFlagClear);
    const SendRecvExit exit = index + 1 == launches ? SendRecvExit::kWhenDone : SendRecvExit::kWhenBlocked;
    LaunchSendRecv(view, batch.view(), {exit, index == 0, true}, std::min(batch.lanes, 1 + Below(2)), AsCuda(own));
  }
}

bool SimulatedComm::Failed(int rank) const {
  return gpus_.Load(&ranks_[rank].spin.state->failed, sizeof(uint32_t), Reach::kNone) != 0;
}

}  // namespace yali::test
