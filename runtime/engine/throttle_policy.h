// Decides what the host waits for after a large call of time-sliced ranks. See YALI_THROTTLE_CALLS.
//
// A stream that waits for a flag gives up the GPU, but one that waits for another stream's event keeps it for a whole
// time slice. So a program that waits for a call through an event slows down the very peers that the call needs. If the
// call returns only once all ranks have reached it, no such wait is enqueued too early.
//
// DDP makes many all-reduces, and waits for their events only after the last. It is faster if each of them waits only
// for the call before, because its next kernels are then enqueued in time. A program that does wait for each
// all-reduce's event shows that by the time slices which it loses, and its all-reduces then wait as other calls do.
#ifndef YALI_RUNTIME_ENGINE_THROTTLE_POLICY_H_
#define YALI_RUNTIME_ENGINE_THROTTLE_POLICY_H_

#include <algorithm>
#include <cstdint>

namespace yali {

// Only one thread at a time may use an instance.
class ThrottlePolicy {
 public:
  enum class Wait : uint8_t { kNone, kForPreviousCall, kForThisCall };

  // Every wait is bounded, because a peer may make its call only after this thread has made a later one.
  static constexpr double kLongestSeconds = 0.05;
  // After kSlowWaits slow waits in a row for the previous call, kFullWaits all-reduces wait for themselves. DDP has a
  // slow wait or two whenever a backward pass starts ahead of the GPU.
  static constexpr uint32_t kSlowWaits = 4;
  static constexpr uint32_t kFullWaits = 256;

  explicit ThrottlePolicy(int ranks) : slow_seconds_(kTimeSliceSeconds * (ranks - 1)) {}

  // Call this once for each large call. Unless it returns kNone, wait and then call Record.
  Wait Next(bool all_reduce) {
    if (calls_to_skip_ != 0) {
      --calls_to_skip_;
      return Wait::kNone;
    }
    if (!all_reduce) return Wait::kForThisCall;
    if (full_waits_left_ == 0) return Wait::kForPreviousCall;
    --full_waits_left_;
    return Wait::kForThisCall;
  }

  // Each time-out doubles the number of calls that skip the wait, until a call has waited for itself in time.
  void Record(Wait wait, double seconds) {
    constexpr uint32_t kMostSkipped = 256;
    if (seconds >= kLongestSeconds) {
      calls_to_skip_ = back_off_;
      back_off_ = std::min(2 * back_off_ + 1, kMostSkipped);
    } else if (wait == Wait::kForThisCall) {
      back_off_ = 0;
    }
    if (wait != Wait::kForPreviousCall) return;
    slow_waits_ = seconds > slow_seconds_ ? slow_waits_ + 1 : 0;
    if (slow_waits_ < kSlowWaits) return;
    slow_waits_ = 0;
    full_waits_left_ = kFullWaits;
  }

 private:
  static constexpr double kTimeSliceSeconds = 0.002;

  const double slow_seconds_;
  uint32_t calls_to_skip_ = 0;
  uint32_t back_off_ = 0;         // How many calls will skip the wait after the next time-out.
  uint32_t full_waits_left_ = 0;  // The number of all-reduces that must still wait for themselves.
  uint32_t slow_waits_ = 0;       // How many of the latest waits for the previous call were slow.
};

}  // namespace yali

#endif  // YALI_RUNTIME_ENGINE_THROTTLE_POLICY_H_
