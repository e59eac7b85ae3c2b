// Moves a group's transfers along together: it goes round its wires, and takes each as far as it will go.
#ifndef YALI_KERNELS_COURIER_H_
#define YALI_KERNELS_COURIER_H_

#include "kernels/wire_worker.h"

namespace yali {

// A transfer that is held up, or has failed.
struct Snag {
  StallKind kind;  // Of a failure.
  int peer;
  uint64_t number;  // Among the channel's transfers, from 1.
  bool opened;      // Whether the peer had made its call.
  Signature ours;
  Signature theirs;  // For a mismatch.
};

struct Sweep {
  bool moved;
  bool failed;
  uint32_t waiting;  // The RankBit of each peer with whom something is left to do.
};

// One for each of `blocks` crews, which share out the wires.
template <typename Hands>
class Courier {
 public:
  YALI_PORTABLE Courier(Hands& hands, const Wiring& wiring, Manifest manifest, uint32_t block, uint32_t blocks)
      : hands_(hands), wiring_(wiring), manifest_(manifest), block_(block), blocks_(blocks) {}

  // Once for each group. All later state is in the wires, so another Courier can carry on.
  YALI_PORTABLE void Begin() const {
    if (hands_.First()) {
      EachWire([&](const Route& route, uint32_t lane) {
        WireOf(route, lane).item = route.begin;
        return true;
      });
    }
    hands_.Sync();
  }

  // `failure` is set if the sweep has failed.
  YALI_PORTABLE Sweep Advance(Snag& failure) const {
    Sweep sweep{};
    EachWire([&](const Route& route, uint32_t lane) {
      Visit(route, lane, sweep, failure);
      return !sweep.failed;
    });
    return sweep;
  }

  // Calls `function` with each transfer that waits for a peer, for as long as it returns true. Needs no other thread.
  template <typename Function>
  YALI_PORTABLE void EachSnag(const Function& function) const {
    EachWire([&](const Route& route, uint32_t lane) {
      const Wire& wire = WireOf(route, lane);
      return wire.item == route.end || route.peer == wiring_.rank || function(Describe(route, wire));
    });
  }

 private:
  YALI_PORTABLE Wire& WireOf(const Route& route, uint32_t lane) const {
    return wiring_.wires[wiring_.Index(route.peer, route.sends, lane)];
  }

  template <typename Function>
  YALI_PORTABLE void EachWire(const Function& function) const {
    for (uint32_t index = 0; index < manifest_.route_count; ++index) {
      const Route& route = manifest_.routes[index];
      const uint32_t first = block_ + (block_ < route.first_block ? blocks_ : 0) - route.first_block;
      for (uint32_t lane = first; lane < route.lanes; lane += blocks_) {
        if (!function(route, lane)) return;
      }
    }
  }

  YALI_PORTABLE void Visit(const Route& route, uint32_t lane, Sweep& sweep, Snag& failure) const {
    Wire& stored = WireOf(route, lane);
    Wire wire = stored;
    for (; wire.item < route.end; ++wire.item) {
      const Transfer& transfer = manifest_.transfers[wire.item];
      if (lane >= transfer.lanes) continue;
      WireWorker<Hands> worker(hands_, wiring_, route, lane, transfer, wire);
      const Progress progress = worker.Advance();
      if (progress == Progress::kFailed) {
        sweep.failed = true;
        failure = Describe(route, wire);
        failure.kind = worker.fault();
        failure.theirs = worker.theirs();
        return;
      }
      if (progress == Progress::kBlocked) {
        sweep.waiting |= RankBit(route.peer);
        break;
      }
      ++wire.finished;
      wire.cursor = {};
    }
    if (wire.item == stored.item && wire.cursor.tick == stored.cursor.tick &&
        wire.cursor.phase == stored.cursor.phase) {
      return;
    }
    sweep.moved = true;
    hands_.Sync();  // Every thread has read what is about to change.
    if (hands_.First()) stored = wire;
    hands_.Sync();
  }

  // Only lane 0 has counted every transfer.
  YALI_PORTABLE Snag Describe(const Route& route, const Wire& wire) const {
    const Wire& counter = WireOf(route, 0);
    const Signature ours = manifest_.transfers[wire.item].signature;
    const uint64_t number = counter.finished + 1 + wire.item - counter.item;
    return {StallKind::kNone, route.peer, number, wire.cursor.HasHeaders(), ours, ours};
  }

  Hands& hands_;
  const Wiring& wiring_;
  const Manifest manifest_;
  const uint32_t block_;
  const uint32_t blocks_;
};

}  // namespace yali

#endif  // YALI_KERNELS_COURIER_H_
