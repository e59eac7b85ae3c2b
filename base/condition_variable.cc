#include "base/condition_variable.h"

#include <algorithm>

#include "base/settings.h"

namespace yali {

ConditionVariable::ConditionVariable() {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&condition_, &attributes);
  pthread_condattr_destroy(&attributes);
}

// The standard library's steady clock is CLOCK_MONOTONIC. The clamp keeps the count of nanoseconds from overflowing.
timespec ConditionVariable::TimeAfter(Seconds limit) {
  using std::chrono::nanoseconds;
  const nanoseconds end = std::chrono::steady_clock::now().time_since_epoch() +
                          std::chrono::ceil<nanoseconds>(std::clamp(limit, Seconds(0), Seconds(kNoTimeoutSeconds)));
  return {end.count() / std::nano::den, end.count() % std::nano::den};
}

}  // namespace yali
