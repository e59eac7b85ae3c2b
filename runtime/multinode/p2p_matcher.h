// Checks that a send and its receive on another node have the same count and type.
//
// When a batch begins, each rank sends the signatures of its operations to their peers over the control plane. The n-th
// send from one rank to another pairs with the n-th receive. The matcher writes the peer's signature beside this rank's
// in the ProgressRecord. The batch ends only once all pairs are equal, and the watchdog reports a pair that differs.
//
//   rank 0 (sends)                                    rank 2 (receives)
//   Announce  |------ signature of the send ------->| OnMessage: queue it
//   OnMessage |<----- signature of the receive -----| Announce: pair it with the queued one
//             |====== data, by the transport ======>| (does not wait for the signatures)
//   Await: equal, so the batch ends                   Await: equal, so the batch ends
//
// The signatures cannot go through the transport. NCCL runs a group's n-th send to a peer in step with its n-th receive
// from that peer, so a signature that is late in one direction would hold up the data in the other.
#ifndef YALI_RUNTIME_MULTINODE_P2P_MATCHER_H_
#define YALI_RUNTIME_MULTINODE_P2P_MATCHER_H_

#include <deque>
#include <map>
#include <mutex>

#include "base/condition_variable.h"
#include "kernels/sync/progress_record.h"
#include "runtime/engine/engine.h"

namespace yali {

namespace setup {
class PeerMessage;
}

// The methods may run concurrently, but only one batch at a time may be announced. The object must be owned by a
// shared_ptr: a message that has not been sent yet keeps it and its record alive, perhaps beyond the communicator. No
// method may be called once the parts of `context` have gone.
class P2pMatcher : public std::enable_shared_from_this<P2pMatcher> {
 public:
  P2pMatcher(const CommContext& context, std::shared_ptr<ProgressRecord> record)
      : context_(context), record_(std::move(record)) {}

  // Returns a function that sends the signatures of the batch that has just begun in the record. Any thread may call
  // it, and it does not block. It lives as long as the matcher, so a stream can keep a pointer to it.
  const std::function<void()>& announce() const { return announce_; }
  // Takes a peer's signatures. The service thread calls it.
  void OnMessage(const setup::PeerMessage& message);
  // Waits until all of the batch's signatures have matched, or the communicator has failed. Only the host calls it. On
  // a GPU the kEndP2p kernel waits instead.
  Status Await();

 private:
  // The unpaired signatures of one sender and receiver. At most one of `ours` and `theirs` is not empty.
  struct Queue {
    std::deque<P2pMatch*> ours;    // Null for a buffered send, whose batch may have ended.
    std::deque<Signature> theirs;  // At most one batch, and the sends that NCCL has buffered.
    uint64_t count = 0;            // How many this rank has announced. It numbers them in error messages.
  };

  void Announce();
  bool IsBufferedSend(Signature signature) const;
  // These two need the mutex. The root field of a p2p signature identifies its sender and receiver.
  Queue& QueueOf(Signature transfer) { return queues_[transfer.root()]; }
  static void Pair(Queue& queue);

  const CommContext context_;
  const std::shared_ptr<ProgressRecord> record_;
  const std::function<void()> announce_ = [this] { Announce(); };
  std::mutex mutex_;
  ConditionVariable changed_;
  std::map<int, Queue> queues_;
};

}  // namespace yali

#endif  // YALI_RUNTIME_MULTINODE_P2P_MATCHER_H_
