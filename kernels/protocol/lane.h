// The two-shot and ring protocols, as one lane of one rank runs them. The host and the GPU share this code.
//
// A lane first exchanges headers with the same lane of every peer. A header holds the call's signature and says where
// the rank's buffers are, or that they are staged. Then, for each chunk, every rank stages its input, combines its own
// row of the plan by reading and writing its peers' memory, and unstages the other rows' results. Two counters order
// these phases. The sequence flag is the last step whose chunk is staged, and the gating flag is the number of steps
// whose chunks are combined.
//
//   this rank                                        each peer
//   Stage(0)
//   header --------------------------------------->  (the header also serves as the sequence flag of step 0)
//          <---------------------------------------  header
//   for each step s:
//     if s > 0: Stage(s), sequence = s ----------->
//          <---------------------------------------  sequence >= s
//     Combine(s): reads and writes the peers' memory
//     gating = s + 1 ----------------------------->
//          <---------------------------------------  gating >= s + 1
//     Unstage(s)
//
// The ring protocol pipelines this loop: it stages chunk s, combines chunk s - 1 and unstages chunk s - 2. If no rank
// stages (zero-copy), a lane combines all its chunks and then exchanges a single gating flag. A lane that pulls
// (Schedule::pull) combines its own result from all the rows instead of one row for all ranks, and unstages nothing.
//
// Two variants suit slow links. With Plan::push, Stage writes to the peers' staging buffers and Combine reads only this
// rank's. Those buffers are free only once the headers have arrived, so step 0 has a sequence flag too, and every
// sequence flag is one higher. With Schedule::pull_results, Combine writes only to this rank's memory and Unstage reads
// the peers'. A last sequence flag then tells them that their staging buffers are free for the next call.
//
// The Primitives (HostPrimitives or GpuPrimitives) say how flags travel and how to wait for them:
//   rank(), reduce_copy(), buffers()    Return the rank, its ReduceCopy (see data_movement.h) and its PeerBuffers.
//   Find(location, rank, ref)           Resolves a peer's buffer, as Resolve does.
//   SetOwnBuffers(recv, staging)        Keeps this rank's two buffers where every thread that moves data can read them.
//   own_buffers()                       Returns those two, indexed by kOwnRecv and kOwnStaging.
//   Staging(rank)                       Returns a rank's staging buffer.
//   PublishHeader(call)                 Publishes to all peers, with a release that covers all the data moved so far.
//   Signal(flag, n, wrote)              Does the same for a flag. If not `wrote`, it need only cover this rank's reads.
//   AwaitHeaders(call), Await(f, n)     Acquire those. kDone means that all ranks have got as far, and headers match.
//   ForEachRank(f), HeaderOf(rank)      Run f once for each rank, on any thread. f may read that rank's header.
//   Any(b), FailIfStale(rank)           Gather what those threads found.
//   Sync()                              Orders earlier data movement before later data movement.
//   NotAborted(last)                    Returns false if the communicator has failed. `last` says that the lane has
//                                       just combined its last chunk. See CombineChunk for when a GPU skips the check.
//
// One thread runs a Lane, or one warp in which every thread has a copy and takes the same path. The primitives and the
// call must outlive it. Primitives that never wait return kBlocked; the caller then keeps cursor(), and resumes later
// with a new Lane.
#ifndef YALI_KERNELS_PROTOCOL_LANE_H_
#define YALI_KERNELS_PROTOCOL_LANE_H_

#include "kernels/protocol/data_movement.h"

namespace yali {

enum class Progress : uint8_t { kDone, kBlocked, kFailed };

// The indices into own_buffers(): the destinations of Unstage and of Stage.
constexpr int kOwnRecv = 0;
constexpr int kOwnStaging = 1;

// Records how far a lane has got in a call. It starts as zeros.
struct Cursor {
  enum class Phase : uint8_t {
    kOpen,
    kHeaders,
    kOneShotPull,
    kZeroCopy,
    kCombined,
    kStage,
    kCombine,
    kUnstage,
    kUnstaged
  };

  uint32_t iteration;
  Phase phase;
  bool pulls;
};

template <typename Primitives>
class Lane {
 public:
  YALI_PORTABLE Lane(Primitives& prims, const CollectiveOp& call, uint32_t lane, Cursor from = {})
      : prims_(prims), call_(call), lane_(lane), iteration_(from.iteration), phase_(from.phase), pulls_(from.pulls) {}

  YALI_PORTABLE Cursor cursor() const { return {iteration_, phase_, pulls_}; }
  // Returns whether no rank stages. It is valid after Open.
  YALI_PORTABLE bool zero_copy() const { return phase_ == Phase::kZeroCopy || phase_ == Phase::kCombined; }

  // Exchanges the headers, and resolves every rank's buffers.
  YALI_PORTABLE Progress Open() {
    if (phase_ == Phase::kOpen) {
      if (call_.header.Staged() || call_.plan.push || call_.schedule.pull_results) {
        prims_.SetOwnBuffers({call_.recv, false}, {prims_.Staging(prims_.rank()), true});
      }
      if (!call_.plan.push) StageStep(0);
      prims_.PublishHeader(call_);  // The header also serves as the sequence flag of step 0.
      phase_ = Phase::kHeaders;
    }
    if (phase_ != Phase::kHeaders) return Progress::kDone;
    if (const Progress headers = prims_.AwaitHeaders(call_); headers != Progress::kDone) return headers;
    return FindBuffers() ? Progress::kDone : Progress::kFailed;
  }

  // Does the same for a lane that will move no data.
  YALI_PORTABLE Progress OpenWithoutStaging() {
    prims_.PublishHeader(call_);
    phase_ = Phase::kHeaders;
    return Open();
  }

  // Does what Finish does, in far fewer instructions, if Schedule::HasOneStep and the primitives never return kBlocked.
  YALI_PORTABLE Progress FinishOneStep() {
    const Chunk chunk = ChunkAt(0);
    if (phase_ == Phase::kOneShotPull) {
      CombineLocally(chunk);
      return Progress::kDone;
    }
    if (!CombineChunk(chunk, true)) return Progress::kFailed;
    prims_.Signal(Flag::kGating, 1, WritesForPeers());
    const Progress gating = prims_.Await(Flag::kGating, 1);
    if (gating == Progress::kDone) UnstageStep(0);
    return gating;
  }

  // Moves the data. Open must have returned kDone.
  YALI_PORTABLE Progress Finish() {
    // Every input is staged in a pull buffer, so the one-shot pull needs no second flag.
    if (phase_ == Phase::kOneShotPull) {
      CombineLocally(ChunkAt(0));
      return Progress::kDone;
    }
    if (phase_ == Phase::kZeroCopy && !CombineZeroCopy()) return Progress::kFailed;
    return phase_ == Phase::kCombined ? prims_.Await(Flag::kGating, 1) : RunPipeline();
  }

  YALI_PORTABLE Progress Advance() {
    const Progress opening = Open();
    return opening == Progress::kDone ? Finish() : opening;
  }

 private:
  using Phase = Cursor::Phase;

  YALI_PORTABLE Chunk ChunkAt(uint32_t step) const { return call_.schedule.At(call_.plan, lane_, step); }

  // Each iteration stages one chunk, combines an earlier one, and unstages one that is earlier still. With no lag, all
  // three are the same chunk. A step before the first wraps around, and so fails the test `step < steps`.
  YALI_PORTABLE Progress RunPipeline() {
    const uint32_t lag = call_.schedule.Lag();
    const uint32_t steps = call_.schedule.Steps(lane_);
    const uint32_t first_sequence = call_.plan.push ? 1 : 0;
    for (; iteration_ < steps + 2 * lag; ++iteration_, phase_ = Phase::kStage) {
      if (phase_ == Phase::kStage && iteration_ < steps) {
        prims_.Sync();  // The previous iteration unstaged from the memory that this one overwrites.
        StageStep(iteration_);
        prims_.Signal(Flag::kSequence, first_sequence + iteration_, true);
      }
      if (const uint32_t step = iteration_ - lag; phase_ != Phase::kUnstage && step < steps) {
        phase_ = Phase::kCombine;
        const uint32_t sequence = first_sequence + step;
        const Progress ready = sequence == 0 ? Progress::kDone : prims_.Await(Flag::kSequence, sequence);
        if (ready != Progress::kDone) return ready;
        if (!CombineChunk(ChunkAt(step), step + 1 == steps)) return Progress::kFailed;
        prims_.Signal(Flag::kGating, step + 1, WritesForPeers());
      }
      if (const uint32_t step = iteration_ - 2 * lag; step < steps) {
        phase_ = Phase::kUnstage;
        if (const Progress gating = prims_.Await(Flag::kGating, step + 1); gating != Progress::kDone) return gating;
        UnstageStep(step);
      }
    }
    if (!call_.schedule.pull_results) return Progress::kDone;
    if (phase_ != Phase::kUnstaged) prims_.Signal(Flag::kSequence, steps, false);
    phase_ = Phase::kUnstaged;
    return prims_.Await(Flag::kSequence, steps);
  }

  // Returns whether Combine writes results that peers go on to read.
  YALI_PORTABLE bool WritesForPeers() const { return !pulls_ && call_.plan.to.ranks != Pick::kRow; }

  // Returns whether this rank reads its own input from its staging buffer. In place, that block needs no copy at all.
  YALI_PORTABLE bool PullsOwnInput() const {
    return call_.schedule.pulls_own_input && call_.header.send == kStaged &&
           call_.send != call_.recv + prims_.rank() * call_.plan.block_bytes;
  }

  // Combines without writing to any peer. A lane that pulls its inputs runs its share of every entry that writes to it.
  // Otherwise the lane runs its own row, into its receive buffer and its staging buffer.
  YALI_PORTABLE void CombineLocally(const Chunk& chunk) {
    PeerBuffers buffers = prims_.buffers();
    if (!pulls_) buffers.recv = prims_.own_buffers();
    prims_.reduce_copy().ForEach(pulls_ ? call_.plan.rows : 1, [&](const auto& task, int index) {
      PlanEntry entry = call_.plan.Writing(prims_.rank(), pulls_ ? index : prims_.rank());
      if (!entry.to.Has(prims_.rank())) return;
      entry.to = pulls_ ? Only(prims_.rank(), entry.to) : Operand{kOwnRecv, 2, entry.to.offset, entry.to.staging_slot};
      Combine(task, call_, entry, chunk, buffers);
    });
  }

  // If no rank stages, no memory is reused between chunks, so one gating flag at the end is enough.
  YALI_PORTABLE bool CombineZeroCopy() {
    for (uint32_t step = 0;; ++step) {
      const bool last = call_.schedule.ZeroCopyAt(lane_, step + 1).begin >= call_.plan.block_bytes;
      if (!CombineChunk(call_.schedule.ZeroCopyAt(lane_, step), last)) return false;
      if (last) break;
    }
    prims_.Signal(Flag::kGating, 1, WritesForPeers());
    phase_ = Phase::kCombined;
    return true;
  }

  // No peer can finish the call before this lane's last flag. A peer that has already left has therefore aborted, and
  // may have reused the buffer that was just read. The check keeps the flag from declaring such a result valid.
  //
  // The host checks after every chunk, since its call's return value vouches for the result. A GPU call has returned
  // already, and its program learns of a failure by asking the communicator, so a kernel skips the check. The
  // exception is a communicator that holds streams (GpuView::holds_streams), where a drained stream does
  // vouch for the result. Its kernels check after the `last` chunk, if some send buffer is zero-copy. Staged data
  // is safe: it is overwritten only after its readers' flags, and a kernel that starts after a failure stages nothing.
  YALI_PORTABLE bool CombineChunk(const Chunk& chunk, bool last) {
    pulls_ || (call_.schedule.pull_results && !zero_copy())
        ? CombineLocally(chunk)
        : CombineRows(prims_.reduce_copy(), call_, prims_.rank(), call_.plan.ranks, chunk, prims_.buffers());
    return prims_.NotAborted(last);
  }

  // Resolves the buffers and picks the next phase. Every rank reads the same headers, so all pick the same one.
  YALI_PORTABLE bool FindBuffers() {
    const PeerBuffers buffers = prims_.buffers();
    bool staged = false;
    bool reachable = false;
    int stale = -1;
    prims_.ForEachRank([&](int peer) {
      const Header header = prims_.HeaderOf(peer);
      staged |= header.Staged();
      reachable |= IsZeroCopy(header.send);
      if (call_.plan.push) {
        // A chunk's address adds the slot of this rank's row, so the base makes up the rest of the peer's slot.
        const uint64_t offset = (call_.plan.PushedSlot(peer) - prims_.rank()) * call_.schedule.chunk_bytes;
        buffers.send[peer] = {prims_.Staging(prims_.rank()) + offset, true};
        buffers.recv[peer] = {prims_.Staging(peer), true};
      } else if (!prims_.Find(header.send, peer, buffers.send[peer]) ||
                 !prims_.Find(header.recv, peer, buffers.recv[peer])) {
        stale = peer;
      }
      if (peer != prims_.rank()) return;
      if (!PullsOwnInput()) buffers.send[peer] = {const_cast<char*>(call_.send), false};
      buffers.recv[peer] = {call_.recv, false};
    });
    phase_ = prims_.Any(staged) ? Phase::kCombine : Phase::kZeroCopy;
    if (call_.plan.push) phase_ = Phase::kStage;
    if ((call_.schedule.one_shot_pull || call_.schedule.pull) && !prims_.Any(reachable)) {
      pulls_ = true;
      if (call_.schedule.one_shot_pull) phase_ = Phase::kOneShotPull;
    }
    return !prims_.FailIfStale(stale);
  }

  YALI_PORTABLE void StageStep(uint32_t step) {
    if (call_.header.send != kStaged && !call_.plan.push) return;
    // Peers that pull read this rank's own row too, unless its result is for this rank alone.
    const bool may_pull = call_.schedule.one_shot_pull || call_.schedule.pull;
    const int own_row = may_pull && call_.plan.to.ranks != Pick::kRow ? kNoRow : prims_.rank();
    const BufferRef* staging = call_.plan.push ? prims_.buffers().recv : prims_.own_buffers() + kOwnStaging;
    Stage(prims_.reduce_copy(), call_, ChunkAt(step), prims_.rank(), staging, own_row);
  }

  YALI_PORTABLE void UnstageStep(uint32_t step) {
    const bool pulls_results = call_.schedule.pull_results;
    if ((call_.header.recv != kStaged && !call_.plan.push && !pulls_results) || !WritesForPeers()) return;
    const int rank = prims_.rank();
    const auto staging = [&](int row) { return prims_.Staging(pulls_results ? row : rank); };
    Unstage(prims_.reduce_copy(), call_, ChunkAt(step), rank, staging, prims_.own_buffers() + kOwnRecv, rank);
  }

  Primitives& prims_;
  const CollectiveOp& call_;
  const uint32_t lane_;
  uint32_t iteration_;
  Phase phase_;
  bool pulls_;
};

}  // namespace yali

#endif  // YALI_KERNELS_PROTOCOL_LANE_H_
