// Connects a rank's Paxos state machine (paxos.h) to a transport: ShmAgreement on one node, and MessageAgreement across
// nodes. Neither uses the control plane's exchanges, because those stop working when a rank fails.
#ifndef YALI_RUNTIME_AGREEMENT_AGREEMENT_H_
#define YALI_RUNTIME_AGREEMENT_AGREEMENT_H_

#include <functional>
#include <mutex>

#include "base/condition_variable.h"
#include "runtime/agreement/paxos.h"
#include "runtime/engine/comm_context.h"

namespace yali {

class LivenessPort;

// One thread at a time may call Step, Recheck and Wait; the communicator's call lock sees to that. The context must
// outlive the object.
class Agreement {
 public:
  Agreement(const Agreement&) = delete;
  Agreement& operator=(const Agreement&) = delete;
  virtual ~Agreement() = default;

  // Takes in the other ranks' latest records, runs `step`, and publishes the result. `step` must not block.
  void Step(const std::function<void(Paxos&)>& step);
  // Makes up for lost messages, and looks for ranks that have gone, which the control plane cannot report while its hub
  // is stopped. Those that it finds are marked in the error sink, now or soon. It may miss some, so callers repeat it.
  virtual void Recheck() = 0;
  // Sleeps for at most `seconds`. It returns early if another Step may get further.
  void Wait(double seconds);

  // Returns what a communicator that continues this one must keep, or null. See liveness.h.
  virtual std::shared_ptr<const LivenessPort> liveness_port() const { return nullptr; }
  // Call this before the program gets a communicator that continues this one. It needs the call lock.
  virtual void NoteContinued() {}

 protected:
  Agreement(const CommContext& context, Paxos::Transport transport)
      : context_(context), paxos_(context.rank(), context.size(), transport) {}

  // Works like Step, for an event on another thread, and ends a Wait.
  void Deliver(const std::function<void(Paxos&)>& event);

  const CommContext context_;

 private:
  // These run before and after each step, with the lock held.
  virtual void Collect(Paxos& paxos) = 0;
  virtual void Publish(Paxos& paxos) = 0;

  std::mutex mutex_;
  ConditionVariable delivered_;
  Paxos paxos_;
  bool changed_ = false;  // Whether anything has happened since the latest Step began.
};

}  // namespace yali

#endif  // YALI_RUNTIME_AGREEMENT_AGREEMENT_H_
