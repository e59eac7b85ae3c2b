// The two-shot and ring protocols, as one lane of one rank runs them on the host or in a kernel.
//
// A Worker says how letters travel and how to wait for them:
//   rank(), crew(), tables()
//   Find(location, rank, place)         as Resolve
//   Own(a, b), own()                    keep two places where the whole crew can read them
//   Ring(rank)                          scratch
//   Announce(work), Post(flag, n)       publish, after all that the crew has written
//   AwaitHeaders(work), Await(flag, n)  kDone once every rank has published as much, and the headers match
//   EachRank(f), HeaderOf(rank)         f runs once for each rank, on some thread of the worker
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
  enum class Phase : uint8_t { kOpen, kHeaders, kShortcut, kDirect, kCombined, kStage, kCombine, kUnstage };

  uint32_t tick;
  Phase phase;

  // Of a lane that is blocked.
  YALI_PORTABLE bool HasStaged(uint32_t turn) const { return phase != Phase::kOpen && turn <= tick; }
  YALI_PORTABLE bool HasHeaders() const { return phase > Phase::kHeaders; }
};

template <typename Worker>
class Lane {
 public:
  YALI_PORTABLE Lane(Worker& worker, const Work& work, uint32_t lane, Cursor from = {})
      : worker_(worker), work_(work), lane_(lane), tick_(from.tick), phase_(from.phase) {}

  YALI_PORTABLE Cursor cursor() const { return {tick_, phase_}; }
  // Once the lane is open: whether no rank stages.
  YALI_PORTABLE bool direct() const { return phase_ == Phase::kDirect || phase_ == Phase::kCombined; }

  // Until the headers are exchanged and the buffers found.
  YALI_PORTABLE Progress Open() {
    if (phase_ == Phase::kOpen) {
      if (work_.header.Staged()) worker_.Own({work_.recv, false}, {worker_.Ring(worker_.rank()), true});
      StageTurn(0);
      worker_.Announce(work_);  // Stands for the sequence flag of turn 0.
      phase_ = Phase::kHeaders;
    }
    if (phase_ != Phase::kHeaders) return Progress::kDone;
    if (const Progress headers = worker_.AwaitHeaders(work_); headers != Progress::kDone) return headers;
    return FindBuffers() ? Progress::kDone : Progress::kFailed;
  }

  // Once the lane is open.
  YALI_PORTABLE Progress Finish() {
    if (phase_ == Phase::kShortcut) return CombineOwnResult();
    if (phase_ == Phase::kDirect && !CombineDirectly()) return Progress::kFailed;
    return phase_ == Phase::kCombined ? worker_.Await(Flag::kGating, 1) : Stream();
  }

  YALI_PORTABLE Progress Advance() {
    const Progress opening = Open();
    return opening == Progress::kDone ? Finish() : opening;
  }

 private:
  using Phase = Cursor::Phase;

  YALI_PORTABLE Piece PieceAt(uint32_t turn) const { return work_.schedule.At(work_.plan, lane_, turn); }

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

  YALI_PORTABLE Progress CombineOwnResult() {
    const Tables tables = worker_.tables();
    worker_.crew().ForEach(work_.plan.rows, [&](const auto& team, int index) {
      Step step = work_.plan.Writing(worker_.rank(), index);
      if (!step.to.Has(worker_.rank())) return;
      step.to = Only(worker_.rank(), step.to);
      Combine(team, work_, step, PieceAt(0), tables);
    });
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
    phase_ = Phase::kCombined;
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
    bool exposed = false;
    int stale = -1;
    worker_.EachRank([&](int peer) {
      const Header header = worker_.HeaderOf(peer);
      staged |= header.Staged();
      exposed |= header.send > kUnused;
      if (!worker_.Find(header.send, peer, tables.send[peer]) || !worker_.Find(header.recv, peer, tables.recv[peer])) {
        stale = peer;
      }
      if (peer != worker_.rank()) return;
      tables.send[peer] = {const_cast<char*>(work_.send), false};
      tables.recv[peer] = {work_.recv, false};
    });
    phase_ = worker_.Any(staged) ? Phase::kCombine : Phase::kDirect;
    if (work_.schedule.shortcut && !worker_.Any(exposed)) phase_ = Phase::kShortcut;
    return !worker_.FailIfStale(stale);
  }

  YALI_PORTABLE void StageTurn(uint32_t turn) {
    if (work_.header.send != kStaged) return;
    const int own_row = work_.schedule.shortcut ? kNoRow : worker_.rank();
    Stage(worker_.crew(), work_, PieceAt(turn), worker_.rank(), worker_.own() + 1, own_row);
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
