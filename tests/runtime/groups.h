// What the tests of communicators that are made from another have in common.
#ifndef YALI_TESTS_RUNTIME_GROUPS_H_
#define YALI_TESTS_RUNTIME_GROUPS_H_

#include <sched.h>

#include <algorithm>
#include <csignal>

#include "tests/support/ranks.h"

namespace yali {

inline Comm Own(yaliComm_t comm) { return {comm, yaliCommDestroy}; }

// Each rank puts its first number, plus 1, at its place in `comm`. The sum shows who is in, and in which order.
inline yaliResult_t CallRoll(Rank& rank, yaliComm_t comm, std::vector<int>& members) {
  members.assign(yaliCommSize(comm), 0);
  members[yaliCommRank(comm)] = rank.rank() + 1;
  const size_t bytes = members.size() * sizeof(int);
  char* buffer = rank.Allocate(MemoryKind::kOrdinary, bytes);
  rank.Copy(buffer, reinterpret_cast<char*>(members.data()), bytes);
  const yaliResult_t result =
      rank.Outcome(yaliAllReduce(buffer, buffer, members.size(), yaliInt32, yaliSum, comm, rank.stream()), comm);
  rank.Copy(reinterpret_cast<char*>(members.data()), buffer, bytes);
  for (int& member : members) --member;
  return result;
}

inline void ExpectMembers(Rank& rank, const Comm& comm, const std::vector<int>& expected) {
  ASSERT_NE(comm, nullptr);
  std::vector<int> members;
  EXPECT_TRUE(Gave(CallRoll(rank, comm.get(), members), comm.get()));
  EXPECT_EQ(members, expected);
}

inline void ExpectDeathOf(Rank& rank, const Comm& comm, int victim) {
  std::vector<int> members;
  EXPECT_TRUE(Gave(CallRoll(rank, comm.get(), members), comm.get(), yaliPeerFailed, {"died"}));
  EXPECT_EQ(FailedRanks(comm.get()), std::vector{victim});
}

inline yaliConfig Within(double seconds) {
  yaliConfig config = YALI_CONFIG_INITIALIZER;
  config.timeoutSeconds = seconds;
  return config;
}

// The process gets `signal` in the middle of starting its second communicator.
inline Adjust SignalInSecondStart(int signal) {
  return [signal](Options& options) {
    options.hooks.edit_facts = [signal, starts = std::make_shared<int>()](RankFacts& /*facts*/) {
      if (++*starts == 2) raise(signal);
    };
  };
}

// After this the process shares no abstract socket with any other.
inline bool LeaveNetwork() { return unshare(CLONE_NEWNET) == 0; }

inline Adjust MeetIn(const TempFolder& folder) {
  return [&folder](Options& options) { options.settings.root = "unix:" + folder.path() + "/root"; };
}

}  // namespace yali

#endif  // YALI_TESTS_RUNTIME_GROUPS_H_
