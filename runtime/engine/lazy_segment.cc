#include "runtime/engine/lazy_segment.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "base/deadline.h"
#include "base/thread.h"
#include "proto/peer_message.pb.h"

namespace yali {
namespace {

// A wait checks this often whether a peer has gone or the communicator has failed.
constexpr std::chrono::milliseconds kCheckInterval(5);
// A peer that is still finishing its init loses messages, so an offer is sent again. The delay doubles each time, which
// keeps descriptors from piling up in the socket of a stopped peer.
constexpr double kFirstResendSeconds = 0.01;

}  // namespace

LazySegment::~LazySegment() {
  if (allocator_.joinable()) allocator_.join();
}

Status LazySegment::MapParts(uint32_t ranks, const char* call) {
  const std::vector<int> peers = RanksIn(ranks & ~RankBit(context_.rank()));
  AllocateOnce();
  const Status swapped = SwapDescriptors(peers, call);
  context_.errors.RecordWait(WaitKind::kScratch, std::nullopt);
  if (!swapped.ok()) context_.errors.FailAsync(swapped);
  YALI_TRY(context_.errors.Check());
  for (const int peer : peers) {
    std::unique_lock lock(mutex_);
    const Fd descriptor = std::move(peers_[peer].descriptor);
    lock.unlock();
    if (!descriptor.valid()) {
      skipped_ |= RankBit(peer);
      continue;
    }
    if (const Status mapped = memory_.MapPeer(descriptor, Part(peer), parts_.bytes, mappings_); !mapped.ok()) {
      return context_.errors.Fail(BlameSelf(mapped.Within(fmt::format("the memory of rank {}", peer))).Within(call));
    }
  }
  mapped_ |= ranks;
  return {};
}

void LazySegment::AllocateOnce() {
  std::call_once(allocation_, [this] {
    Result<Fd> made = memory_.MapNew(Part(context_.rank()), parts_.bytes, own_mapping_);
    const std::lock_guard lock(mutex_);
    if (made.ok()) {
      own_descriptor_ = std::move(*made);
      allocated_ = true;
    } else {
      RecordFailure(BlameSelf(made.status()));
    }
    SendReplies();
  });
}

Status LazySegment::SwapDescriptors(std::vector<int> ranks, const char* call) {
  const Deadline wait(0);
  double send_at = 0;
  std::unique_lock lock(mutex_);
  while (failure_.ok() && !context_.errors.Aborted()) {
    std::erase_if(ranks, [&](int rank) {
      return (peers_[rank].received && peers_[rank].has_ours) || context_.errors.Gone(rank);
    });
    if (ranks.empty()) break;
    const double waited = wait.Elapsed();
    if (waited >= kRecordAfterSeconds) {
      const Signature pair = Signature::Between(context_.rank(), ranks[0], Collective::kTransfer, 0, DataType::kUint8);
      context_.errors.RecordWait(WaitKind::kScratch, Diagnosis{WaitResult::kSlow, 0, {pair}, ranks, false, waited});
    }
    if (waited >= send_at) {
      for (const int rank : ranks) SendOffer(rank);
      send_at = 2 * waited + kFirstResendSeconds;
    }
    changed_.wait_for(lock, kCheckInterval);
  }
  return failure_.Within(call);
}

Status LazySegment::BlameSelf(const Status& cause) const {
  const std::vector<int> self = {context_.rank()};
  const char* advice = cause.code() == Code::kOutOfMemory ? "; leave that much memory free for large calls" : "";
  return Error(cause.code(), "{} cannot grow its scratch by {:.3g} MiB: {}{}", NameRanks(self, context_.peers),
               static_cast<double>(parts_.bytes) / (1U << 20U), cause.message(), advice)
      .Blaming(self);
}

void LazySegment::OnOffer(int rank, const setup::SegmentOffer& offer, std::span<Fd> descriptors) {
  const std::lock_guard lock(mutex_);
  // Grow may already have skipped a rank that has gone, so that rank must not be told that its descriptor has arrived.
  if (ignores_offers_ || context_.errors.Gone(rank)) return;
  changed_.notify_one();
  if (offer.failure_code() != 0) {
    return RecordFailure({static_cast<Code>(offer.failure_code()), offer.failure(), {offer.failed_rank()}});
  }
  Peer& peer = peers_[rank];
  peer.has_ours |= offer.has_yours();
  if (std::ranges::count(peers_, true, &Peer::has_ours) == context_.size() - 1) own_descriptor_ = Fd();
  if (!offer.with_descriptor()) return;

  if (!peer.received && descriptors.empty()) {
    RecordFailure(BlameSelf(SystemError("cannot receive a descriptor", EMFILE)));
  } else if (!peer.received) {
    peer.descriptor = std::move(descriptors[0]);
    peer.received = true;
  }
  peer.awaits_reply = true;
  if (!allocated_ && failure_.ok()) StartAllocator();
  SendReplies();
}

void LazySegment::StartAllocator() {
  if (allocator_.joinable()) return;
  Result<std::thread> thread = StartThreadWithoutSignals([this] { AllocateOnce(); });
  if (!thread.ok()) return RecordFailure(BlameSelf(thread.status()));
  allocator_ = std::move(*thread);
}

// This does not fail the communicator. The rank that is in Grow does so, when it gets the failure as its reply.
void LazySegment::RecordFailure(const Status& failure) {
  if (failure_.ok()) failure_ = failure;
}

void LazySegment::SendOffer(int rank) {
  const Peer& peer = peers_[rank];
  std::vector<Fd> descriptors;
  if (failure_.ok() && !peer.has_ours &&
      !descriptors.emplace_back(fcntl(own_descriptor_.get(), F_DUPFD_CLOEXEC, 0)).valid()) {
    RecordFailure(BlameSelf(SystemError("cannot send a descriptor", errno)));
    descriptors.clear();
  }
  setup::PeerMessage message;
  setup::SegmentOffer& offer = *message.mutable_segment_offer();
  offer.set_has_yours(peer.received);
  offer.set_with_descriptor(!descriptors.empty());
  if (!failure_.ok()) {
    offer.set_failure_code(static_cast<int>(failure_.code()));
    offer.set_failure(failure_.message());
    offer.set_failed_rank(failure_.ranks()[0]);
  }
  if (descriptors.empty()) return context_.control_plane.Send({rank}, message.SerializeAsString());
  context_.control_plane.SendDescriptors(rank, message.SerializeAsString(), std::move(descriptors));
}

void LazySegment::SendReplies() {
  if (!allocated_ && failure_.ok()) return;
  for (int rank = 0; rank < context_.size(); ++rank) {
    if (std::exchange(peers_[rank].awaits_reply, false)) SendOffer(rank);
  }
}

void LazySegment::Release() {
  // A rank without memory has neither sent nor been sent an offer, so it has nothing to free.
  if (!allocated_) return;
  {
    const std::lock_guard lock(mutex_);
    ignores_offers_ = true;
    own_descriptor_ = Fd();
    peers_.clear();
  }
  if (allocator_.joinable()) allocator_.join();
  own_mapping_.clear();
  mappings_.clear();
}

Status LazySegment::Restore(const Exchange& exchange) {
  if (!mappings_.empty()) return {};
  ControlPlane& control_plane = context_.control_plane;
  YALI_ASSIGN(const std::vector<std::string> grown, control_plane.AllGather(exchange, allocated_ ? "grown" : ""));
  if (std::ranges::all_of(grown, &std::string::empty)) return {};
  YALI_ASSIGN(mappings_, memory_.AllocateAndMap(control_plane, exchange, parts_, {}));
  allocated_ = true;
  mapped_ = ~0U;
  return {};
}

}  // namespace yali
