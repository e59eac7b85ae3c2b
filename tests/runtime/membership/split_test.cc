// Tests yaliCommSplit: the members of each child communicator, the resources that it takes, and the failures that reach
// it.
#include <climits>
#include <random>
#include <thread>

#include "tests/runtime/membership/shrink_helpers.h"
#include "tests/support/workbench.h"

namespace yali {
namespace {

class SplitTest : public RanksTest {};
YALI_TEST_IN(SplitTest, Where::kHost, Where::kHostThreads, Where::kGpu);

TEST_P(SplitTest, ChildrenOutliveTheirParentAndSplitAgain) {
  Run(4, [&](Rank& rank) {
    Comm world = rank.Init();
    const Comm child = SplitOff(world, rank.rank() == 1 ? -1 : INT_MAX, rank.rank() == 3 ? INT_MIN : 0);
    const uint64_t staging_bytes = world->communicator->tuning().staging_bytes;
    ExpectMembers(rank, world, {0, 1, 2, 3});
    EXPECT_EQ(child == nullptr, rank.rank() == 1);
    world.reset();
    if (child == nullptr) return;
    ExpectMembers(rank, child, {3, 0, 2});
    EXPECT_EQ(yaliCommDevice(child.get()), rank.gpu() ? 0 : YALI_DEVICE_HOST);
    EXPECT_EQ(child->communicator->tuning().staging_bytes, staging_bytes);

    const Signal unused;
    Rank member(GetParam(), yaliCommRank(child.get()), 3, rank.id(), unused);
    const Workbench bench(member, child.get(), 7 << 20);
    const Trial trial{.count = (7 << 20) / 8, .type = yaliInt64};
    EXPECT_TRUE(bench.Passes(trial));
    EXPECT_TRUE(bench.Passes(Trial{1000}.On(MemoryKind::kShared)));

    const Comm inner = SplitOff(child, rank.rank() == 0 ? 0 : 1);
    ExpectMembers(rank, inner, rank.rank() == 0 ? std::vector{0} : std::vector{3, 2});
  });
}

class HostSplitTest : public RanksTest {};
YALI_TEST_IN(HostSplitTest, Where::kHost);

TEST_P(HostSplitTest, DozensOfRandomChildrenCoexistAndLeakNoDescriptors) {
  constexpr int kRanks = 5;
  Run(kRanks, [](Rank& rank) {
    const Comm world = rank.Init();
    const int descriptors = CountEntries("/proc/self/fd");
    std::mt19937 random(5);
    std::vector<std::pair<Comm, std::vector<int>>> children;
    for (int round = 0; round < 24; ++round) {
      int colors[kRanks];
      int keys[kRanks];
      for (int& color : colors) color = static_cast<int>(random() % 4) - 1;
      for (int& key : keys) key = static_cast<int>(random() % 3) - 1;
      std::vector<int> members;
      for (const int key : {-1, 0, 1}) {
        for (int other = 0; other < kRanks; ++other) {
          if (colors[other] == colors[rank.rank()] && keys[other] == key) members.push_back(other);
        }
      }
      Comm child = SplitOff(world, colors[rank.rank()], keys[rank.rank()]);
      ASSERT_EQ(child == nullptr, colors[rank.rank()] < 0);
      if (child != nullptr) children.emplace_back(std::move(child), members);
    }
    for (const auto& [child, members] : children) ExpectMembers(rank, child, members);
    children.clear();
    EXPECT_TRUE(Eventually([&] { return CountEntries("/proc/self/fd") <= descriptors; }));
    rank.Meet();
  });
}

TEST_P(HostSplitTest, OneRanksBadArgumentFailsAllAndSparesTheParent) {
  Run(3, [](Rank& rank) {
    const Comm world = rank.Init();
    const bool culprit = rank.rank() == 1;
    const yaliResult_t expected = culprit ? yaliInvalidArgument : yaliPeerFailed;
    yaliComm_t child = nullptr;
    EXPECT_TRUE(Gave(yaliCommSplit(nullptr, 0, 0, &child, nullptr), nullptr, yaliInvalidArgument, {"is NULL"}));
    EXPECT_TRUE(Gave(yaliCommSplit(world.get(), 0, 0, culprit ? nullptr : &child, nullptr), world.get(), expected,
                     {"yaliCommSplit", "new communicator is NULL"}));
    yaliConfig config = Within(culprit ? -1 : 0);
    EXPECT_TRUE(Gave(yaliCommSplit(world.get(), 0, 0, &child, &config), world.get(), expected, {"timeoutSeconds"}));
    // This mistake is found only when the culprit's child is created.
    config = Within(0);
    if (culprit) config.device = 1000;
    EXPECT_NE(yaliCommSplit(world.get(), rank.rank(), 0, &child, &config), yaliSuccess);
    EXPECT_NE(std::string(yaliGetLastError(world.get())).find("numbers rank 1 from 0"), std::string::npos);
    EXPECT_EQ(child, nullptr);
    ExpectMembers(rank, SplitOff(world, 0), {0, 1, 2});
  });
}

TEST_P(HostSplitTest, ADeathFailsOnlyTheChildrenThatContainTheRank) {
  Run(4, [](Rank& rank) {
    const Comm world = rank.Init();
    const Comm row = SplitOff(world, rank.rank() / 2);
    const Comm column = SplitOff(world, rank.rank() % 2, -rank.rank());
    rank.Meet();
    if (rank.rank() == 0) _exit(testing::Test::HasFailure() ? 1 : 0);
    ExpectDeathOf(rank, world, 0);
    rank.rank() == 1 ? ExpectDeathOf(rank, row, 0) : ExpectMembers(rank, row, {2, 3});
    rank.rank() == 2 ? ExpectDeathOf(rank, column, 1) : ExpectMembers(rank, column, {3, 1});
    yaliComm_t child = nullptr;
    EXPECT_TRUE(Gave(yaliCommSplit(world.get(), 0, 0, &child, nullptr), world.get(), yaliPeerFailed, {"rank 0"}));
  });
}

TEST_P(HostSplitTest, ARankThatDiesOrStopsInTheSplitIsNamedByItsOldNumber) {
  for (const int signal : {SIGKILL, SIGSTOP}) {
    const Signal reported;
    const auto job = Start(4, [&](Rank& rank) {
      const Comm world = rank.Init(rank.rank() == 3 ? SignalInSecondStart(signal) : Adjust());
      const yaliConfig config = Within(signal == SIGSTOP ? 1 : 0);
      yaliComm_t child = nullptr;
      rank.Meet();
      EXPECT_TRUE(Gave(yaliCommSplit(world.get(), rank.rank() % 2, 0, &child, &config), world.get(),
                       signal == SIGSTOP ? yaliTimeout : yaliPeerFailed));
      EXPECT_EQ(FailedRanks(world.get()), std::vector{3});
      reported.Raise();
      reported.Await(3);
    });
    reported.Await(3);
    job->Kill(3);
  }
}

TEST_P(HostSplitTest, AFailureOfTheParentEndsTheWaitForAMemberThatHasStopped) {
  const Signal stopped;
  const Signal done;
  const auto job = Start(2, [&](Rank& rank) {
    const Comm world = rank.Init(rank.rank() == 1 ? SignalInSecondStart(SIGSTOP) : Adjust());
    const std::jthread aborter([&] {
      stopped.Await();
      yaliCommAbort(world.get());
    });
    const Deadline promptly(kPatience / 2);
    yaliComm_t child = nullptr;
    EXPECT_TRUE(Gave(yaliCommSplit(world.get(), 0, 0, &child, nullptr), world.get(), yaliAborted, {"rank 0 (pid"}));
    EXPECT_FALSE(promptly.Passed());
    done.Raise();
  });
  AwaitStop(*job, 1);
  stopped.Raise();
  done.Await();
  job->Kill(1);
}

TEST_P(HostSplitTest, WorksBetweenContainersThatShareOnlyAFolder) {
  if (!WorksInChild(LeaveNetwork)) GTEST_SKIP() << "cannot make network namespaces";
  const TempFolder folder;
  Run(3, [&](Rank& rank) {
    ASSERT_TRUE(LeaveNetwork());
    const Comm child = SplitOff(rank.Init(MeetIn(folder)), 0, -rank.rank());
    const Comm inner = SplitOff(child, rank.rank() % 2);
    ExpectMembers(rank, inner, rank.rank() == 1 ? std::vector{1} : std::vector{2, 0});
    rank.Meet();
    EXPECT_EQ(CountEntries(folder.path()), 0);
  });
}

void ExpectShortagesBlamedOnRankOne(Rank& rank, const Comm& world) {
  SplitWithEverMoreRoom(rank, world, [&](const std::string& message) {
    EXPECT_NE(message.find(rank.rank() == 1 ? "ulimit -n" : "rank 1"), std::string::npos);
    EXPECT_EQ(message.find("cannot reach rank 0"), std::string::npos);
    EXPECT_EQ(message.find("cannot reach rank 2"), std::string::npos);
  });
}

TEST_P(HostSplitTest, ARankThatIsOutOfDescriptorsSaysSoAndBlamesNoPeer) {
  if (!kCanRunOutOfDescriptors) GTEST_SKIP() << "the sanitizer needs descriptors too";
  Run(3, [](Rank& rank) { ExpectShortagesBlamedOnRankOne(rank, rank.Init()); });
  if (!WorksInChild(LeaveNetwork)) GTEST_SKIP() << "cannot make network namespaces";
  const TempFolder folder;
  Run(3, [&](Rank& rank) {
    ASSERT_TRUE(LeaveNetwork());
    ExpectShortagesBlamedOnRankOne(rank, rank.Init(MeetIn(folder)));
  });
}

}  // namespace
}  // namespace yali
