// Helpers for the tests of child communicators, which a split or a shrink creates.
#ifndef YALI_TESTS_SUPPORT_CHILD_COMMS_H_
#define YALI_TESTS_SUPPORT_CHILD_COMMS_H_

#include <sched.h>

#include <algorithm>
#include <csignal>

#include "tests/support/ranks.h"

namespace yali {

inline Comm Own(yaliComm_t comm) { return {comm, yaliCommDestroy}; }

// Collective. Splits `parent`, and expects that to succeed.
inline Comm SplitOff(const Comm& parent, int color, int key = 0, const yaliConfig* config = nullptr) {
  yaliComm_t child = parent.get();
  EXPECT_TRUE(Gave(yaliCommSplit(parent.get(), color, key, &child, config), parent.get()));
  return Own(child);
}

// Collective. Sets `members[i]` to the job rank of rank i of `comm`. Each rank writes 1 + its job rank into its own
// element, and an all-reduce sums the buffers.
inline yaliResult_t GatherMembers(Rank& rank, yaliComm_t comm, std::vector<int>& members) {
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
  EXPECT_TRUE(Gave(GatherMembers(rank, comm.get(), members), comm.get()));
  EXPECT_EQ(members, expected);
}

inline void ExpectDeathOf(Rank& rank, const Comm& comm, int victim) {
  std::vector<int> members;
  EXPECT_TRUE(Gave(GatherMembers(rank, comm.get(), members), comm.get(), yaliPeerFailed, {"died"}));
  EXPECT_EQ(FailedRanks(comm.get()), std::vector{victim});
}

// Returns a config with a time-out of `seconds`.
inline yaliConfig Within(double seconds) {
  yaliConfig config = YALI_CONFIG_INITIALIZER;
  config.timeoutSeconds = seconds;
  return config;
}

// A split needs fewer free descriptors than this.
constexpr int kAmpleRoom = 64;

// Splits a communicator of three ranks until it succeeds. Rank 1 may open one more descriptor in each attempt, so it
// runs out at every step of the split in turn. `after_failure` gets the message of each failed attempt.
inline void SplitWithEverMoreRoom(Rank& rank, const Comm& world,
                                  const std::function<void(const std::string&)>& after_failure) {
  const yaliConfig config = Within(5);
  for (int room = 0; room < kAmpleRoom; ++room) {
    if (rank.rank() == 1) LeaveRoomForDescriptors(room);
    yaliComm_t child = nullptr;
    const yaliResult_t result = yaliCommSplit(world.get(), 0, 0, &child, &config);
    if (rank.rank() == 1) LeaveRoomForDescriptors(kAmpleRoom);
    if (result == yaliSuccess) return ExpectMembers(rank, Own(child), {0, 1, 2});
    const std::string message = yaliGetLastError(world.get());
    SCOPED_TRACE(fmt::format("{}: {}", room, message));
    ASSERT_NE(result, yaliTimeout);
    after_failure(message);
  }
  ADD_FAILURE() << "no split succeeded";
}

// Returns an adjustment that makes the process raise `signal` during the init of its second communicator.
inline Adjust SignalInSecondStart(int signal) {
  return [signal](CommOptions& options) {
    EditPeerInfo(options, [signal, starts = std::make_shared<int>()](PeerInfo& /*info*/) {
      if (++*starts == 2) raise(signal);
    });
  };
}

// Moves the process to a new network namespace, where it shares no abstract socket with any other.
inline bool LeaveNetwork() { return unshare(CLONE_NEWNET) == 0; }

// Returns an adjustment that makes the ranks rendezvous at a Unix socket in `folder`, which must outlive it.
inline Adjust MeetIn(const TempFolder& folder) {
  return [&folder](CommOptions& options) { options.settings.root = "unix:" + folder.path() + "/root"; };
}

}  // namespace yali

#endif  // YALI_TESTS_SUPPORT_CHILD_COMMS_H_
