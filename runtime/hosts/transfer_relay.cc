// Sends and receives across hosts. Those within this host go to its communicator, and the rest to the fabric.
#include "runtime/hosts/relay.h"

namespace yali {
namespace {

// Each piece that arrives shows the watch that a long transfer is getting on.
constexpr uint64_t kPieceBytes = 64 << 20;

}  // namespace

Status TransferRelay::Run(const Shipment& shipment, Stream stream) {
  const Hosts& hosts = parts_.hosts;
  const auto within_host = [&](Signature one) { return hosts.HostOf(one.sender()) == hosts.HostOf(one.receiver()); };
  std::vector<Transfer> transfers = shipment.transfers;

  // No engine can make a receive follow a send through one buffer, so such a send goes from a copy.
  std::vector<Reservation> copies;
  for (const Transfer& receive : transfers) {
    if (receive.after == 0) continue;
    Transfer& send = transfers[receive.after - 1];
    if (within_host(receive.signature) && within_host(send.signature)) continue;
    YALI_ASSIGN(Reservation copy, parts_.station.Borrow(send.signature.bytes(), stream));
    YALI_TRY(parts_.station.Run(Rows{send.send, copy.base, send.signature.bytes()}, stream));
    send.send = copies.emplace_back(std::move(copy)).base;
  }

  std::vector<Request> near;
  std::vector<Request> far;
  for (const Transfer& transfer : transfers) {
    Signature signature = transfer.signature;
    const bool sends = signature.sender() == parts_.rank;
    const bool receives = signature.receiver() == parts_.rank;
    std::vector<Request>& requests = within_host(signature) ? near : far;
    if (within_host(signature)) {
      signature = Signature::Between(hosts.LocalRankOf(signature.sender()), hosts.LocalRankOf(signature.receiver()),
                                     signature.collective(), signature.count, signature.type());
    }
    if (sends) requests.push_back({signature, true, transfer.send, transfer.location});
    if (receives) requests.push_back({signature, false, transfer.recv, transfer.location});
  }
  const auto cross = [&](Stream on) { return Cross(far, on); };
  const auto stay = [&](Stream on) { return parts_.local.Run(std::move(near), {&on, 1}); };
  if (near.empty()) return cross(stream);
  return far.empty() ? stay(stream) : parts_.station.Together(stream, cross, stay);
}

Status TransferRelay::IssueTickets(const std::vector<Request>& requests, Stream stream) {
  const auto count = static_cast<uint32_t>(requests.size());
  for (uint32_t first = 0; first < count; first += Entry::kMostSlips) {
    Entry entry{Entry::Kind::kTickets, Least(first + Entry::kMostSlips, count), first};
    for (uint32_t index = first; index < entry.count; ++index) {
      const Request& request = requests[index];
      entry.slips[index - first] = {request.signature, ++numbers_[2 * request.peer() + (request.sends ? 1 : 0)]};
    }
    YALI_TRY(parts_.station.Run(entry, stream));
  }
  return parts_.station.Run(Entry{Entry::Kind::kShip, count}, stream);
}

// The two ends of a transfer trade signatures ahead of its bytes. All moves start at once, since a peer that makes its
// calls one by one may need one transfer to end before it sends the signature of another.
Status TransferRelay::Cross(const std::vector<Request>& requests, Stream stream) {
  YALI_TRY(IssueTickets(requests, stream));
  // On the host the engine's thread would write while the watch reads, so it gets tickets of its own.
  Logbook* on_gpu = parts_.station.logbook_on_gpu();
  std::vector<Ticket> own(on_gpu == nullptr ? requests.size() : 0);
  Ticket* tickets = on_gpu == nullptr ? own.data() : on_gpu->tickets;
  std::vector<Move> moves;
  std::vector<size_t> owners;
  for (size_t index = 0; index < requests.size(); ++index) {
    const Request& request = requests[index];
    const int peer = request.peer();
    if (on_gpu == nullptr) tickets[index].ours = request.signature;
    moves.push_back({peer, true, reinterpret_cast<char*>(&tickets[index].ours), sizeof(Signature),
                     request.sends ? Channel::kTransfers : Channel::kReplies});
    moves.push_back({peer, false, reinterpret_cast<char*>(&tickets[index].theirs), sizeof(Signature),
                     request.sends ? Channel::kReplies : Channel::kTransfers});
    for (uint64_t at = 0; at < request.signature.bytes(); at += kPieceBytes) {
      moves.push_back({peer, request.sends, const_cast<char*>(request.buffer) + at,
                       Least(kPieceBytes, request.signature.bytes() - at), Channel::kTransfers});
    }
    owners.resize(moves.size(), index);
  }

  const auto done = [&](size_t move) {
    const size_t index = owners[move];
    Beat(parts_.logbook.transfers);
    if (move == 0 || owners[move - 1] != index) return Status();
    const bool differs = own[index].theirs != own[index].ours;
    const bool last = move + 1 == moves.size() || owners[move + 1] != index;
    if (differs || last) Enter(parts_.logbook.tickets[index].theirs, own[index].theirs);
    return Status(differs ? Code::kMismatch : Code::kOk);
  };
  if (const Status moved = parts_.fabric.Run(moves, stream, {}, done); !moved.ok())
    return parts_.watch.Fail(moved, true);
  return parts_.station.Run(Entry{Entry::Kind::kDelivered, static_cast<uint32_t>(requests.size())}, stream);
}

}  // namespace yali
