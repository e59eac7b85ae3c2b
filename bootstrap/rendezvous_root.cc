#include "bootstrap/rendezvous_root.h"

#include <algorithm>

#include "base/settings.h"

namespace yali {
namespace {

// A failed root stays this long for ranks that are still starting. They would otherwise wait for rank 0 in vain.
constexpr double kLingerSeconds = 1;

}  // namespace

Result<RootSocket> RootSocket::Open(const RootName& name) {
  RootSocket root;
  if (name.kind == RootName::Kind::kAbstract) {
    YALI_ASSIGN(root.socket, Listen(Address::Abstract(name.name)));
  } else if (name.kind == RootName::Kind::kPath) {
    YALI_ASSIGN(root.file, SocketFile::At(name.name));
    YALI_ASSIGN(root.socket, root.file->Listen());
  } else {
    std::optional<Address> address = Address::Numeric(name.name, name.port);
    if (!address && IsLoopbackName(name.name)) address = Address::Numeric("127.0.0.1", name.port);
    YALI_ASSIGN(root.socket, address ? Listen(*address) : ListenEverywhere(name.port));
  }
  return root;
}

std::string RendezvousRoot::Claim::ToString() const {
  return fmt::format("{} claims rank {} of {}", process.ToString(), rank, size);
}

RendezvousRoot::RendezvousRoot(Service& service, RootSocket socket, Credentials credentials,
                               std::function<void()> on_finished)
    : service_(service),
      version_(credentials.version),
      on_finished_(std::move(on_finished)),
      file_(std::move(socket.file)),
      timer_(service) {
  listener_.emplace(service, std::move(socket.socket), std::move(credentials),
                    Listener::Handlers{std::bind_front(&RendezvousRoot::OnVisitor, this), [this](const Status& status) {
                                         Refuse(status.Within("the root").Blaming({0}));
                                       }});
}

void RendezvousRoot::ExpireUnused(double seconds) {
  timer_.Start(seconds, [this] {
    if (!claims_.empty()) return;
    StopListening();
    FinishIfIdle();
  });
}

void RendezvousRoot::OnVisitor(const Challenger::Visitor& visitor, std::unique_ptr<Connection> connection) {
  if (visitor.version != version_) {
    return Refuse(
        VersionsDiffer(NameRanks({visitor.rank}), visitor.version, "the root", version_).Blaming({visitor.rank}));
  }
  const auto guest = guests_.emplace(guests_.end());
  guest->connection = std::move(connection);
  guest->connection->Handle({kMaxPartFrameBytes, 1},
                            {[this, guest](InFrame frame) { OnMessage(guest, Decode(std::move(frame))); },
                             [this, guest](int /*error*/) { OnClosed(guest); }});
}

void RendezvousRoot::OnMessage(Position guest, Inbound inbound) {
  if (inbound.message.has_join()) {
    OnJoin(guest, inbound.message.join());
  } else if (inbound.message.has_news()) {
    Refuse(FromWire(inbound.message.news().verdict()));
  } else if (verdict_ && inbound.message.query().timed_out_after() > 0) {
    StopListening();
    TellVerdict();
  } else if (guest->rank) {
    coordinator_->Receive(*guest->rank, std::move(inbound));
  }
}

void RendezvousRoot::OnJoin(Position guest, const wire::Join& join) {
  const Claim claim{join.rank(), join.size(), FromWire(join.process())};
  // A rank that is back after a verdict, or too late for a full house, wants the next root. It will dial again.
  const bool back = verdict_ && std::any_of(claims_.begin(), claims_.end(), [&](const Claim& earlier) {
                      return earlier.rank == claim.rank && earlier.process == claim.process;
                    });
  if (guest->joined || back || (!listener_ && !verdict_)) return OnClosed(guest);
  guest->joined = true;
  guest->serves = join.serves();
  const Status fault = verdict_ ? Status() : CheckClaim(claim);
  claims_.push_back(claim);
  if (!fault.ok()) return Refuse(fault);
  if (verdict_) return TellVerdict();
  Seat(guest, claim);
}

Status RendezvousRoot::CheckClaim(const Claim& claim) const {
  if (claim.size < 1 || claim.size > kMaxRanks || claim.rank < 0 || claim.rank >= claim.size) {
    return Error(Code::kInvalidUsage, "a rank is out of range: {}", claim.ToString()).Blaming({claim.rank});
  }
  if (claims_.empty()) return {};
  if (claim.size != claims_[0].size) {
    return Error(Code::kInvalidUsage, "the ranks disagree on the world size: {}, but {}", claims_[0].ToString(),
                 claim.ToString())
        .Blaming({std::min(claims_[0].rank, claim.rank), std::max(claims_[0].rank, claim.rank)});
  }
  if (seats_[static_cast<size_t>(claim.rank)] == nullptr) return {};
  return Error(Code::kInvalidUsage, "two processes claim rank {}: {} and {}", claim.rank,
               roster_->process(claim.rank).ToString(), claim.process.ToString())
      .Blaming({claim.rank});
}

void RendezvousRoot::Seat(Position guest, const Claim& claim) {
  if (!roster_) {
    roster_.emplace(claim.size);
    seats_.resize(static_cast<size_t>(claim.size));
    const auto send = [this](int rank, const Packet& packet) {
      if (Connection* seat = seats_[static_cast<size_t>(rank)]) seat->Send(packet);
    };
    const auto delivered = [this](int rank) {
      const Connection* seat = seats_[static_cast<size_t>(rank)];
      return seat == nullptr || seat->Delivered();
    };
    coordinator_.emplace(*roster_, Coordinator::Ports{send, std::bind_front(&RendezvousRoot::Refuse, this)});
    coordinator_->WatchDelivery(service_, delivered);
  }
  guest->rank = claim.rank;
  seats_[static_cast<size_t>(claim.rank)] = guest->connection.get();
  roster_->process(claim.rank) = claim.process;
  // Before any rank can learn that all have joined, so that the address is free for their next rendezvous.
  if (claims_.size() == seats_.size()) StopListening();
  TellSeated(claim);
}

void RendezvousRoot::TellSeated(const Claim& claim) {
  const bool found = !root_rank_ && claim.process == FromWire(ThisProcess());
  if (found) root_rank_ = claim.rank;
  wire::Message message;
  message.mutable_seated()->set_root_rank(root_rank_.value_or(-1));
  const Packet packet = Encode(message);
  if (!found) return seats_[static_cast<size_t>(claim.rank)]->Send(packet);
  for (Connection* seat : seats_) {
    if (seat != nullptr) seat->Send(packet);
  }
}

void RendezvousRoot::OnClosed(Position guest) {
  const std::optional<int> rank = guest->rank;
  guests_.erase(guest);
  if (rank) {
    seats_[static_cast<size_t>(*rank)] = nullptr;
    roster_->MarkGone(*rank, false);
    if (listener_) Refuse(roster_->BlameGone({*rank}));
    coordinator_->OnGone(*rank);
  }
  FinishIfIdle();
}

void RendezvousRoot::Refuse(const Status& verdict) {
  if (verdict_) return;
  verdict_ = EncodeVerdict(verdict);
  if (coordinator_) coordinator_->Halt();
  if (verdict.code() == Code::kTimeout) StopListening();
  timer_.Start(kLingerSeconds, [this] {
    StopListening();
    TellVerdict();
    FinishIfIdle();
  });
  TellVerdict();
}

void RendezvousRoot::TellVerdict() {
  std::set<int> heard;
  int expected = 1;
  for (const Claim& claim : claims_) {
    if (claim.rank >= 0 && claim.rank < claim.size) heard.insert(claim.rank);
    expected = std::max(expected, claim.size);
  }
  if (static_cast<int>(heard.size()) >= expected) StopListening();
  for (Guest& guest : guests_) {
    // The rank that serves takes the root with it, so it hears last.
    if (guest.told || !guest.joined || (guest.serves && listener_)) continue;
    guest.told = true;
    guest.connection->Send(verdict_);
  }
}

void RendezvousRoot::StopListening() {
  if (!listener_) return;
  // First the file: once the socket is closed, the next root may replace it.
  if (file_) file_->Unlink();
  listener_.reset();
}

void RendezvousRoot::FinishIfIdle() {
  if (!listener_ && guests_.empty() && on_finished_) std::exchange(on_finished_, nullptr)();
}

}  // namespace yali
