// Tests what the host waits for after the large calls of time-sliced ranks.
#include "runtime/engine/throttle_policy.h"

#include <gtest/gtest.h>

namespace yali {
namespace {

using ThrottleWait = ThrottlePolicy::Wait;

// Makes one call, whose wait takes `seconds` if it has one.
ThrottleWait ThrottledCall(ThrottlePolicy& policy, bool all_reduce, double seconds) {
  const ThrottleWait wait = policy.Next(all_reduce);
  if (wait != ThrottleWait::kNone) policy.Record(wait, seconds);
  return wait;
}

TEST(ThrottlePolicyTest, OnlyAnAllReduceWaitsForThePreviousCall) {
  ThrottlePolicy policy(4);
  for (int call = 0; call < 10; ++call) {
    EXPECT_EQ(ThrottledCall(policy, true, call % 2 == 0 ? 0.001 : 0.01), ThrottleWait::kForPreviousCall);
    EXPECT_EQ(ThrottledCall(policy, false, 0.01), ThrottleWait::kForThisCall);
  }
}

TEST(ThrottlePolicyTest, AllReducesThatLoseTimeSlicesWaitForThemselvesForAWhile) {
  ThrottlePolicy policy(4);
  for (uint32_t call = 0; call < ThrottlePolicy::kSlowWaits; ++call) {
    EXPECT_EQ(ThrottledCall(policy, true, 0.008), ThrottleWait::kForPreviousCall);
  }
  for (uint32_t call = 0; call < ThrottlePolicy::kFullWaits; ++call) {
    ASSERT_EQ(ThrottledCall(policy, true, 0.001), ThrottleWait::kForThisCall);
  }
  EXPECT_EQ(ThrottledCall(policy, true, 0.001), ThrottleWait::kForPreviousCall);
}

TEST(ThrottlePolicyTest, AFewSlowWaitsInEachBackwardPassChangeNothing) {
  ThrottlePolicy policy(4);
  for (int bucket = 0; bucket < 100; ++bucket) {
    ASSERT_EQ(ThrottledCall(policy, true, bucket % 13 < 3 ? 0.01 : 0.001), ThrottleWait::kForPreviousCall);
  }
}

TEST(ThrottlePolicyTest, FewCallsWaitIfEveryWaitTimesOut) {
  ThrottlePolicy policy(2);
  int waits = 0;
  for (int call = 0; call < 1000; ++call) {
    waits += ThrottledCall(policy, call % 2 == 0, ThrottlePolicy::kLongestSeconds) != ThrottleWait::kNone ? 1 : 0;
  }
  EXPECT_EQ(waits, 11);
}

}  // namespace
}  // namespace yali
