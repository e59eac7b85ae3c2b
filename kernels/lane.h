// The one-shot, two-shot and ring protocols, as one lane of one rank runs them on the host or in a kernel.
//
// A Worker says how letters travel and how to wait for them:
//   rank(), crew(), tables()
//   Find(location, rank, place)         as Resolve
//   Own(a, b), own()                    keep two places where the whole crew can read them
//   Ring(rank), Inbox(reader, writer)   scratch. If kPushes, each reader has its own copy of an inbox
//   Announce(work), Post(flag, n)       publish, after all that the crew has written
//   AwaitHeaders(work), Await(flag, n)  kDone once every rank has published as much, and the headers match
//   EachRank(f), HeaderOf(rank)         f runs once for each rank, on some thread of the crew
//   Any(b), FailIfStale(rank), Sync()   gather what those threads found, and order the crew's memory accesses
//   Intact(last)                        whether the communicator has not failed
// A worker that does not wait answers kBlocked, and Advance can then be called again.
#ifndef YALI_KERNELS_LANE_H_
#define YALI_KERNELS_LANE_H_

#include "kernels/moves.h"

namespace yali {

enum class Progress : uint8_t { kDone, kBlocked, kFailed };

// How far a lane has come in a call. It starts as zeros.
struct Cursor {
  enum class Phase : uint8_t { kOpen, kHeaders, kDirect, kStage, kCombine, kUnstage };

  uint32_t tick;
  Phase phase;

  // Of a lane that is blocked in a two-shot or a ring.
  YALI_PORTABLE bool HasStaged(uint32_t turn) const { return phase != Phase::kOpen && turn <= tick; }
  YALI_PORTABLE bool HasHeaders() const { return phase > Phase::kHeaders; }
};

template <typename Worker>
class Lane {
 public:
  YALI_PORTABLE Lane(Worker& worker, const Work& work, uint32_t lane, Cursor from = {})
      : worker_(worker), work_(work), lane_(lane), tick_(from.tick), phase_(from.phase) {}

  YALI_PORTABLE Progress Advance() { return work_.schedule.algorithm == Algorithm::kOneShot ? OneShot() : TwoShot(); }

  YALI_PORTABLE Cursor cursor() const { return {tick_, phase_}; }

  // Advance, for a worker that has no inboxes.
  YALI_PORTABLE Progress TwoShot() {
    if (phase_ == Phase::kOpen) {
      worker_.Own({work_.recv, false}, {worker_.Ring(worker_.rank()), true});
      StageTurn(0);
      worker_.Announce(work_);  // Stands for the sequence flag of turn 0.
      phase_ = Phase::kHeaders;
    }
    if (phase_ == Phase::kHeaders) {
      if (const Progress headers = worker_.AwaitHeaders(work_); headers != Progress::kDone) return headers;
      if (!FindBuffers()) return Progress::kFailed;
      if (phase_ == Phase::kDirect && !CombineDirectly()) return Progress::kFailed;
    }
    return phase_ == Phase::kDirect ? worker_.Await(Flag::kGating, 1) : Stream();
  }

 private:
  using Phase = Cursor::Phase;

  YALI_PORTABLE Piece PieceAt(uint32_t turn) const { return work_.schedule.At(work_.plan, lane_, turn); }

  // No rank touches a peer's buffers, so no second round has to say when it has finished with them.
  YALI_PORTABLE Progress OneShot() {
    const int rank = worker_.rank();
    const Plan& plan = work_.plan;
    const Tables tables = worker_.tables();
    const Piece piece = PieceAt(0);
    if (phase_ == Phase::kOpen) {
      worker_.EachRank([&](int peer) {
        tables.send[peer] = {worker_.Inbox(rank, peer), true};
        tables.recv[peer] = {worker_.Inbox(peer, rank), true};
      });
      worker_.Own({work_.recv, false}, {});
      worker_.crew().ForEach(plan.rows, [&](const auto& team, int index) {
        const Step step = plan.Reading(rank, index);
        if (!step.from.Has(rank)) return;
        const Operand readers{step.to.first, Worker::kPushes ? step.to.count : 1, 0, step.from.slot};
        team.Copy(work_.send + piece.InBuffer(step.from), Places(tables.recv, readers, piece), piece.Bytes(step));
      });
      worker_.Announce(work_);
      phase_ = Phase::kHeaders;
    }
    if (const Progress headers = worker_.AwaitHeaders(work_); headers != Progress::kDone) return headers;
    worker_.crew().ForEach(plan.rows, [&](const auto& team, int index) {
      Step step = plan.Writing(rank, index);
      if (!step.to.Has(rank)) return;
      step.to = Only(0, step.to);
      Combine(team, work_, step, piece, Tables{tables.send, worker_.own(), tables.scalars});
    });
    return Progress::kDone;
  }

  // Each tick stages one chunk, combines an earlier one and unstages one earlier still; with no lag, the same one.
  YALI_PORTABLE Progress Stream() {
    const uint32_t lag = work_.schedule.Lag();
    const uint32_t turns = work_.schedule.Turns(lane_);
    for (; tick_ < turns + 2 * lag; ++tick_, phase_ = Phase::kStage) {
      if (phase_ == Phase::kStage && tick_ < turns) {
        worker_.Sync();  // The last tick unstaged from the same scratch.
        StageTurn(tick_);
        worker_.Post(Flag::kSequence, tick_);
      }
      if (const uint32_t turn = tick_ - lag; phase_ != Phase::kUnstage && turn < turns) {
        phase_ = Phase::kCombine;
        const Progress ready = turn == 0 ? Progress::kDone : worker_.Await(Flag::kSequence, turn);
        if (ready != Progress::kDone) return ready;
        if (!CombinePiece(PieceAt(turn), turn + 1 == turns)) return Progress::kFailed;
        worker_.Post(Flag::kGating, turn + 1);
      }
      if (const uint32_t turn = tick_ - 2 * lag; turn < turns) {
        phase_ = Phase::kUnstage;
        if (const Progress gate = worker_.Await(Flag::kGating, turn + 1); gate != Progress::kDone) return gate;
        UnstageTurn(turn);
      }
    }
    return Progress::kDone;
  }

  // Where no rank stages anything, the only flag is the last.
  YALI_PORTABLE bool CombineDirectly() {
    for (uint32_t turn = 0;; ++turn) {
      const bool last = work_.schedule.DirectAt(lane_, turn + 1).begin >= work_.plan.block_bytes;
      if (!CombinePiece(work_.schedule.DirectAt(lane_, turn), last)) return false;
      if (last) break;
    }
    worker_.Post(Flag::kGating, 1);
    return true;
  }

  // No peer finishes before this lane's last flag. So a peer that has left the call by then gave up on it, and may have
  // reused the buffer that was just read: the flag must not vouch for such a result.
  YALI_PORTABLE bool CombinePiece(const Piece& piece, bool last) {
    CombineRows(worker_.crew(), work_, worker_.rank(), work_.plan.ranks, piece, worker_.tables());
    return worker_.Intact(last);
  }

  // Every rank reads the same headers, so all go on to the same phase.
  YALI_PORTABLE bool FindBuffers() {
    const Tables tables = worker_.tables();
    bool staged = false;
    int stale = -1;
    worker_.EachRank([&](int peer) {
      const Header header = worker_.HeaderOf(peer);
      staged |= header.Staged();
      if (!worker_.Find(header.send, peer, tables.send[peer]) || !worker_.Find(header.recv, peer, tables.recv[peer])) {
        stale = peer;
      }
      if (peer != worker_.rank()) return;
      tables.send[peer] = {const_cast<char*>(work_.send), false};
      tables.recv[peer] = {work_.recv, false};
    });
    phase_ = worker_.Any(staged) ? Phase::kCombine : Phase::kDirect;
    return !worker_.FailIfStale(stale);
  }

  YALI_PORTABLE void StageTurn(uint32_t turn) {
    if (work_.header.send != kStaged) return;
    Stage(worker_.crew(), work_, PieceAt(turn), worker_.rank(), worker_.own() + 1, worker_.rank());
  }

  YALI_PORTABLE void UnstageTurn(uint32_t turn) {
    if (work_.header.recv != kStaged) return;
    const int rank = worker_.rank();
    Unstage(worker_.crew(), work_, PieceAt(turn), rank, worker_.Ring(rank), worker_.own(), rank);
  }

  Worker& worker_;
  const Work& work_;
  const uint32_t lane_;
  uint32_t tick_;
  Phase phase_;
};

}  // namespace yali

#endif  // YALI_KERNELS_LANE_H_
