#include "base/condition_variable.h"

#include <gtest/gtest.h>

#include <limits>
#include <thread>

#include "base/deadline.h"

namespace yali {
namespace {

using Seconds = ConditionVariable::Seconds;

// The system's clock is decades ahead of the monotonic one, so a wait that mixed the two would return at once.
TEST(ConditionVariableTest, AWaitThatNobodyEndsLastsItsLimit) {
  ConditionVariable condition;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  for (const double seconds : {-1e300, -1.0, 0.0, 1e-12, 0.02}) {
    const Deadline limit(seconds);
    EXPECT_FALSE(condition.wait_for(lock, Seconds(seconds), [] { return false; }));
    EXPECT_TRUE(limit.Passed()) << seconds;
  }
  EXPECT_TRUE(condition.wait_for(lock, Seconds(0), [] { return true; }));
}

TEST(ConditionVariableTest, ANotificationEndsAWaitOfAnyLength) {
  for (const double seconds : {1e3, 1e10, 1e300, std::numeric_limits<double>::infinity()}) {
    ConditionVariable condition;
    std::mutex mutex;
    bool done = false;
    std::unique_lock lock(mutex);
    const std::jthread notifier([&] {
      const std::lock_guard held(mutex);
      done = true;
      condition.notify_one();
    });
    EXPECT_TRUE(condition.wait_for(lock, Seconds(seconds), [&] { return done; })) << seconds;
    lock.unlock();
  }
}

}  // namespace
}  // namespace yali
