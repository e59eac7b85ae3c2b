// Implements YALI_SURVIVE_REFUSALS. A call with a bad argument is refused, and runs nowhere if all ranks refuse it. But
// if a peer accepts the matching call, that would be paired with this rank's next one, so the communicator must fail.
//
// Calls are matched in sequences: one of collectives, and one of transfers for each peer and direction. A rank's
// position in a sequence is the number of calls that it has accepted there. A rank that refuses a call sends its
// position to the peers that would make the matching call. A peer may pass that position only if it has refused a call
// there too.
//
//   rank 0                                        rank 1
//   refuses, after 5 collectives
//   Refusal(collectives, position 5) ---------->  has accepted 6, and refused none at 5: fails the communicator
//        <--------------------------------------  RefusalReply
//   returns the error                             otherwise keeps the refusal until it refuses a call at 5 too, and
//                                                 fails the communicator if it accepts a sixth collective first
//
// The service threads reply, so a refusal never waits for a peer's program. It does wait for the replies, so that this
// rank's next call cannot overtake it.
//
// Any refused send or receive counts as this rank's own refusal in all its sequences of transfers. So a ring survives a
// bad send that every rank makes, although no rank has refused a receive.
#ifndef YALI_RUNTIME_COMM_REFUSAL_TRACKER_H_
#define YALI_RUNTIME_COMM_REFUSAL_TRACKER_H_

#include <map>
#include <mutex>
#include <set>
#include <span>

#include "base/condition_variable.h"
#include "runtime/engine/comm_context.h"
#include "runtime/ops/p2p_batch.h"

namespace yali {

namespace setup {
class PeerMessage;
}

// The calls that one refusal stands for. A refused group may have held many.
struct RefusedCalls {
  // A transfer whose `peer` is no rank may have been meant for any of them.
  void AddTransfer(bool sends, int peer) { (sends ? receivers : senders).insert(peer); }
  void AddTransfers(std::span<const P2pOp> ops) {
    for (const P2pOp& op : ops) AddTransfer(op.sends, op.any_source ? -1 : op.peer());
  }

  bool collectives = false;
  std::set<int> receivers{};
  std::set<int> senders{};
};

// Any thread may call any method. The context must outlive the tracker.
class RefusalTracker {
 public:
  explicit RefusalTracker(const CommContext& context)
      : context_(context), sends_(context.size()), receives_(context.size()) {}

  // These count calls that are about to run. If a peer has refused the matching call, they fail the communicator.
  Status AcceptCollective();
  Status AcceptP2p(std::span<const P2pOp> ops);
  // Tells the peers that this rank has refused `calls` because of `error`. Fails the communicator if a peer has
  // accepted one of them.
  void Refuse(const Status& error, const RefusedCalls& calls);

  // The service thread calls this.
  void OnMessage(int rank, const setup::PeerMessage& message);

 private:
  struct Sequence {
    void Accept() { ++position, announced = 0; }
    void CountRefusal();
    uint64_t RefusalsAt(uint64_t at) const;

    uint64_t position = 0;
    uint64_t announced = 0;                 // How many refusals at `position` the peers have been told of.
    std::map<uint64_t, uint64_t> refusals;  // How many calls this rank refused at each of its latest positions.
  };

  // Says that `rank` refused `count` calls at a position of one of this rank's sequences.
  struct PeerRefusal {
    int rank;
    const Sequence* sequence;
    uint64_t position;
    uint64_t count;
    std::string reason;
  };

  // These three need the mutex.
  // Counts the refusal, and returns the message for each peer that must hear of it.
  std::map<int, std::string> Announce(const Status& error, const RefusedCalls& calls);
  void Keep(PeerRefusal refusal);
  // Drops the peers' refusals that this rank has matched. Returns the error for one that it has passed instead.
  Status FindConflict();

  const CommContext context_;
  std::mutex announce_mutex_;  // Lets one thread at a time wait for replies.

  std::mutex mutex_;  // Guards all the members below.
  Sequence collectives_;
  std::vector<Sequence> sends_;  // Indexed by peer, as `receives_` is.
  std::vector<Sequence> receives_;
  std::vector<PeerRefusal> peer_refusals_;

  ConditionVariable replied_;
  uint64_t number_ = 0;                 // Of this rank's latest refusal.
  std::map<int, std::string> awaited_;  // The peers that have not replied to it, and the message for each.
  bool conflict_ = false;               // Whether one of the replies reported a conflict.
};

}  // namespace yali

#endif  // YALI_RUNTIME_COMM_REFUSAL_TRACKER_H_
