#include "runtime/comm/communicator.h"

#include "proto/peer_message.pb.h"
#include "runtime/comm/guarded_call.h"
#include "runtime/comm/recorded_calls.h"
#include "runtime/fault/watchdog.h"
#include "runtime/ops/row_call.h"
#include "runtime/ops/trace.h"
#include "runtime/requests/stream_requests.h"
#include "runtime/transfers/host_transfers.h"
#include "runtime/transfers/shm_link.h"
#include "runtime/tuning/tuning_file.h"

namespace yali {
namespace {

uint64_t BytesOf(std::span<const P2pOp> ops) {
  uint64_t bytes = 0;
  for (const P2pOp& op : ops) bytes += op.signature.bytes();
  return bytes;
}

}  // namespace

Communicator::Communicator(std::unique_ptr<ControlPlane> control_plane, CommOptions options)
    : control_plane_(std::move(control_plane)), options_(std::move(options)) {}

Status Communicator::GatherPeers(const Exchange& exchange, int local_rank) {
  const Settings& settings = options_.settings;
  Result<PeerInfo> mine = settings.fault.ok()
                              ? options_.peer_info_source->Query(settings, options_.local_rank.value_or(local_rank))
                              : settings.fault;
  if (mine.ok()) {
    mine->job_rank = (options_.job_rank ? options_.job_rank : CommWatch::JobRankOfProcess()).value_or(-1);
    mine->rank_id = options_.rank_id;
    mine->comm_name = settings.comm_name;
    mine->has_tuning_file = options_.tuning_file != nullptr || !settings.tuning_file.empty();
    mine->spare_address_bytes = SpareAddressBytes();  // By now CUDA has taken its own.
    if (local_rank == 0) WarnIfNamedGpusAreUnused(settings, *mine);
  }
  YALI_ASSIGN(peers_, GatherPeerInfo(*control_plane_, exchange, mine));
  NumberInJob(peers_);
  options_.job_rank = peers_[rank_].job_rank;
  options_.rank_id = peers_[rank_].rank_id;
  options_.settings.comm_name.clear();  // A child has a name of its own.
  const std::string path = std::exchange(options_.settings.tuning_file, {});
  const std::shared_ptr<const TuningFile> inherited = std::move(options_.tuning_file);
  if (!peers_[0].has_tuning_file) return {};
  YALI_ASSIGN(options_.tuning_file, ShareTuningFile(*control_plane_, exchange, inherited.get(), path));
  return {};
}

Status Communicator::Observe(ControlPlane::Observer observer, MessageHandler on_message) {
  if (auto* errors = dynamic_cast<ErrorState*>(errors_.get())) {
    YALI_ASSIGN(std::shared_ptr<ServiceThread> thread, ServiceThread::Acquire());
    waits_ = &errors->waits();
    watch_.emplace(thread, CommWatch::Parts{*control_plane_, *errors, peers_, collectives_begun_});
    recorder_ = errors->recorder();
    status_.emplace(thread, CommStatus::Parts{*control_plane_, control_, *errors, peers_, *watch_});
  }
  if (HasFlag(kSurviveRefusals)) refusals_.emplace(context());
  observer.on_message = [this, on_message = std::move(on_message)](int rank, const std::string& payload) {
    setup::PeerMessage message;
    if (!message.ParseFromString(payload)) return;
    if (refusals_) refusals_->OnMessage(rank, message);
    if (watch_) watch_->Call([&](CommWatch& watch) { watch.OnMessage(rank, message); });
    if (status_ && message.has_status()) status_->Call([&](CommStatus& one) { one.OnMessage(rank, message.status()); });
    if (on_message) on_message(rank, message);
  };
  observer.on_gone = [this](int rank, bool goodbye) {
    errors_->MarkGone(rank, goodbye ? Presence::kLeft : Presence::kDied);
  };
  observer.on_failure = [this](int /*rank*/, const Status& status) { errors_->FailAsync(status); };
  if (observer.on_tick) {
    observer.on_tick = [this, tick = std::move(observer.on_tick)] {
      errors_->Poll();
      tick();
    };
  }
  control_plane_->Observe(std::move(observer));
  return {};
}

// The exchange's own time-out would blame the ranks that have not arrived, so it must come after the watchdog's.
void Communicator::WatchExchanges() {
  control_plane_->WatchExchanges([this](Exchange& exchange) {
    Cleanup recorded = waits_->BeginExchange(exchange);
    exchange.deadline = exchange.deadline.ExtendedBy(Watchdog::LongestDelay(exchange.deadline.seconds()));
    return recorded;
  });
}

void Communicator::StartRequests(const NodeEngine& engine, const std::vector<int>& local_ranks,
                                 const HostTransfers::MakeLink& make_net_link) {
#if YALI_WITH_CUDA
  if (engine.gpu_scratch() != nullptr) stream_requests_ = MakeStreamRequests(*engine.gpu_scratch(), *errors_);
#endif
  const HostRings* rings = engine.host_rings();
  if (rings == nullptr) return;
  const auto make_link = [&](LinkContext& links, int peer) {
    return local_ranks[peer] < 0 ? make_net_link(links, peer) : MakeShmLink(links, peer, *rings, local_ranks[peer]);
  };
  const auto accept = [this](const P2pOp& op) { return refusals_ ? refusals_->AcceptP2p({&op, 1}) : Status(); };
  host_transfers_ = std::make_shared<HostTransfers>(context(), *rings, make_link, accept);
}

void Communicator::AwaitOwnCalls() noexcept {
  // An open group that shares the ownership still has calls to make. The destructor then comes here again.
  const bool last = weak_from_this().use_count() <= 1;
  if (last) queue_.Close();
  if (last && host_transfers_ != nullptr) host_transfers_->Close();
  try {
    if (engine_ != nullptr) (void)engine_->Drain();
  } catch (const std::bad_alloc&) {
    errors_->FailWithoutAllocating();
  }
  if (last && stream_requests_ != nullptr) stream_requests_->Close();
}

void Communicator::Leave() {
  // The service thread still times the pending calls, and ends them if they fail.
  AwaitOwnCalls();
  control_plane_->Observe({});
  status_.reset();
  watch_.reset();
  try {
    errors_->Poll();
    errors_->MarkGone(rank(), Presence::kLeft);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the control plane's goodbye still tells the peers
  }
}

std::unique_lock<std::mutex> Communicator::LockCollectives() {
  std::unique_lock calls(call_mutex_);
  queue_.RunAll();
  return calls;
}

std::array<std::unique_lock<std::mutex>, 2> Communicator::LockCalls() {
  return {LockCollectives(), std::unique_lock(host_validation_mutex_)};
}

Status Communicator::Run(const Call& call, Stream stream) {
  const std::lock_guard lock(call_mutex_);
  queue_.RunAll();
  if (const CollectiveOp* known = recent_.Find(call)) return Dispatch(*known, stream);
  CollectiveOp work;
  std::unique_lock validation(host_validation_mutex_, std::defer_lock);
  if (device() == kHostDevice) validation.lock();
  Status refused = Validate(call, work);
  if (validation) validation.unlock();
  if (!refused.ok()) {
    AnnounceRefusal(refused, {.collectives = true});
    return refused;
  }
  // Only these calls can be cached. The program may free or register a GPU buffer, or destroy an op, before it repeats
  // the call.
  if (device() == kHostDevice && work.op != RedOp::kPreMulSum && call.rows == nullptr) recent_.Add(call, work);
  return Dispatch(work, stream);
}

Result<CollectiveOp> Communicator::Validate(const Call& call) {
  const auto lock = LockValidation();
  CollectiveOp work;
  YALI_TRY(Validate(call, work));
  return work;
}

Status Communicator::Run(PendingCollective collective) {
  const std::lock_guard lock(call_mutex_);
  queue_.RunAll();
  return Dispatch(collective, false);
}

inline Status Communicator::CheckRunning(Collective call) {
  YALI_TRY(errors_->Check());
  if (!suspended_) return {};
  return Error(Code::kInvalidUsage, "{}: the communicator is suspended, and must be resumed first", NameOf(call));
}

// A barrier has no count. An all-to-all with counts is still a collective if some of its blocks are empty.
inline bool Communicator::Skips(Signature signature) const {
  const Collective kind = signature.collective();
  return signature.count == 0 && HasFlag(kSkipEmpty) && kind != Collective::kBarrier &&
         kind != Collective::kAllToAllV && kind != Collective::kBlockTransfer;
}

Signature Communicator::ForMatching(Signature signature) const {
  if (!HasFlag(kMatchBytes) || signature.op() != RedOp::kCopy) return signature;
  return Signature::Of(signature.collective(), signature.bytes(), DataType::kUint8, RedOp::kCopy, signature.root());
}

void Communicator::AnnounceRefusal(const Status& error, const RefusedCalls& calls) {
  if (refusals_ && !errors_->Aborted()) refusals_->Refuse(error, calls);
}

inline Status Communicator::Dispatch(const CollectiveOp& work, Stream stream, bool accepted) {
  if (Skips(work.header.signature)) return errors_->Check();
  YALI_TRY(CheckRunning(work.header.signature.collective()));
  if (refusals_ && !accepted) YALI_TRY(refusals_->AcceptCollective());
  if (waits_ != nullptr) waits_->CountIssued();
  const RecordedCollective recorded(recorder_, work.header.signature);
  const TraceRange range(work.header.signature.collective(), work.header.signature.bytes());
  if (IsLocalRegion(work.header.send) || IsLocalRegion(work.header.recv)) return RunOnLocalRegions(work, stream);
  return engine_->Run(work, stream);
}

Status Communicator::Dispatch(PendingCollective& collective, bool accepted) {
  YALI_TRY(Dispatch(collective.work, collective.stream, accepted));
  return collective.blocks.empty() ? Status() : Dispatch(std::move(collective.blocks), {&collective.stream, 1});
}

// The calls are accepted now, so that a later refusal has the right position even if they have not run by then.
Communicator::StartedPart Communicator::Start(std::vector<PendingCollective> collectives,
                                              std::shared_ptr<Request> request) {
  for (const PendingCollective& collective : collectives) {
    if (Skips(collective.work.header.signature)) continue;
    YALI_TRY(CheckRunning(collective.work.header.signature.collective()));
    if (refusals_) YALI_TRY(refusals_->AcceptCollective());
  }
  auto run = [this, collectives = std::move(collectives)]() mutable {
    return RunGuarded(this, [&]() -> Status {
      for (PendingCollective& collective : collectives) YALI_TRY(Dispatch(collective, true));
      return {};
    });
  };
  StartedPart part = queue_.Start(std::move(run), std::move(request));
  return part.ok() ? std::move(part) : errors_->FailLocal(part.status());
}

// Any thread may end a local registration at any time, so the call holds its regions while it is enqueued.
Status Communicator::RunOnLocalRegions(CollectiveOp work, Stream stream) {
  const auto send = buffers_->local_registry().Use(work.header.send, stream);
  // A one-shot pull may end on this rank before a peer has looked up this rank's regions, so it must name none.
  if (work.schedule.one_shot_pull && !IsZeroCopy(work.header.send) && IsLocalRegion(work.header.recv)) {
    work.header.recv = kStaged;
  }
  const auto recv = buffers_->local_registry().Use(work.header.recv, stream);
  return engine_->Run(work, stream);
}

// An invalid call cannot simply be dropped, because this rank's next call would then be matched with the call that its
// peers have already made.
Status Communicator::Validate(const Call& call, CollectiveOp& work) {
  if (const Status bad = Prepare(call, work); !bad.ok()) return Reject(bad.Within(NameOf(call.collective)));
  return errors_->Check();
}

Status Communicator::Validate(std::span<const P2pCall> calls, std::vector<P2pOp>& ops) {
  const auto lock = LockValidation();
  for (const P2pCall& call : calls) {
    const Result<P2pOp> op =
        ops.size() < kMaxTransfers
            ? Prepare(call)
            : Error(Code::kInvalidUsage, "a group may hold {} sends and receives of one communicator", kMaxTransfers);
    if (!op.ok()) return Reject(op.status().Within(call.name()));
    if (call.source != nullptr) *call.source = call.peer;
    if (!Skips(op->signature)) ops.push_back(*op);
  }
  return errors_->Check();
}

Status Communicator::ValidateBatch(const std::vector<P2pOp>& ops, bool blocking) {
  if (!refusals_ || ops.empty()) return {};
  if (AreHostTransfers(ops)) return CheckHostTransfers(ops, blocking).status();
  return BuildP2pBatch(ops, rank(), size(), tuning_.p2p).status();
}

Status Communicator::RefuseBatch(std::span<const P2pOp> ops, const Status& error) {
  RefusedCalls calls;
  calls.AddTransfers(ops);
  AnnounceRefusal(error, calls);
  return Reject(error);
}

Result<std::vector<size_t>> Communicator::CheckHostTransfers(std::span<const P2pOp> ops, bool blocking) {
  if (blocking) YALI_TRY(host_transfers_->CheckOwnTransfers(ops));
  return ops.size() == 1 ? std::vector<size_t>() : FindInPlaceSends(ops, rank());
}

Result<std::vector<size_t>> Communicator::AcceptHostTransfers(std::span<P2pOp> ops, bool blocking) {
  YALI_TRY(CheckRunning(Collective::kTransfer));
  Result<std::vector<size_t>> in_place = CheckHostTransfers(ops, blocking);
  if (!in_place.ok()) return RefuseBatch(ops, in_place.status());
  for (P2pOp& op : ops) {
    if (IsLocalRegion(op.location)) op.location = kStaged;
    // A receive from any rank is counted once it has been matched.
    if (refusals_ && !op.any_source) YALI_TRY(refusals_->AcceptP2p({&op, 1}));
  }
  if (HasFlag(kBufferSends) && errors_->AnyGone()) YALI_TRY(CheckReceiversAlive(ops));
  return in_place;
}

Communicator::StartedPart Communicator::Start(std::vector<P2pOp> ops, std::shared_ptr<Request> request) {
  YALI_ASSIGN(const std::vector<size_t> in_place, AcceptHostTransfers(ops, false));
  const RecordedTransfers recorded(recorder_, ops);
  StartedPart part = host_transfers_->Start(ops, in_place, std::move(request));
  return part.ok() || errors_->Aborted() ? std::move(part) : errors_->FailLocal(part.status());
}

Status Communicator::Run(std::vector<P2pOp> ops, std::span<const Stream> streams) {
  if (ops.empty()) return errors_->Check();
  if (!AreHostTransfers(ops)) {
    const std::lock_guard lock(call_mutex_);
    return Dispatch(std::move(ops), streams);
  }
  YALI_ASSIGN(const std::vector<size_t> in_place, AcceptHostTransfers(ops, true));
  const TraceRange range(Collective::kTransfer, BytesOf(ops));
  const RecordedTransfers recorded(recorder_, ops);
  return host_transfers_->Run(ops, in_place);
}

Status Communicator::Dispatch(std::vector<P2pOp> ops, std::span<const Stream> streams) {
  const Collective kind = ops[0].signature.collective();
  YALI_TRY(CheckRunning(kind));
  const TraceRange range(kind, BytesOf(ops));
  const RecordedTransfers recorded(recorder_, ops);
  std::vector<std::shared_ptr<RegionUse>> regions;  // See RunOnLocalRegions.
  for (P2pOp& op : ops) {
    if (IsLocalRegion(op.location)) regions.push_back(buffers_->local_registry().Use(op.location, streams[0]));
  }
  Result<P2pBatch> batch = BuildP2pBatch(ops, rank(), size(), tuning_.p2p);
  if (!batch.ok()) return RefuseBatch(ops, batch.status());
  // On the host, an all-to-all's blocks are not matched with the program's sends and receives.
  if (refusals_ && device() != kHostDevice) YALI_TRY(refusals_->AcceptP2p(ops));
  if (HasFlag(kBufferSends) && errors_->AnyGone()) YALI_TRY(CheckReceiversAlive(ops));
  batch->independent = HasFlag(kIndependentTransfers);
  return engine_->Run(*batch, streams);
}

// A buffered send does not wait, and so would not notice that its receiver has died.
Status Communicator::CheckReceiversAlive(std::span<const P2pOp> ops) {
  for (const P2pOp& op : ops) {
    if (!op.sends || control_.Of(op.peer()).presence.load() != Presence::kDied) continue;
    const std::string call =
        fmt::format("a send from rank {} to rank {}", peers_[rank()].job_rank, peers_[op.peer()].job_rank);
    errors_->FailAsync(ExplainGone(call + InComm(peers_[rank()]), peers_, {.died = {op.peer()}, .left = {}}));
    return errors_->Check();
  }
  return {};
}

Result<P2pOp> Communicator::Prepare(const P2pCall& call) {
  const char* name = call.sends ? "send" : "receive";
  YALI_ASSIGN(const Signature typed, SignatureOf(call, rank(), size()));
  const Signature signature = ForMatching(typed);
  YALI_TRY(CheckPointer(name, call.buffer, signature.bytes(), signature.type()));
  YALI_ASSIGN(const RegionOffset location, buffers_->LocationOf(name, call.buffer, signature.bytes()));
  return P2pOp{signature,       call.sends, static_cast<const char*>(call.buffer), location, call.tag,
               call.any_source, call.source};
}

inline void Communicator::Select(Signature signature) {
  if (selected_for_ == signature) return;
  selected_ = SelectAlgorithm(tuning_, signature, size());
  selected_for_ = signature;
}

Status Communicator::PrepareRows(const Call& call, CollectiveOp& work) {
  YALI_ASSIGN(const RowCall checked, ValidateRowCall(call, size()));
  std::vector<RegionOffset> locations;
  for (const RowBuffer& buffer : checked.buffers) {
    YALI_ASSIGN(const RegionOffset location, buffers_->LocationOf(buffer.name, buffer.pointer, buffer.bytes));
    locations.push_back(location);
  }
  const Signature signature = checked.signature;
  Select(signature);
  work = {.header = {signature, 0, locations[0], locations[call.send == call.recv ? 0 : 1]},
          .plan = selected_.plan,
          .schedule = selected_.schedule,
          .type = signature.type(),
          .op = signature.op(),
          .send = static_cast<const char*>(call.send),
          .recv = static_cast<char*>(call.recv),
          .device_scalar = nullptr,
          .scalar_bytes = 0,
          .kernel = selected_.kernel,
          .norm = checked.norm,
          .counts = checked.counts};
  return {};
}

Status Communicator::Prepare(const Call& call, CollectiveOp& work) {
  if (call.rows != nullptr) return PrepareRows(call, work);
  const ScalarOp* scalar_op = call.op ? scalar_ops_.Find(*call.op) : nullptr;
  YALI_ASSIGN(const Signature typed, SignatureOf(call, size(), scalar_op));
  const Signature signature = ForMatching(typed);
  Select(signature);
  const Plan& plan = selected_.plan;
  YALI_TRY(CheckBuffers(call, signature.type(), plan, rank()));
  YALI_ASSIGN(const RegionOffset send, buffers_->LocationOf("send", call.send, SendBytes(plan, rank())));
  YALI_ASSIGN(const RegionOffset recv, buffers_->LocationOf("receive", call.recv, RecvBytes(plan, rank())));
  work = {.header = {signature, 0, send, recv},
          .plan = plan,
          .schedule = selected_.schedule,
          .type = signature.type(),
          .op = signature.op(),
          .send = static_cast<const char*>(call.send),
          .recv = static_cast<char*>(call.recv),
          .device_scalar = nullptr,
          .scalar_bytes = static_cast<uint32_t>(ElementBytes(signature.type())),
          .kernel = selected_.kernel};
  if (scalar_op != nullptr) {
    work.header.scalar = scalar_op->bits;
    work.device_scalar = scalar_op->later;
    // Each lane reads the scalar separately, perhaps after another lane has written its results.
    const uintptr_t offset = reinterpret_cast<uintptr_t>(scalar_op->later) - reinterpret_cast<uintptr_t>(call.recv);
    if (scalar_op->later != nullptr && offset < RecvBytes(plan, rank())) {
      return Error(Code::kInvalidArgument, "the op's scalar lies in the receive buffer");
    }
  }
  // In an in-place all-to-all, one plan entry would overwrite what another has yet to read, so the input is staged.
  if (plan.columns > 1 && call.send == call.recv && send != kLocalOnly) work.header.send = kStaged;
  return {};
}

Result<int> Communicator::CreateOp(const void* scalar, int64_t type, bool read_later) {
  const auto lock = LockValidation();
  ScalarOp op{};
  YALI_ASSIGN(op.type, TypeOf(type));
  const uint64_t bytes = ElementBytes(op.type);
  YALI_TRY(CheckPointer("scalar", scalar, bytes, op.type));
  if (read_later) {
    YALI_TRY(buffers_->LocationOf("scalar", scalar, bytes).status());
    op.later = static_cast<const char*>(scalar);
  } else {
    memcpy(&op.bits, scalar, bytes);
  }
  return scalar_ops_.Add(op);
}

Status Communicator::DestroyOp(int64_t op) {
  const auto lock = LockValidation();
  if (scalar_ops_.Remove(op)) return {};
  return Error(Code::kInvalidArgument, "yaliRedOpDestroy: {} is not a live op of this communicator", op);
}

Status Communicator::Synchronize(Stream stream) {
  YALI_TRY(engine_->Synchronize(stream));
  return errors_->Check();
}

bool Communicator::Idle() {
  const std::unique_lock calls(call_mutex_, std::try_to_lock);
  return calls && queue_.empty() && (host_transfers_ == nullptr || host_transfers_->Idle()) && engine_->Idle();
}

}  // namespace yali
