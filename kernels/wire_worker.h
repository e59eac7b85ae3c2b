// One end of a wire as a lane's worker. It never waits. On a GPU, every thread of the foreman has a copy and takes
// the same path.
//
// Hands say how that crew reaches memory:
//   crew(), Sync(), First(), Any(b)   as for a Worker; First() holds on one thread
//   Acquire(word), Release(word, n)   a release follows all that the crew wrote before the last Sync()
//   Read(header)                      after an acquire of its stamp
//   Posted(peer)                      that peer has a new letter or flag, and may be asleep
//   Intact(last)                      as for a Worker
#ifndef YALI_KERNELS_WIRE_WORKER_H_
#define YALI_KERNELS_WIRE_WORKER_H_

#include "kernels/halt.h"
#include "kernels/transfer.h"

namespace yali {

template <typename Hands>
class WireWorker {
 public:
  // `wire` is a copy of the end that `route` and `lane` name.
  YALI_PORTABLE WireWorker(Hands& hands, const Wiring& wiring, const Route& route, uint32_t lane,
                           const Transfer& transfer, Wire& wire)
      : hands_(hands), wiring_(wiring), route_(route), lane_(lane), transfer_(transfer), wire_(wire) {}

  YALI_PORTABLE Progress Advance() {
    const uint64_t offset = lane_ * transfer_.stripe_bytes;
    const uint64_t bytes = transfer_.StripeBytes(lane_);
    if (route_.peer == wiring_.rank) return CopyToSelf(offset, bytes);
    Work work{};
    work.header = {transfer_.signature, 0, kUnused, kUnused};
    work.plan = PairPlan(bytes);
    work.schedule = wiring_.shape.For(bytes);
    work.op = RedOp::kCopy;
    if (route_.sends) {
      work.send = transfer_.send + offset;
      work.header.send = transfer_.location + (transfer_.location > kUnused ? offset : 0);
    } else {
      work.recv = transfer_.recv + offset;
      // Nothing is staged for a receiver. This only makes both ends go chunk by chunk.
      if (transfer_.after != 0) work.header.recv = kStaged;
    }
    send_[kSender] = wire_.source;
    recv_[kReceiver] = {work.recv, false};
    Own({work.recv, false}, {Ring(kSender), true});
    Lane<WireWorker> lane(*this, work, 0, wire_.cursor);
    const Progress progress = lane.Advance();
    wire_.cursor = lane.cursor();
    wire_.source = send_[kSender];
    return progress;
  }

  // After kFailed: why, or kNone if the communicator had been aborted.
  YALI_PORTABLE StallKind fault() const { return fault_; }
  YALI_PORTABLE Signature theirs() const { return headers_[1 - rank()].signature; }

 private:
  friend class Lane<WireWorker>;

  YALI_PORTABLE Progress CopyToSelf(uint64_t offset, uint64_t bytes) {
    if (!Vacated(~0U)) return Progress::kBlocked;
    recv_[0] = {transfer_.recv + offset, false};
    crew().ForEach(1, [&](const auto& team, int /*index*/) {
      team.Copy(transfer_.send + offset, Places(recv_, {0, 1, 0, 0}, {}), bytes);
    });
    return Progress::kDone;
  }

  // Whether the chunk of `turn` may be overwritten. The send that reads it has the same lanes, and the same crew.
  YALI_PORTABLE bool Vacated(uint32_t turn) const {
    if (transfer_.after == 0) return true;
    const Wire& send = wiring_.wires[wiring_.Index(transfer_.after_peer, true, lane_)];
    return send.item >= transfer_.after || (send.item + 1 == transfer_.after && send.cursor.HasStaged(turn));
  }

  YALI_PORTABLE int rank() const { return route_.sends ? kSender : kReceiver; }
  YALI_PORTABLE int RankOf(int end) const { return end == rank() ? wiring_.rank : route_.peer; }
  YALI_PORTABLE decltype(auto) crew() const { return hands_.crew(); }
  YALI_PORTABLE Tables tables() { return {send_, recv_, nullptr}; }
  YALI_PORTABLE Place* own() { return own_; }
  YALI_PORTABLE void Own(Place first, Place second) { own_[0] = first, own_[1] = second; }
  YALI_PORTABLE Header HeaderOf(int end) const { return headers_[end]; }
  YALI_PORTABLE char* Ring(int /*end*/) const { return wiring_.Ring(RankOf(kSender), RankOf(kReceiver), lane_); }
  YALI_PORTABLE bool Find(Location location, int end, Place& place) const {
    return Resolve(location, wiring_.regions, wiring_.size, RankOf(end), Ring(end), place);
  }

  template <typename Function>
  YALI_PORTABLE static void EachRank(const Function& function) {
    function(kReceiver);
    function(kSender);
  }
  YALI_PORTABLE static bool Any(bool value) { return value; }
  YALI_PORTABLE void Sync() const { hands_.Sync(); }
  YALI_PORTABLE bool Intact(bool last) const { return route_.sends || hands_.Intact(last); }
  YALI_PORTABLE bool FailIfStale(int end) {
    if (end >= 0) fault_ = StallKind::kStale;
    return end >= 0;
  }

  YALI_PORTABLE uint64_t epoch() const { return wire_.finished; }
  YALI_PORTABLE Letter& Outgoing() const {
    return wiring_.LetterAt(route_.peer, wiring_.rank, !route_.sends, lane_, epoch());
  }
  YALI_PORTABLE Letter& Incoming() const {
    return wiring_.LetterAt(wiring_.rank, route_.peer, route_.sends, lane_, epoch());
  }
  // Only the sender stages, and only the receiver combines.
  YALI_PORTABLE bool Owns(Flag flag) const { return route_.sends == (flag == Flag::kSequence); }

  template <typename Word>
  YALI_PORTABLE void Publish(Word& word, Word value) const {
    Sync();
    if (hands_.First()) hands_.Release(word, value);  // Pairs with the acquire in Reached.
    hands_.Posted(route_.peer);
  }
  template <typename Word>
  YALI_PORTABLE bool Reached(Word& word, Word value) const {
    return hands_.Any(hands_.First() && hands_.Acquire(word) >= value);
  }

  YALI_PORTABLE void Announce(const Work& work) const {
    Letter& letter = Outgoing();
    if (hands_.First()) {
      letter.header = work.header;
      letter.flags[0] = letter.flags[1] = 0;
    }
    Publish(letter.stamp, Stamp(epoch()));
  }

  YALI_PORTABLE void Post(Flag flag, uint32_t value) const {
    if (Owns(flag)) Publish(Outgoing().flags[static_cast<int>(flag)], value);
  }

  // Every transfer has a lane 0. Where the ends disagree, their other lanes may be at different transfers.
  YALI_PORTABLE Progress AwaitHeaders(const Work& work) {
    if (!Reached(Incoming().stamp, Stamp(epoch()))) return Progress::kBlocked;
    headers_[rank()] = work.header;
    headers_[1 - rank()] = hands_.Read(Incoming().header);
    if (theirs() == work.header.signature) return Vacated(0) ? Progress::kDone : Progress::kBlocked;
    if (lane_ != 0) return Progress::kBlocked;
    fault_ = StallKind::kMismatch;
    return Progress::kFailed;
  }

  YALI_PORTABLE Progress Await(Flag flag, uint32_t value) const {
    const bool ready = Owns(flag) || (Reached(Incoming().flags[static_cast<int>(flag)], value) && Vacated(value));
    return ready ? Progress::kDone : Progress::kBlocked;
  }

  Hands& hands_;
  const Wiring& wiring_;
  const Route& route_;
  const uint32_t lane_;
  const Transfer& transfer_;
  Wire& wire_;
  Place send_[2]{};
  Place recv_[2]{};
  Place own_[2]{};
  Header headers_[2]{};
  StallKind fault_ = StallKind::kNone;
};

}  // namespace yali

#endif  // YALI_KERNELS_WIRE_WORKER_H_
