#include "bootstrap/link_plan.h"

#include <cerrno>

#include "base/settings.h"
#include "bootstrap/secret.h"
#include "bootstrap/socket_bootstrap.h"
#include "bootstrap/sockets.h"
#include "bootstrap/wire.h"

namespace yali {
namespace {

constexpr std::string_view kStep = "init";

Address LinkAddress(std::string_view name) {
  return Address::Abstract("yali-link-" + Hex(name.substr(0, kNonceBytes)));
}

Result<std::string> MakeCard(LinkPlan& plan) {
  wire::Card card;
  card.set_version(kWireVersion);
  *card.mutable_process() = ThisProcess();
  if (plan.rank == 0) card.set_nonce(RandomBytes());
  card.set_name(RandomBytes());
  YALI_ASSIGN(plan.service, Service::Acquire());
  YALI_ASSIGN(plan.listener, Listen(LinkAddress(card.name())));
  return card.SerializeAsString();
}

// Plans for abstract sockets. `secret` keeps the links closed to whoever overhears the cards.
Result<LinkPlan> ExchangeCards(Bootstrap& first, std::string_view secret, const Deadline& deadline) {
  LinkPlan plan;
  plan.rank = first.rank();
  plan.roster = Roster(first.size());
  YALI_ASSIGN(const std::vector<std::string> cards, first.AllGatherResults({kStep, deadline}, MakeCard(plan)));
  for (int rank = 0; rank < first.size(); ++rank) {
    wire::Card card;
    if (!card.ParseFromString(cards[static_cast<size_t>(rank)]) || card.version() != kWireVersion) {
      return VersionsDiffer(NameRanks({rank}), card.version(), NameRanks({plan.rank}), kWireVersion).Blaming({rank});
    }
    if (rank == 0) plan.credentials.secret = Sign(secret, {"links", card.nonce()});
    plan.roster.process(rank) = FromWire(card.process());
    plan.addresses.push_back(LinkAddress(card.name()));
  }
  return plan;
}

Result<std::string> Knock(const LinkPlan& plan) {
  if (plan.rank == 0) return std::string("near");
  YALI_ASSIGN(const Attempt attempt, Connect(plan.addresses[0]));
  return std::string(attempt.error == 0 || attempt.error == EAGAIN ? "near" : "");
}

// The ranks that cannot reach rank 0's abstract socket, whatever their host names are.
Result<std::vector<int>> FindDistant(Bootstrap& first, const LinkPlan& plan, const Deadline& deadline) {
  YALI_ASSIGN(const std::vector<std::string> answers, first.AllGatherResults({kStep, deadline}, Knock(plan)));
  std::vector<int> distant;
  for (int rank = 0; rank < first.size(); ++rank) {
    if (answers[static_cast<size_t>(rank)].empty()) distant.push_back(rank);
  }
  return distant;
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

Result<std::string> MakeTcpCard(const Address& local, LinkPlan& plan) {
  YALI_ASSIGN(plan.listener, ListenEverywhere(0));
  wire::TcpCard card;
  if (!local.loopback()) card.set_host(local.host());
  card.set_port(static_cast<uint32_t>(Address::LocalOf(plan.listener.get()).port()));
  return card.SerializeAsString();
}

// Each rank offers the address with which it reached the root: no interface is guessed, and no name looked up.
Status UseTcp(SocketBootstrap& first, LinkPlan& plan, const Deadline& deadline) {
  const SocketBootstrap::Ends ends = first.ends();
  YALI_ASSIGN(const auto cards, first.AllGatherResults({kStep, deadline}, MakeTcpCard(ends.local, plan)));
  for (size_t rank = 0; rank < cards.size(); ++rank) {
    wire::TcpCard card;
    std::optional<Address> address;
    if (card.ParseFromString(cards[rank])) {
      address = Address::Numeric(card.host().empty() ? ends.root.host() : card.host(), static_cast<int>(card.port()));
    }
    if (!address) return Error(Code::kUnsupported, "rank {}'s address {} is of no use here", rank, card.host());
    plan.addresses[rank] = *address;
  }
  plan.one_host = false;
  return {};
}

}  // namespace

Result<LinkPlan> PlanLinks(Bootstrap& first, const Deadline& deadline) {
  YALI_ASSIGN(LinkPlan plan, ExchangeCards(first, "", deadline));
  YALI_ASSIGN(const std::vector<int> distant, FindDistant(first, plan, deadline));
  if (distant.empty()) return plan;
  return Error(Code::kUnsupported,
               "{} cannot reach {} by a Unix socket: ranks that meet through MPI or a callback must share a host and "
               "a network namespace. For containers, use the socket bootstrap with YALI_ROOT=unix:/shared/path",
               plan.roster.Name(distant), plan.roster.Name({0}))
      .Blaming(distant);
}

Result<LinkPlan> PlanLinksOverSockets(SocketBootstrap& first, const Deadline& deadline) {
  const Rendezvous& rendezvous = first.rendezvous();
  YALI_ASSIGN(LinkPlan plan, ExchangeCards(first, rendezvous.credentials.secret, deadline));
  if (rendezvous.root.kind == RootName::Kind::kAbstract) return plan;
  YALI_ASSIGN(const std::vector<int> distant, FindDistant(first, plan, deadline));
  if (distant.empty()) return plan;
  YALI_TRY(rendezvous.root.kind == RootName::Kind::kPath ? UseFolder(first, plan, deadline)
                                                         : UseTcp(first, plan, deadline));
  return plan;
}

}  // namespace yali
