// The creation and destruction of a multi-node communicator, and its handling of events.
#include "runtime/multinode/multinode_comm.h"

#include <sys/mman.h>

#include "base/log.h"
#include "bootstrap/control_plane/child_bootstrap.h"
#include "bootstrap/control_plane/rank_translation.h"
#include "proto/peer_message.pb.h"
#include "runtime/engine/host/host_rings.h"
#include "runtime/fault/error_state.h"
#include "runtime/fault/multinode_error_sink.h"
#include "runtime/topology/description.h"

namespace yali {

namespace {

// The record gets whole pages, so that a GPU can map them. Pages that are never written take no memory.
std::shared_ptr<ProgressRecord> MapProgressRecord() {
  void* pages = mmap(nullptr, sizeof(ProgressRecord), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<ProgressRecord*>(pages), [](ProgressRecord* record) { munmap(record, sizeof(ProgressRecord)); }};
}

// Describes a rank to the other ranks of its NodeComm. The multi-node communicator exits or holds streams after a
// failure, so the NodeComm does neither. Its exchanges also time out later, so that the watchdog names the cause
// first.
class NodePeerInfoSource final : public PeerInfoSource {
 public:
  NodePeerInfoSource(std::shared_ptr<const PeerInfoSource> source, double timeout_seconds)
      : source_(std::move(source)), timeout_seconds_(timeout_seconds) {}

  Result<PeerInfo> Query(const Settings& settings, int local_rank) const override {
    YALI_ASSIGN(PeerInfo info, source_->Query(settings, local_rank));
    info.timeout_seconds = timeout_seconds_ + kDiagnosisSeconds;
    info.exit_on_failure = false;
    info.hold_seconds = 0;
    return info;
  }

 private:
  const std::shared_ptr<const PeerInfoSource> source_;
  const double timeout_seconds_;
};

}  // namespace

Result<std::unique_ptr<MultiNodeComm>> MultiNodeComm::Create(std::unique_ptr<ControlPlane> control_plane,
                                                             CommOptions options, const Deadline& deadline) {
  std::unique_ptr<MultiNodeComm> comm(new MultiNodeComm(std::move(control_plane), std::move(options)));
  YALI_TRY(comm->Start({"init", deadline}));
  return comm;
}

MultiNodeComm::MultiNodeComm(std::unique_ptr<ControlPlane> control_plane, CommOptions options)
    : Communicator(std::move(control_plane), std::move(options)),
      nodes_(control_plane_->setup_info().network.nodes),
      record_(MapProgressRecord()) {}

// The NodeComm reports to this communicator, and so may cause a call of Wake, until it has been destroyed.
MultiNodeComm::~MultiNodeComm() {
  if (errors_ != nullptr) {
    Leave();
    errors_->recorder()->CopyLateness(*record_);
  }
  SetStage(Stage::kEnded);
  notes_->SetEvent(nullptr);
  transport_.reset();
  hierarchical_engine_.reset();
  node_comm_.reset();
}

Status MultiNodeComm::Start(const Exchange& exchange) {
  YALI_TRY(GatherPeers(exchange, nodes_.LocalRankOf(rank())));
  YALI_TRY(CheckCompatible(peers_));
  YALI_ASSIGN(auto ports, MessageAgreement::GatherPorts(*control_plane_, exchange, options_.liveness_port));
  YALI_ASSIGN(std::unique_ptr<ControlPlane> node_control_plane, OpenNodeControlPlane(exchange));
  // The base class needs a tuning to validate buffers and to build P2P batches. The engine chooses its own chunks.
  tuning_ = ChooseTuning(placement_, size(), ForcedAlgorithm::kNone, kDefaultScratchBytes);
  YALI_TRY(StartErrorHandling(std::move(ports)));
  YALI_TRY(LoadTransport(exchange));

  // The NodeComm's calls are mostly zero-copy on the engine's scratch, so it needs little scratch of its own. That
  // scratch must be allocated in full at init, because a later allocation could hang. It would wait for the NodeComm's
  // abort flag, which is not set while a failure of this communicator holds the streams.
  constexpr uint64_t kNodeScratchDivisor = 6;
  static_assert(kDefaultScratchBytes / kNodeScratchDivisor < kMinLazyScratchBytes);
  const uint64_t total = HasFlag(kBufferSends) ? ScratchBesideFifos(nodes_.max_local_size(), options_.ScratchBytes())
                                               : options_.ScratchBytes();
  const uint64_t node_scratch = std::max(total / kNodeScratchDivisor, std::min<uint64_t>(total, 3 << 20));
  const auto agree = [&](const Status& mine) { return AgreeAcrossNodes(exchange, ToJobRanks(mine, node_ranks_)); };
  YALI_TRY(agree(StartNodeComm(std::move(node_control_plane), node_scratch, exchange.deadline)));
  YALI_TRY(agree(StartEngine(total - node_scratch)));
  StartLinks();
  YALI_TRY(ConnectTransport(exchange));

  buffers_ = &node_comm_->buffers();
  placement_ = MultiNodePlacement(node_comm_->placement(), nodes_, rank(), transport_->name());
  description_ = DescribeAsJson(rank(), peers_, placement_);
  return {};
}

// Also opens this communicator's control block, which each node's ranks share among themselves.
Result<std::unique_ptr<ControlPlane>> MultiNodeComm::OpenNodeControlPlane(const Exchange& exchange) {
  ChildBootstrap child(*control_plane_, "host");
  YALI_TRY(control_plane_->Agree(exchange, child.Listen()));
  Result<std::unique_ptr<ControlPlane>> node = child.Connect(node_ranks_, {}, exchange.deadline);
  const Status opened = node.ok() ? control_.OpenOnNode(**node, exchange, size()) : node.status();
  YALI_TRY(AgreeAcrossNodes(exchange, ToJobRanks(opened, node_ranks_)));
  return node;
}

Status MultiNodeComm::StartErrorHandling(MessageAgreement::Ports ports) {
  errors_ =
      std::make_unique<ErrorState>(*control_plane_, control_, peers_, std::bind_front(&MultiNodeComm::Wake, this));
  errors_->recorder()->TimeAllCollectives();
  matcher_ = std::make_shared<P2pMatcher>(context(), record_);
  watchdog_.emplace(context(), nodes_, *record_);
  agreement_.emplace(context(), std::move(ports));
  ControlPlane::Observer observer;
  observer.on_tick = std::bind_front(&MultiNodeComm::Tick, this);
  observer.tick_seconds = kWatchdogTickSeconds;
  collectives_begun_ = &record_->calls;
  return Observe(std::move(observer), std::bind_front(&MultiNodeComm::OnMessage, this));
}

Status MultiNodeComm::LoadTransport(const Exchange& exchange) {
  Result<std::unique_ptr<NetTransport>> loaded = device() == kHostDevice
                                                     ? LoadGloo(context(), nodes_)
                                                     : LoadNccl(context(), nodes_, options_.settings.nccl_library);
  YALI_TRY(control_plane_->Agree(exchange, loaded.status()));
  transport_ = std::move(*loaded);
  return {};
}

Status MultiNodeComm::StartNodeComm(std::unique_ptr<ControlPlane> control_plane, uint64_t scratch_bytes,
                                    const Deadline& deadline) {
  CommOptions options = options_;
  options.scratch_bytes = scratch_bytes;
  options.settings.device = device();
  options.settings.config_flags &= kBufferSends | kTrustBuffers;  // This communicator applies the other flags itself.
  options.peer_info_source =
      std::make_shared<NodePeerInfoSource>(options_.peer_info_source, peers_[rank()].timeout_seconds);
  ForcedAlgorithm& algorithm = options.settings.algorithm;
  if (algorithm == ForcedAlgorithm::kMulticast) {
    Log(LogLevel::kWarn, "{}: no multicast: the ranks are on several hosts", errors_->Label());
    algorithm = ForcedAlgorithm::kNone;
  }
  // The engine's calls are already chunks. The ring would synchronise many more times, and each time might wait for a
  // rank whose core is busy with Gloo's thread.
  if (device() == kHostDevice && algorithm == ForcedAlgorithm::kNone) algorithm = ForcedAlgorithm::kTwoShot;

  const auto make_errors = [this](ControlPlane& node_control_plane, const ControlBlock& control, const PeerInfos& peers,
                                  WakeFunction wake) {
    MultiNodeErrorSink::MultiNode multinode{*errors_, node_ranks_,
                                            std::bind_front(&InterNodeWatchdog::DescribeCollective, &*watchdog_)};
    return std::make_unique<MultiNodeErrorSink>(node_control_plane, control, peers, std::move(wake),
                                                std::move(multinode));
  };
  YALI_ASSIGN(node_comm_, NodeComm::Create(std::move(control_plane), std::move(options), deadline, make_errors));
  return {};
}

// The allocation is collective, so it comes before the steps that may fail on one rank alone.
Status MultiNodeComm::StartEngine(uint64_t scratch_bytes) {
  const HierarchicalScratch layout(nodes_, scratch_bytes, device() == kHostDevice);
  void* scratch = nullptr;
  // No block of the program may share a page with the scratch, which a suspend unmaps.
  YALI_TRY(
      node_comm_->Allocate(&scratch, RoundUp(layout.bytes(), node_comm_->node_engine().heap_memory().granularity())));
  YALI_ASSIGN(std::unique_ptr<DeviceOps> device_ops, StartDeviceOps(node_comm_->node_engine(), *record_));
  const HierarchicalContext parts{nodes_, rank(), *node_comm_, *device_ops, *transport_, *record_, *watchdog_};
  hierarchical_engine_ = std::make_unique<HierarchicalEngine>(parts, std::move(device_ops), *matcher_, *errors_);
  engine_ = hierarchical_engine_.get();
  return hierarchical_engine_->Start(layout, static_cast<char*>(scratch));
}

void MultiNodeComm::StartLinks() {
  std::vector<int> local_ranks(size(), -1);
  for (const int member : node_ranks_) local_ranks[member] = nodes_.LocalRankOf(member);
  const NodeEngine& engine = node_comm_->node_engine();
  if (const HostRings* rings = engine.host_rings()) notes_->SetEvent(rings->events.At<FutexEvent>(rings->rank));
  StartRequests(engine, local_ranks,
                [this](LinkContext& links, int peer) { return MakeNetLink(links, peer, *transport_, notes_); });
}

Status MultiNodeComm::ConnectTransport(const Exchange& exchange) {
  connect_deadline_ = exchange.deadline;
  SetStage(Stage::kConnecting);
  if (errors_->AnyGone()) transport_->Abort();
  const Status connected = transport_->Connect(exchange);
  SetStage(Stage::kReady);
  // A peer that has seen a rank die closes its connections, and this rank may find that out before it hears of the
  // death.
  constexpr double kNewsSeconds = 0.5;
  if (!connected.ok()) errors_->AwaitCause(std::min(kNewsSeconds, exchange.deadline.Remaining()));
  // Peers that are still connecting would wait for this rank until the time-out, so the communicator fails at once.
  if (!connected.ok() && !exchange.deadline.Passed() && !errors_->AnyGone()) {
    return errors_->Aborted() ? errors_->Check() : errors_->FailLocal(connected);
  }
  // Tick may have aborted the transport just after it had connected.
  const bool late = connected.ok() && exchange.deadline.Passed();
  return AgreeAcrossNodes(exchange,
                          late ? Status(Code::kTimeout, "connecting to the other hosts took too long") : connected);
}

// A rank whose error is only that a local peer failed reports nothing, since that peer has the reason. If any rank has
// died or stopped, that is the real cause of the error, and the final barrier names the rank.
Status MultiNodeComm::AgreeAcrossNodes(const Exchange& step, const Status& mine) {
  constexpr double kLeewaySeconds = 1.5;
  const Exchange later{step.name, step.deadline.ExtendedBy(kLeewaySeconds)};
  Status all = control_plane_->Agree(later, mine.code() == Code::kPeerFailed ? Status() : mine);
  if (all.ok()) return mine;
  YALI_TRY(control_plane_->Barrier({step.name, Deadline(step.deadline.seconds())}));
  return all;
}

void MultiNodeComm::SetStage(Stage stage) {
  const std::lock_guard lock(stage_mutex_);
  stage_ = stage;
}

// The node's abort flag is set before the transport is aborted. That flag stops a stream at its next progress event, so
// nothing goes on to use the bytes of an aborted receive.
void MultiNodeComm::Wake(bool failed) {
  const std::lock_guard lock(stage_mutex_);
  if (stage_ == Stage::kStarting || stage_ == Stage::kEnded) return;
  if (failed) node_comm_->AbortWaits();
  if (failed || stage_ == Stage::kConnecting) transport_->Abort();
}

void MultiNodeComm::Tick() {
  agreement_->Tick();
  errors_->recorder()->CopyLateness(*record_);
  Status transport_status;
  {
    const std::lock_guard lock(stage_mutex_);
    if (stage_ == Stage::kConnecting && connect_deadline_.Passed()) transport_->Abort();
    if (stage_ != Stage::kReady) return;
    if (transport_->Halted()) StoreRelease(record_->released, 1);
    transport_status = transport_->Poll();
  }
  watchdog_->Tick(transport_status);
}

void MultiNodeComm::OnMessage(int rank, const setup::PeerMessage& message) {
  if (!message.transfers().notes().empty()) return notes_->OnMessage(rank, message);
  if (message.has_transfers()) return matcher_->OnMessage(message);
  agreement_->OnMessage(rank, message);
}

}  // namespace yali
