#include "bootstrap/star.h"

#include <set>

namespace yali {
namespace {

// At the end of a job the ranks leave together. These pauses let them, without a new star for each hub that goes and
// without a message to all for each goodbye.
constexpr double kNewHubSeconds = 0.05;
constexpr double kBatchSeconds = 0.01;
constexpr double kLateGoodbyeSeconds = 0.05;
constexpr double kProbeSeconds = 0.1;

}  // namespace

Star::Star(Service& service, LinkPlan plan)
    : service_(service),
      rank_(plan.rank),
      credentials_(plan.credentials),
      addresses_(std::move(plan.addresses)),
      handles_(std::move(plan.handles)),
      ledger_(service, rank_, std::move(plan.roster), std::bind_front(&Star::OnChange, this)),
      participant_(service, rank_, roster().size(),
                   {std::bind_front(&Star::SendToCoordinator, this), std::bind_front(&Ledger::RecordVerdict, &ledger_),
                    [this] { return roster().Name({0}) + ", which does not answer"; }}),
      listener_(service, std::move(plan.listener), credentials_,
                {std::bind_front(&Star::OnVisitor, this),
                 [this](const Status& status) {
                   const size_t accounted_for = 1 + links_.size() + roster().gone_ranks().size();
                   if (rank_ == 0 && accounted_for < addresses_.size()) participant_.GiveUp(status);
                 }}),
      mail_(service,
            {[this](int rank, Dialer::Done done) { return MakeDialer(rank, rank_ + roster().size(), std::move(done)); },
             std::bind_front(&Star::OnMail, this), std::bind_front(&Star::Suspect, this)}),
      find_hub_(service),
      probe_(service),
      confirm_(service),
      spread_(service) {
  if (rank_ == 0) {
    coordinator_.emplace(roster(), Coordinator::Ports{std::bind_front(&Star::SendToParticipant, this),
                                                      std::bind_front(&Ledger::RecordVerdict, &ledger_)});
    coordinator_->WatchDelivery(service, std::bind_front(&Star::Delivered, this));
  }
  FindHub();
}

Star::~Star() {
  leaving_ = true;
  ledger_.Observe({});
  // From here on a write to this rank fails, so its sender knows to tell someone else. What came before is passed on.
  listener_.AcceptLast();
  for (const auto& [rank, link] : links_) link->ReadLast();

  const wire::Message farewell = ledger_.ToMessage(true);
  const Packet packet = Encode(farewell);
  std::set<int> told;
  for (const auto& [rank, link] : links_) {
    link->Send(packet);
    if (link->flushed()) told.insert(rank);
  }
  links_.clear();
  probes_.clear();
  mail_.Close(packet);

  // Rank 0 tells everyone, since they may be waiting for its verdict. The others need only tell the lowest live rank.
  const Packet parcel = WrapParcel(credentials_, rank_, farewell.SerializeAsString());
  for (int rank = 0; rank < roster().size(); ++rank) {
    if (rank == rank_ || Absent(rank)) continue;
    const bool delivered = told.contains(rank) || DropOff(addresses_[static_cast<size_t>(rank)], *parcel);
    if (delivered && rank_ != 0) break;
  }
}

std::unique_ptr<Dialer> Star::MakeDialer(int rank, int as, Dialer::Done done) {
  return std::make_unique<Dialer>(
      service_, Dialer::Options{{addresses_[static_cast<size_t>(rank)]}, credentials_, as, true}, std::move(done));
}

void Star::Tell(const std::vector<int>& ranks, const std::string& letter, const std::shared_ptr<void>& receipt) {
  wire::Message message;
  message.set_letter(letter);
  const auto both = std::make_shared<std::pair<Packet, std::shared_ptr<void>>>(Encode(message), receipt);
  const Packet packet(both, both->first.get());
  for (const int rank : ranks) {
    if (rank != rank_ && !Absent(rank)) mail_.Send(rank, packet);
  }
}

void Star::Deposit(int rank, const std::string& letter) {
  if (Absent(rank)) return;
  wire::Message message;
  message.set_letter(letter);
  DropOff(addresses_[static_cast<size_t>(rank)], *WrapParcel(credentials_, rank_, message.SerializeAsString()));
}

void Star::OnMail(int rank, const Inbound& inbound) {
  if (inbound.message.has_news()) MergeRelayed(inbound.message.news());
  if (inbound.message.has_letter() && roster().Has(rank)) ledger_.Deliver(rank, inbound.message.letter());
}

void Star::FindHub() {
  int hub = 0;
  while (hub < rank_ && Absent(hub)) ++hub;
  if (hub == rank_) return probe_.Start(kProbeSeconds, [this] { ProbeUnlinked(); });
  if (links_.contains(hub)) return;
  hub_dialer_ = MakeDialer(hub, rank_, std::bind_front(&Star::OnDialedHub, this, hub));
  hub_dialer_->Start();
}

void Star::OnDialedHub(int rank, Result<std::unique_ptr<Connection>> connection) {
  hub_dialer_.reset();
  if (connection.ok()) {
    Adopt(rank, std::move(*connection));
    for (const Packet& packet : std::exchange(unsent_, {})) SendToCoordinator(packet);
    return;
  }
  const bool gone = MeansGone(connection.status());
  if (gone) {
    Suspect(rank);
  } else if (rank == 0) {
    participant_.GiveUp(connection.status());
  }
  find_hub_.Start(gone ? 0 : kProbeSeconds, [this] { FindHub(); });
}

void Star::OnVisitor(const Challenger::Visitor& visitor, std::unique_ptr<Connection> connection) {
  if (!visitor.parcel.empty()) return OnMail(visitor.rank, Decode({visitor.parcel, 0, {}}));
  if (visitor.rank >= roster().size() && roster().Has(visitor.rank - roster().size())) {
    return mail_.Adopt(visitor.rank - roster().size(), std::move(connection));
  }
  // A visitor from below is the hub's probe, which has had its answer.
  if (visitor.rank > rank_ && roster().Has(visitor.rank)) Adopt(visitor.rank, std::move(connection));
}

void Star::Adopt(int rank, std::unique_ptr<Connection> connection) {
  const FrameReader::Limits limits =
      rank == 0 ? FrameReader::Limits{MaxGatheredFrameBytes(roster().size()), addresses_.size()}
                : FrameReader::Limits{kMaxPartFrameBytes, 1};
  connection->Handle(limits, {[this, rank](InFrame frame) { OnMessage(rank, Decode(std::move(frame))); },
                              [this, rank](int error) {
                                links_.erase(rank);
                                if (!MeansCut(error)) Suspect(rank);
                              }});
  if (!ledger_.empty()) connection->Send(Encode(ledger_.ToMessage(false)));
  links_[rank] = std::move(connection);
  probes_.erase(rank);
}

// A rank that died before it dialled this hub has no connection that could close.
void Star::ProbeUnlinked() {
  for (int rank = rank_ + 1; rank < roster().size(); ++rank) {
    if (Absent(rank) || links_.contains(rank)) continue;
    if (probes_.contains(rank)) continue;
    (probes_[rank] = MakeDialer(rank, rank_, std::bind_front(&Star::OnProbed, this, rank)))->Start();
  }
}

void Star::OnProbed(int rank, Result<std::unique_ptr<Connection>> connection) {
  probes_.erase(rank);
  if (MeansGone(connection.status())) return Suspect(rank);
  if (!probe_.running()) probe_.Start(kProbeSeconds, [this] { ProbeUnlinked(); });
}

void Star::Suspect(int rank) {
  if (HasHungUp()) return;  // The connection was closed from this side, and says nothing about `rank`.
  if (rank < rank_) find_hub_.Start(ledger_.troubled() ? 0 : kNewHubSeconds, [this] { FindHub(); });
  if (Absent(rank)) return;
  suspects_.emplace(rank, Deadline(kLateGoodbyeSeconds));
  if (!confirm_.running()) confirm_.Start(kLateGoodbyeSeconds, [this] { ConfirmSuspects(); });
}

void Star::ConfirmSuspects() {
  std::vector<int> dead;
  for (const auto& [rank, grace] : suspects_) {
    if (grace.Passed()) dead.push_back(rank);
  }
  for (const int rank : dead) suspects_.erase(rank);
  if (!suspects_.empty()) confirm_.Start(kBatchSeconds, [this] { ConfirmSuspects(); });
  ledger_.RecordDeaths(dead);
}

void Star::SendToCoordinator(const Packet& packet) {
  if (coordinator_) return coordinator_->Receive(0, Loopback(*packet));
  if (const auto hub = links_.find(0); hub != links_.end()) return hub->second->Send(packet);
  if (!Absent(0)) unsent_.push_back(packet);
}

void Star::SendToParticipant(int rank, const Packet& packet) {
  if (rank == 0) return participant_.Receive(Loopback(*packet));
  if (const auto link = links_.find(rank); link != links_.end()) link->second->Send(packet);
}

bool Star::Delivered(int rank) const {
  const auto link = links_.find(rank);
  return link != links_.end() && link->second->Delivered();
}

void Star::MergeRelayed(const wire::News& news) {
  // Word that rank 0 has gone must not overtake the result that it sent first.
  while (!leaving_ && links_.contains(0) && links_[0]->HasUnread()) links_[0]->Read();
  ledger_.Merge(news);
}

void Star::OnMessage(int rank, Inbound inbound) {
  if (inbound.message.has_news()) {
    if (rank == 0) return ledger_.Merge(inbound.message.news());
    MergeRelayed(inbound.message.news());
  } else if (coordinator_) {
    coordinator_->Receive(rank, std::move(inbound));
  } else if (rank == 0) {
    participant_.Receive(std::move(inbound));
  }
}

void Star::OnChange(const Ledger::Change& change) {
  if (leaving_) return;
  if (change.trouble) {
    // The notice leaves before the exchange returns, after which the process may exit.
    Spread();
    if (coordinator_) coordinator_->Halt();
    if (!ledger_.failure().ok()) participant_.Fail(ledger_.failure());
    if (!ledger_.verdict().ok()) participant_.End(ledger_.verdict());
  } else if (!spread_.running()) {
    spread_.Start(kBatchSeconds, [this] { Spread(); });
  }
  if (roster().gone(0)) participant_.End(roster().BlameGone(roster().gone_ranks()));
  for (const int rank : change.gone) {
    if (coordinator_) coordinator_->OnGone(rank);
  }
}

void Star::Spread() {
  spread_.Stop();
  const Packet news = Encode(ledger_.ToMessage(false));
  for (const auto& [rank, link] : links_) {
    if (!roster().gone(rank)) link->Send(news);
  }
  // The hub may be what has failed.
  if (ledger_.troubled() && !std::exchange(trouble_mailed_, true)) mail_.SendToAll(news);
}

}  // namespace yali
