// Enqueues collectives for processes that time-slice a GPU. kernels/cuda/algorithms/leader.h has the protocol and its
// sequence diagram. A call has one round for each chunk, and this file puts these steps on the rank's stream:
//
//   step            enqueued by         in which rounds
//   LaunchStage     a staged sender     all
//   WriteHeader     every rank          the first
//   Arrive          every rank          the first, or all if the rank stages
//   Lead            a leader            all
//   AwaitLeaders    every rank          the last, or all if the rank stages
//   LaunchUnstage   a staged receiver   all
//
// A zero-copy rank that is not a leader needs only stream memory operations, so the GPU does not have to switch to its
// context. Those waits have no time-out of their own, so LeaderWaits finds them for the watchdog.
#include <algorithm>
#include <thread>

#include "kernels/cuda/algorithms/leader.h"
#include "kernels/cuda/algorithms/multinode.h"
#include "runtime/engine/cuda/gpu_executor.h"
#include "runtime/engine/cuda/stream_batch.h"
#include "runtime/engine/gpu_lateness.h"
#include "runtime/engine/throttle_policy.h"
#include "runtime/fault/leader_waits.h"

namespace yali {
namespace {

class LeaderExecutor final : public GpuExecutor {
 public:
  LeaderExecutor(const CommContext& context, const Placement& placement, const Tuning& tuning)
      : context_(context),
        placement_(placement),
        tuning_(tuning),
        rank_(context.rank()),
        leaders_(placement.leaders),
        is_leader_(std::count(leaders_.begin(), leaders_.end(), rank_) != 0),
        waits_(context.control, leaders_, rank_, context.size(), context.peers[rank_].timeout_seconds) {}

  uint64_t scratch_bytes() const override { return tuning_.staging_bytes; }
  uint64_t zeroed_bytes() const override { return 0; }
  uint64_t BytesReached(const CollectiveOp& work) const override { return work.schedule.StagingBytes(work.plan); }
  Strided staging() const override { return view_.staging; }

  Status Start(const Gpu& gpu, const GpuScratch& scratch) override {
    static_assert(sizeof(LeaderState) <= GpuScratch::kStateBytes);
    if (gpu.Attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) == 0) {
      return Error(Code::kUnsupported,
                   "streams cannot wait for values on this GPU; give each rank its own, or use MPS");
    }
    view_ = {.gpu = scratch.View(),
             .slots = scratch.rank_controls().Plus(offsetof(RankControl, leader_slot)),
             .staging = scratch.collectives(),
             .leader = static_cast<int>(std::find(leaders_.begin(), leaders_.end(), rank_) - leaders_.begin()),
             .leaders = static_cast<int>(leaders_.size()),
             .state = reinterpret_cast<LeaderState*>(scratch.state())};
    YALI_TRY(Check(LoadMultinodeKernels(), "load Yali's kernels on this GPU"));
    return Check(LoadLeaderKernels(), "load Yali's kernels on this GPU");
  }

  Status Enqueue(const CollectiveOp& call, uint32_t /*max_thread_blocks*/, cudaStream_t stream) override {
    ++calls_;
    if (call.counts.send != nullptr) return EnqueueWithCounts(call, stream);
    CollectiveOp work = call;
    // If there is only one leader, no other rank accesses its buffers, so it need not stage them. The exception is the
    // input of an in-place all-to-all, where one plan entry would overwrite what another has yet to read.
    const bool sole_leader = is_leader_ && leaders_.size() == 1;
    if (sole_leader && (work.plan.columns == 1 || work.send != work.recv)) work.header.send = kLocalOnly;
    if (sole_leader) work.header.recv = kLocalOnly;

    // A rank that stages nothing arrives once for all the rounds.
    const bool stages = work.header.Staged();
    const uint32_t rounds = work.schedule.chunks;
    const unsigned blocks = Blocks(work);
    for (uint32_t round = 0; round < rounds; ++round) {
      if (work.header.send == kStaged) YALI_TRY(Check(LaunchStage(view_, work, round, blocks, stream), kLaunching));
      if (round == 0) YALI_TRY(WriteHeader(work, sole_leader, stream));
      if (round == 0 || stages) Arrive();
      if (is_leader_) YALI_TRY(Lead(work, round, blocks, stream));
      if (round + 1 == rounds || stages) YALI_TRY(AwaitLeaders(stream));
      if (work.header.recv == kStaged) YALI_TRY(Check(LaunchUnstage(view_, work, round, blocks, stream), kLaunching));
    }
    return {};
  }

  // Makes the wait that ThrottlePolicy chooses. There is none after a capture, because the leaders' counts of calls
  // then include replays that the host cannot count.
  void Throttle(const CollectiveOp& work) override {
    using Wait = ThrottlePolicy::Wait;
    constexpr uint64_t kLeastBytes = 1 << 20;
    if ((context_.own_info().config_flags & kThrottleCalls) == 0 || replays_ || work.plan.total_bytes < kLeastBytes ||
        !work.header.Staged()) {
      return;
    }
    const Wait wait = throttle_.Next(work.header.signature.collective() == Collective::kAllReduce);
    if (wait == Wait::kNone) return;
    // A leader counts a call before it resets that call's flags. So its flags speak of this call only once one of them
    // has been seen reset. They also do not say which round they belong to, so a call of several must finish.
    uint32_t reset = 0;
    const auto done = [&](int leader) {
      LeaderSlot& slot = context_.control.Of(leader).leader_slot;
      const uint64_t finished = std::atomic_ref(slot.calls).load();
      if (finished + 1 != calls_) return finished >= calls_;
      if (wait == Wait::kForPreviousCall) return true;
      const auto arrived = [](StreamFlag& flag) { return std::atomic_ref(flag.state).load() == kStreamFlagArrived; };
      const bool all_arrived = std::all_of(slot.flags, slot.flags + context_.size(), arrived);
      if (!all_arrived) reset |= RankBit(leader);
      return all_arrived && (reset & RankBit(leader)) != 0 && work.schedule.chunks == 1;
    };
    const Deadline limit(ThrottlePolicy::kLongestSeconds);
    while (!std::ranges::all_of(leaders_, done) && !limit.Passed() && !context_.errors.Aborted())
      std::this_thread::yield();
    throttle_.Record(wait, limit.Elapsed());
  }

  void ExpectReplays() override { replays_ = true; }

  void Wake(bool failed) override {
    if (failed) waits_.ReleaseStreams();
  }

  void Tick() override {
    if (context_.errors.Aborted()) return;
    lateness_.Sample(waits_.CurrentCall());
    std::optional<Diagnosis> wait = waits_.Poll(context_.errors.AnyGone());
    if (wait && wait->kind == WaitResult::kGone) return context_.errors.FailAsync(*wait);
    context_.errors.RecordWait(WaitKind::kCollective, std::move(wait));
  }

 private:
  static constexpr const char* kLaunching = "launch the kernel";

  LeaderSlot& SlotOf(int rank) const { return *view_.slots.At<LeaderSlot>(rank); }

  unsigned Blocks(const CollectiveOp& work) const {
    const uint64_t bytes = work.schedule.chunk_bytes * work.plan.rows * work.plan.columns;
    return std::min<uint64_t>(DivideUp(bytes, uint64_t{kDataThreads} * 32),
                              uint64_t{kBlocksPerMultiprocessor} * placement_.multiprocessors);
  }

  // Every rank packs a chunk of each of its blocks into a staging slot, and the leader exchanges whole slots. The
  // first round moves the counts in the same way.
  Status EnqueueWithCounts(const CollectiveOp& call, cudaStream_t stream) {
    const DeviceCounts& counts = call.counts;
    char* const staging = view_.staging.At(rank_);
    for (uint32_t round = 0; round < call.schedule.chunks; ++round) {
      CollectiveOp work = call;
      work.header.send = work.header.recv = kStaged;
      if (round == 0) work.schedule.chunk_bytes = sizeof(int64_t);
      const uint64_t slot = work.schedule.chunk_bytes;
      RowCopy pack{.from = work.send,
                   .to = staging,
                   .count = slot,
                   .into_scratch = true,
                   .rows = context_.size(),
                   .stride = slot,
                   .scratch_row_bytes = slot};
      RowCopy unpack = pack;
      unpack.from = staging + work.plan.At(0, 0).to.staging_slot * slot;
      unpack.to = work.recv;
      unpack.into_scratch = false;
      if (round == 0) {
        pack.from = reinterpret_cast<const char*>(counts.send);
        unpack.to = reinterpret_cast<char*>(counts.recv);
      } else {
        pack = pack.OfBlocks(counts, counts.send, (round - 1) * slot);
        unpack = unpack.OfBlocks(counts, counts.recv, (round - 1) * slot);
      }
      YALI_TRY(Check(LaunchRowCopy(pack, stream), kLaunching));
      if (round == 0) YALI_TRY(WriteHeader(work, false, stream));
      Arrive();
      if (is_leader_) YALI_TRY(Lead(work, round, Blocks(work), stream));
      YALI_TRY(AwaitLeaders(stream));
      YALI_TRY(Check(LaunchRowCopy(unpack, stream), kLaunching));
      if (round == 0) YALI_TRY(Check(LaunchCheckCounts(view_, work, stream), kLaunching));
    }
    return {};
  }

  // Adds the writes of this rank's header to the batch. A sole leader's kernel gets the header as an argument, so that
  // rank writes only the signature, which the watchdog reads for its messages.
  Status WriteHeader(const CollectiveOp& work, bool sole_leader, cudaStream_t stream) {
    Header& header = SlotOf(rank_).header;
    const auto write = [&](uint64_t& word, uint64_t& written, uint64_t value) {
      if (std::exchange(written, value) != value || replays_) batch_.Write(word, value);
    };
    write(header.signature.shape, written_.signature.shape, work.header.signature.shape);
    write(header.signature.count, written_.signature.count, work.header.signature.count);
    if (sole_leader) return {};
    write(header.send, written_.send, work.header.send);
    write(header.recv, written_.recv, work.header.recv);
    if (work.op != RedOp::kPreMulSum) return {};
    if (work.device_scalar != nullptr) return Check(LaunchScalar(view_, work, stream), kLaunching);
    batch_.Write(header.scalar, work.header.scalar);
    return {};
  }

  // Tells every leader that this rank's stream has reached the round.
  void Arrive() {
    for (const int leader : leaders_) batch_.Write(SlotOf(leader).flags[rank_].state, kStreamFlagArrived);
  }

  // Makes the stream wait until every peer has arrived, and then launches the round's kernel.
  Status Lead(const CollectiveOp& work, uint32_t round, unsigned blocks, cudaStream_t stream) {
    for (int peer = 0; peer < context_.size(); ++peer) {
      if (peer != rank_) batch_.Await(SlotOf(rank_).flags[peer], kStreamFlagArrived);
    }
    YALI_TRY(batch_.Flush(stream));
    return Check(LaunchLead(view_, work, round, blocks, stream), kLaunching);
  }

  // Makes the stream wait until every leader has finished the round. Stream order already covers a leader's own kernel.
  // A leader waits for its own flag only if a failure must keep its stream blocked: see PeerInfo::HoldsStreams.
  Status AwaitLeaders(cudaStream_t stream) {
    for (const int leader : leaders_) {
      if (leader != rank_ || context_.peers[rank_].HoldsStreams())
        batch_.Await(SlotOf(leader).flags[rank_], kStreamFlagProceed);
    }
    return batch_.Flush(stream);
  }

  const CommContext context_;
  const Placement& placement_;
  const Tuning& tuning_;
  const int rank_;
  const std::vector<int>& leaders_;
  const bool is_leader_;
  LeaderWaits waits_;
  GpuLateness lateness_{context_};
  LeaderView view_{};
  StreamBatch batch_;
  // The header that this rank last wrote. Each write costs the stream over a microsecond, so a call writes only the
  // words that have changed. Once `replays_` is set, a graph may have overwritten the header, and calls write all.
  Header written_{};
  bool replays_ = false;
  uint64_t calls_ = 0;  // The number of calls enqueued.
  ThrottlePolicy throttle_{context_.size()};
};

}  // namespace

std::unique_ptr<GpuExecutor> MakeLeaderExecutor(const CommContext& context, const Placement& placement,
                                                const Tuning& tuning) {
  return std::make_unique<LeaderExecutor>(context, placement, tuning);
}

}  // namespace yali
