#include "runtime/ops/p2p_batch.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "runtime/fault/error_messages.h"

namespace yali {
namespace {

// Stripes start on a cache line of the GPU, if the buffer does.
constexpr uint64_t kStripeAlignment = 128;

// Sends come first, because they only publish a header or stage, and the peer can then work while this rank receives.
// Each rank starts with its neighbour, so that the ranks do not all read from one peer at once. Transfers to this rank
// itself come last. The sort is stable, so transfers with one peer in one direction keep the program's order.
void Sort(std::vector<P2pOp>& ops, int rank, int size) {
  const auto key = [&](const P2pOp& op) {
    const int distance = (op.signature.receiver() - op.signature.sender() + size) % size;
    return std::tuple(op.peer() == rank, !op.sends, distance);
  };
  std::stable_sort(ops.begin(), ops.end(), [&](const auto& a, const auto& b) { return key(a) < key(b); });
}

// A buffered transfer uses one FIFO or all of them, so that a series of large ones fills the FIFOs evenly.
uint64_t MaxLanes(Signature signature, const P2pTuning& tuning) {
  const uint64_t bytes = signature.bytes();
  if (tuning.config.Buffers(signature)) return bytes < tuning.lane_bytes ? 1 : tuning.config.fifo_lanes;
  return std::clamp<uint64_t>(bytes / tuning.lane_bytes, 1, tuning.config.lanes);
}

// Divides the transfer into stripes, one for each lane, and adds it to the batch.
void Append(const P2pOp& op, bool sends, const P2pTuning& tuning, P2pBatch& batch) {
  const uint64_t bytes = op.signature.bytes();
  const uint64_t max_lanes = MaxLanes(op.signature, tuning);
  const uint64_t stripe = std::max(RoundUp(DivideUp(bytes, max_lanes), kStripeAlignment), kStripeAlignment);
  const auto lanes = static_cast<uint16_t>(std::max<uint64_t>(DivideUp(bytes, stripe), 1));
  const auto index = static_cast<uint16_t>(batch.transfers.size());
  const auto peer = static_cast<uint16_t>(op.peer());
  if (index == 0 || batch.peer_ops.back().peer != peer || batch.peer_ops.back().sends != sends) {
    batch.peer_ops.push_back({peer, index, index, 0, 0, sends});
  }
  PeerOps& peer_ops = batch.peer_ops.back();
  ++peer_ops.end;
  peer_ops.lanes = std::max(peer_ops.lanes, lanes);
  const RegionOffset location = tuning.config.push && IsZeroCopy(op.location) ? kStaged : op.location;
  batch.transfers.push_back({op.signature, sends ? op.buffer : nullptr, sends ? nullptr : const_cast<char*>(op.buffer),
                             location, stripe, lanes, 0, 0});
}

// Pairs up this rank's transfers to itself. `own` holds the sends and then the receives.
Status AppendToSelf(std::span<const P2pOp> own, const P2pTuning& tuning, P2pBatch& batch) {
  const size_t sends = std::ranges::count(own, true, &P2pOp::sends);
  if (2 * sends != own.size()) {
    return Error(Code::kInvalidUsage,
                 "a rank's sends to itself need their receives in the same group, and there are {} and {}", sends,
                 own.size() - sends);
  }
  for (size_t index = 0; index < sends; ++index) {
    const P2pOp& send = own[index];
    const P2pOp& receive = own[sends + index];
    if (send.signature != receive.signature) return ExplainMismatch(send.signature, receive.signature);
    Append(send, true, tuning, batch);
    batch.transfers.back().recv = const_cast<char*>(receive.buffer);
  }
  return {};
}

// Makes an in-place `receive` overwrite only what `send` has already read. The send is staged, because two ranks that
// swap buffers would otherwise each wait for the other to read first.
Status OrderAfterSend(TransferEnd& receive, TransferEnd& send, uint16_t send_index) {
  if (receive.after != 0 || send.recv != nullptr || receive.recv != send.send ||
      receive.signature.bytes() != send.signature.bytes()) {
    return Error(Code::kInvalidArgument,
                 "the buffer {} that receives from rank {} overlaps the buffer {} that is sent to rank {}, but not as "
                 "in place",
                 static_cast<void*>(receive.recv), receive.signature.sender(), static_cast<const void*>(send.send),
                 send.signature.receiver());
  }
  receive.after = send_index + 1;
  receive.after_peer = static_cast<uint16_t>(send.signature.receiver());
  send.location = kStaged;
  return {};
}

// Finds each receive whose buffer overlaps a send's, and orders it after that send.
Status OrderInPlace(std::vector<TransferEnd>& transfers) {
  struct Read {
    uintptr_t begin;
    uintptr_t end;
    uintptr_t max_end;  // The highest end of this range and all before it.
    uint16_t index;
  };
  std::vector<Read> reads;
  for (size_t index = 0; index < transfers.size(); ++index) {
    const auto begin = reinterpret_cast<uintptr_t>(transfers[index].send);
    const uint64_t bytes = transfers[index].signature.bytes();
    if (begin != 0 && bytes != 0) reads.push_back({begin, begin + bytes, 0, static_cast<uint16_t>(index)});
  }
  std::ranges::sort(reads, {}, &Read::begin);
  uintptr_t max_end = 0;
  for (Read& read : reads) read.max_end = max_end = std::max(max_end, read.end);

  for (TransferEnd& transfer : transfers) {
    const auto begin = reinterpret_cast<uintptr_t>(transfer.recv);
    const uint64_t bytes = transfer.signature.bytes();
    if (begin == 0 || bytes == 0 || transfer.recv == transfer.send) continue;
    auto read = std::make_reverse_iterator(std::ranges::lower_bound(reads, begin + bytes, {}, &Read::begin));
    for (; read != reads.rend() && read->max_end > begin; ++read) {
      if (read->end > begin) YALI_TRY(OrderAfterSend(transfer, transfers[read->index], read->index));
    }
  }
  return {};
}

// Numbers the lanes, and chooses the chunk size. The more lanes stage, the smaller their chunks are, so that all the
// rings together stay in the cache. But each pass of a thread block over its lanes costs a fence, so a chunk is no
// smaller than that pass needs to be worth it.
void CountLanes(P2pBatch& batch, int rank, const P2pTuning& tuning) {
  uint64_t sending_lanes = 0;
  for (PeerOps& peer_ops : batch.peer_ops) {
    peer_ops.first_lane = static_cast<uint16_t>(batch.lanes);
    batch.lanes += peer_ops.lanes;
    if (peer_ops.sends && peer_ops.peer != rank) sending_lanes += peer_ops.lanes;
  }
  constexpr uint64_t kUnit = 8192;
  const bool many_lanes = batch.lanes > 6 * std::max(tuning.wide_thread_blocks, tuning.thread_blocks);
  const uint64_t least_bytes = (many_lanes ? 4 : 7) * kUnit;
  const uint64_t share = tuning.staged_bytes / tuning.config.depth / std::max<uint64_t>(sending_lanes, 1);
  batch.chunk_bytes = std::min(std::max(share / kUnit * kUnit, least_bytes), tuning.config.chunk_bytes);
  batch.in_place = std::ranges::any_of(batch.transfers, &TransferEnd::after);
}

}  // namespace

Result<P2pBatch> BuildP2pBatch(std::vector<P2pOp> ops, int rank, int size, const P2pTuning& tuning) {
  Sort(ops, rank, size);
  const auto own = std::ranges::find(ops, rank, &P2pOp::peer);
  P2pBatch batch;
  std::for_each(ops.begin(), own, [&](const P2pOp& one) { Append(one, one.sends, tuning, batch); });
  YALI_TRY(AppendToSelf({own, ops.end()}, tuning, batch));
  YALI_TRY(OrderInPlace(batch.transfers));
  CountLanes(batch, rank, tuning);
  return batch;
}

Result<std::vector<size_t>> FindInPlaceSends(std::span<const P2pOp> ops, int rank) {
  std::map<int, std::deque<const P2pOp*>> own_sends;  // By tag.
  for (const P2pOp& op : ops) {
    if (op.sends && op.peer() == rank) own_sends[op.tag].push_back(&op);
  }
  std::vector<TransferEnd> transfers;
  transfers.reserve(ops.size());
  for (const P2pOp& op : ops) {
    char* written = op.sends ? nullptr : const_cast<char*>(op.buffer);
    // A transfer from a buffer to itself writes nothing.
    if (!op.sends && !op.any_source && op.peer() == rank && !own_sends[op.tag].empty()) {
      if (own_sends[op.tag].front()->buffer == written) written = nullptr;
      own_sends[op.tag].pop_front();
    }
    transfers.push_back({op.signature, op.sends ? op.buffer : nullptr, written, op.location, 0, 0, 0, 0});
  }
  YALI_TRY(OrderInPlace(transfers));
  std::vector<size_t> sends;
  for (const TransferEnd& transfer : transfers) {
    if (transfer.after != 0) sends.push_back(transfer.after - 1);
  }
  return sends;
}

}  // namespace yali
