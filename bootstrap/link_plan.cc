#include "bootstrap/link_plan.h"

#include <algorithm>
#include <cerrno>

#include "base/settings.h"
#include "bootstrap/interfaces.h"
#include "bootstrap/rendezvous_root.h"
#include "bootstrap/secret.h"
#include "bootstrap/socket_bootstrap.h"
#include "bootstrap/sockets.h"
#include "bootstrap/wire.h"

namespace yali {
namespace {

constexpr std::string_view kStep = "init";

// Ranks with different host ids look for each other under different names, and so are as good as on different hosts.
Address LinkAddress(std::string_view name, std::string_view host_id) {
  return Address::Abstract("yali-link-" +
                           Hex((host_id.empty() ? std::string(name) : Sign(host_id, {name})).substr(0, kNonceBytes)));
}

Result<std::string> MakeCard(std::string_view host_id, LinkPlan& plan) {
  wire::Card card;
  card.set_version(kWireVersion);
  *card.mutable_process() = ThisProcess();
  if (plan.rank == 0) card.set_nonce(RandomBytes());
  card.set_name(RandomBytes());
  YALI_ASSIGN(plan.service, Service::Acquire());
  YALI_ASSIGN(plan.listener, Listen(LinkAddress(card.name(), host_id)));
  return card.SerializeAsString();
}

// Plans for abstract sockets. `secret` keeps the links closed to whoever overhears the cards.
Result<LinkPlan> ExchangeCards(Bootstrap& first, std::string_view secret, std::string_view host_id,
                               const Deadline& deadline) {
  LinkPlan plan;
  plan.rank = first.rank();
  plan.roster = Roster(first.size());
  YALI_ASSIGN(const std::vector<std::string> cards, first.AllGatherResults({kStep, deadline}, MakeCard(host_id, plan)));
  for (int rank = 0; rank < first.size(); ++rank) {
    wire::Card card;
    if (!card.ParseFromString(cards[static_cast<size_t>(rank)]) || card.version() != kWireVersion) {
      return VersionsDiffer(NameRanks({rank}), card.version(), NameRanks({plan.rank}), kWireVersion).Blaming({rank});
    }
    if (rank == 0) plan.credentials.secret = Sign(secret, {"links", card.nonce()});
    plan.roster.process(rank) = FromWire(card.process());
    plan.addresses.push_back(LinkAddress(card.name(), host_id));
  }
  return plan;
}

// The lowest rank below `end` whose abstract socket this one reaches, whatever their host names are; or else `end`.
Result<int> Knock(const LinkPlan& plan, int end) {
  for (int rank = 0; rank < end; ++rank) {
    if (rank == plan.rank) return rank;
    YALI_ASSIGN(const Attempt attempt, Connect(plan.addresses[static_cast<size_t>(rank)]));
    if (attempt.error == 0 || attempt.error == EAGAIN) return rank;
  }
  return end;
}

// For each rank, whether it shares rank 0's host.
Result<std::vector<bool>> FindNear(Bootstrap& first, const LinkPlan& plan, const Deadline& deadline) {
  const Result<int> reached = Knock(plan, 1);
  const Result<std::string> mine = reached.ok() ? Result<std::string>(*reached == 0 ? "near" : "") : reached.status();
  YALI_ASSIGN(const std::vector<std::string> answers, first.AllGatherResults({kStep, deadline}, mine));
  std::vector<bool> near;
  near.reserve(answers.size());
  for (const std::string& answer : answers) near.push_back(!answer.empty());
  return near;
}

Result<SocketFile::Nameless> ListenInFolder(const std::string& root_path) {
  YALI_ASSIGN(const SocketFile root, SocketFile::At(root_path));
  return root.ListenBeside();
}

// Containers share no abstract names, and socket files would outlive a killed job. So ranks trade open handles.
Status UseFolder(SocketBootstrap& first, LinkPlan& plan, const Deadline& deadline) {
  Result<SocketFile::Nameless> mine = ListenInFolder(first.rendezvous().root.name);
  YALI_TRY(first.Agree({kStep, deadline}, mine.status()));
  plan.listener = std::move(mine->listener);
  Result<Gathered> handles = first.AllGatherDescriptors({kStep, deadline}, mine->handle.get());
  YALI_TRY(first.Agree({kStep, deadline}, handles.status()));
  if (handles->descriptors.size() != plan.addresses.size()) return {Code::kPeerFailed, "a rank sent no socket"};
  plan.root_path = first.rendezvous().root.name;
  plan.addresses.clear();
  for (Fd& fd : handles->descriptors) {
    YALI_ASSIGN(Socket handle, Socket::Open("cannot keep a socket", [&] { return fd.Release(); }));
    plan.addresses.push_back(Address::Behind(handle.get()));
    plan.handles.push_back(std::move(handle));
  }
  return {};
}

Result<std::string> MakeTcpCard(const SocketBootstrap::Ends& ends, LinkPlan& plan, Socket& listener) {
  YALI_ASSIGN(listener, ListenEverywhere(0));
  YALI_ASSIGN(const int neighbour, Knock(plan, plan.rank));
  wire::TcpCard card;
  if (!ends.local.loopback()) card.set_host(ends.local.host());
  if (!ends.root.loopback()) card.set_root(ends.root.host());
  card.set_port(static_cast<uint32_t>(Address::LocalOf(listener.get()).port()));
  card.set_neighbour(neighbour);
  return card.SerializeAsString();
}

// Each rank offers the address with which it reached the root: no interface is guessed, and no name looked up. Those
// that came by loopback learn their host's address from the others.
Status UseTcp(SocketBootstrap& first, LinkPlan& plan, const Deadline& deadline) {
  const SocketBootstrap::Ends ends = first.ends();
  Socket listener;  // The abstract one stays open until all have knocked.
  YALI_ASSIGN(const auto cards, first.AllGatherResults({kStep, deadline}, MakeTcpCard(ends, plan, listener)));
  plan.listener = std::move(listener);
  Network& network = plan.network;
  network.own_address = ends.local.host();
  for (size_t rank = 0; rank < cards.size(); ++rank) {
    wire::TcpCard card;
    std::optional<Address> address;
    if (card.ParseFromString(cards[rank])) {
      address = Address::Numeric(card.host().empty() ? ends.root.host() : card.host(), static_cast<int>(card.port()));
    }
    if (!address) return Error(Code::kUnsupported, "rank {}'s address {} is of no use here", rank, card.host());
    plan.addresses[rank] = *address;
    network.hosts.push_back(card.neighbour());
    network.addresses.push_back(address->host());
    if (!card.root().empty() && IsLoopbackName(network.own_address)) network.own_address = card.root();
  }
  return {};
}

Result<std::string> Invite(const LinkPlan& plan, std::optional<OnService<RendezvousRoot>>& root) {
  if (plan.rank != 0) return std::string();
  wire::Invitation invitation;
  for (const std::string& host : OwnAddresses()) invitation.add_hosts(host);
  if (invitation.hosts().empty()) {
    return Status(Code::kUnsupported,
                  "the ranks are on several hosts or in several network namespaces, and rank 0's has no address. For "
                  "containers, use the socket bootstrap with YALI_ROOT=unix:/shared/path");
  }
  YALI_ASSIGN(Socket listener, ListenEverywhere(0));
  invitation.set_port(static_cast<uint32_t>(Address::LocalOf(listener.get()).port()));
  invitation.set_secret(RandomBytes());
  root.emplace(plan.service, RootSocket{std::move(listener), {}}, Credentials{invitation.secret()}, nullptr);
  return invitation.SerializeAsString();
}

// Nobody has said which of rank 0's addresses leads to it, so the others try all, and the secret tells the right one.
Result<LinkPlan> MeetAgainOverTcp(Bootstrap& first, const LinkPlan& plan, bool near, const Deadline& deadline) {
  std::optional<OnService<RendezvousRoot>> root;
  YALI_ASSIGN(const auto all, first.AllGatherResults({kStep, deadline}, Invite(plan, root)));
  wire::Invitation invitation;
  const int port = invitation.ParseFromString(all[0]) ? static_cast<int>(invitation.port()) : 0;
  Rendezvous rendezvous{{RootName::Kind::kTcp, plan.roster.process(0).host, port},
                        {invitation.secret()},
                        first.rank(),
                        first.size(),
                        Rendezvous::Server::kOther};
  for (const std::string& host : invitation.hosts()) {
    if (const auto address = Address::Numeric(near ? "127.0.0.1" : host, port)) rendezvous.choices.push_back(*address);
  }
  if (rendezvous.choices.empty()) return Error(Code::kSystemError, "rank 0 sent a garbled invitation").Blaming({0});
  YALI_ASSIGN(const std::unique_ptr<SocketBootstrap> second, SocketBootstrap::Start(rendezvous, deadline));
  return PlanLinksOverSockets(*second, deadline);
}

}  // namespace

Result<LinkPlan> PlanLinks(Bootstrap& first, const Deadline& deadline) {
  YALI_ASSIGN(LinkPlan plan, ExchangeCards(first, "", "", deadline));
  YALI_ASSIGN(const std::vector<bool> near, FindNear(first, plan, deadline));
  if (std::ranges::count(near, false) == 0) return plan;
  return MeetAgainOverTcp(first, plan, near[static_cast<size_t>(plan.rank)], deadline);
}

Result<LinkPlan> PlanLinksOverSockets(SocketBootstrap& first, const Deadline& deadline) {
  const Rendezvous& rendezvous = first.rendezvous();
  const std::string host_id = rendezvous.root.kind == RootName::Kind::kTcp ? rendezvous.host_id : "";
  YALI_ASSIGN(LinkPlan plan, ExchangeCards(first, rendezvous.credentials.secret, host_id, deadline));
  if (rendezvous.root.kind == RootName::Kind::kAbstract) return plan;
  YALI_ASSIGN(const std::vector<bool> near, FindNear(first, plan, deadline));
  if (std::ranges::count(near, false) == 0) return plan;
  YALI_TRY(rendezvous.root.kind == RootName::Kind::kPath ? UseFolder(first, plan, deadline)
                                                         : UseTcp(first, plan, deadline));
  return plan;
}

}  // namespace yali
