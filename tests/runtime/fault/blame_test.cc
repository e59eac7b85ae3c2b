// Tests that an error names the cause and not a rank that only waits, by its rank in the job, on one node and on
// several.
#include <csignal>
#include <random>

#include "tests/support/child_comms.h"
#include "tests/support/multinode.h"
#include "tests/support/stopped_rank_zero.h"

namespace yali {
namespace {

using Starter = std::function<std::unique_ptr<Job>(const std::function<void(Rank&)>& body)>;

Comm InitImpatient(const Rank& rank) { return rank.InitWithTimeout(rank.gpu() ? 3 : 0.6); }

Comm SplitNamed(const Comm& parent, int color, int key, const char* name) {
  yaliConfig config = YALI_CONFIG_INITIALIZER;
  config.name = name;
  return SplitOff(parent, color, key, &config);
}

yaliResult_t Barrier(const Rank& rank, const Comm& comm) {
  return rank.Outcome(yaliBarrier(comm.get(), rank.stream()), comm.get());
}

yaliResult_t Receive(const Rank& rank, const Comm& comm, char* buffer, int peer) {
  return rank.Outcome(yaliRecv(buffer, 1, yaliInt32, peer, comm.get(), rank.stream()), comm.get());
}

// The last rank begins to wait first, and so times out first.
void CheckPipeline(const Starter& start) {
  const StoppedRankZero zero;
  zero.StopAndResume(start([&](Rank& rank) {
    const Comm comm = InitImpatient(rank);
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 4);
    if (zero.AwaitStop(rank)) return;
    Sleep(0.05 * (3 - rank.rank()));
    EXPECT_TRUE(Gave(Receive(rank, comm, buffer, rank.rank() - 1), comm.get(), yaliTimeout,
                     {"timed out", "rank 0 (pid", "has stopped"}));
    EXPECT_EQ(FailedRanks(comm.get()), std::vector{0});
    zero.Report();
  }));
}

void CheckSubgroup(const Starter& start) {
  const StoppedRankZero zero;
  zero.StopAndResume(start([&](Rank& rank) {
    const Comm world = InitImpatient(rank);
    const Comm group = SplitNamed(world, rank.rank() == 3 ? 1 : 0, -rank.rank(), "tp");
    if (zero.AwaitStop(rank)) return;
    if (rank.rank() != 3) {
      Sleep(0.05);
      EXPECT_TRUE(Gave(Barrier(rank, group), group.get(), yaliTimeout,
                       {"barrier #1 in \"tp\" timed out", "rank 0 (pid", "; in \"tp\", rank 2)"}));
      EXPECT_EQ(FailedRanks(group.get()), std::vector{2});
    }
    EXPECT_TRUE(Gave(Barrier(rank, world), world.get(), yaliTimeout, {"rank 0 (pid"}));
    const std::vector<int> failed = FailedRanks(world.get());
    EXPECT_EQ(failed, std::vector{0});
    yaliComm_t survivors = nullptr;
    EXPECT_TRUE(Gave(yaliCommShrink(world.get(), failed.data(), static_cast<int>(failed.size()), &survivors, nullptr),
                     world.get()));
    const Comm next = Own(survivors);
    EXPECT_EQ(yaliCommSize(next.get()), 3);
    zero.Report();
  }));
}

// Rank 3 is late on purpose, and calls only after the job has been suspended for longer than the time-out.
void CheckSuspension(const Starter& start, bool gpu) {
  const double timeout = gpu ? 3 : 1;
  const Signal ready;
  const Signal resumed;
  const auto job = start([&](Rank& rank) {
    const Comm world = rank.InitWithTimeout(timeout);
    const Comm other = SplitNamed(world, rank.rank() == 1 || rank.rank() == 3 ? 0 : -1, 0, nullptr);
    const Comm pair = SplitNamed(world, rank.rank() >= 2 ? 0 : -1, 0, nullptr);
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 4);
    rank.Meet();
    ready.Raise();
    if (rank.rank() == 3) {
      resumed.Await();
      EXPECT_TRUE(
          Gave(rank.Outcome(yaliSend(buffer, 1, yaliInt32, 0, pair.get(), rank.stream()), pair.get()), pair.get()));
    }
    if (rank.rank() == 2) {
      EXPECT_TRUE(Gave(Receive(rank, pair, buffer, 1), pair.get()));
    }
    if (other != nullptr) rank.Allocate(other.get(), MemoryKind::kShared, 8);
    EXPECT_TRUE(Gave(Barrier(rank, world), world.get()));
  });
  ready.Await(4);
  Sleep(0.1);
  for (int rank = 0; rank < 4; ++rank) job->Stop(rank);
  Sleep(timeout + 0.1);
  for (int rank = 0; rank < 4; ++rank) kill(job->pid(rank), SIGCONT);
  Sleep(0.15);
  resumed.Raise();
}

// In the first round one rank makes the set-up call, and in the second all but one do.
void CheckSetUpAgainstCollective(const Starter& start) {
  start([](Rank& rank) {
    const Comm world = rank.Init();
    for (const bool splits : {false, true}) {
      const Comm comm = SplitNamed(world, 0, 0, nullptr);
      EXPECT_TRUE(Gave(Barrier(rank, comm), comm.get()));
      void* pointer = nullptr;
      yaliComm_t child = nullptr;
      const yaliResult_t result = (rank.rank() == 2) == splits ? Barrier(rank, comm)
                                  : splits                     ? yaliCommSplit(comm.get(), 0, 0, &child, nullptr)
                                                               : yaliMemAlloc(comm.get(), &pointer, 8);
      EXPECT_TRUE(Gave(result, comm.get(), yaliMismatch,
                       {splits ? "called yaliCommSplit" : "called yaliMemAlloc", "called barrier #2"}));
      EXPECT_EQ(FailedRanks(comm.get()), std::vector{2});
    }
  });
}

class BlameTest : public RanksTest {
 protected:
  Starter FourRanks() const {
    return [this](const auto& body) { return Start(4, body); };
  }
};
YALI_TEST_IN(BlameTest, Where::kHost, Where::kGpu, Where::kGpuPosing);

TEST_P(BlameTest, APipelineNamesItsStoppedHead) {
  YALI_SKIP_UNDER_MPS();
  CheckPipeline(FourRanks());
}

TEST_P(BlameTest, TheWorldNamesOnlyTheRankThatStoppedInASubgroup) {
  YALI_SKIP_UNDER_MPS();
  CheckSubgroup(FourRanks());
}

TEST_P(BlameTest, AJobThatIsSuspendedGoesOn) {
  YALI_SKIP_UNDER_MPS();
  CheckSuspension(FourRanks(), OnGpu());
}

TEST_P(BlameTest, ASetUpCallAgainstACollectiveIsAMismatch) { CheckSetUpAgainstCollective(FourRanks()); }

// Ranks 0 and 1 each wait in a communicator that the other has yet to call. Rank 2 only waits for them.
TEST_P(BlameTest, ACycleIsADeadlockWithEachRanksCall) {
  Run(3, [](Rank& rank) {
    const Comm world = InitImpatient(rank);
    const Comm pair = SplitNamed(world, rank.rank() / 2, 0, "pair");
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 4);
    rank.Meet();
    const Comm& comm = rank.rank() == 1 ? pair : world;
    EXPECT_TRUE(
        Gave(rank.rank() == 1 ? Receive(rank, pair, buffer, 0) : Barrier(rank, world), comm.get(), yaliTimeout));
    const std::string message = yaliGetLastError(comm.get());
    // The first verdict breaks the cycle, so the other communicator may only quote it.
    EXPECT_NE(message.find("deadlock: "), std::string::npos) << message;
    EXPECT_NE(message.find("rank 0 is waiting in barrier #1"), std::string::npos) << message;
    EXPECT_NE(message.find("rank 1 is waiting in"), std::string::npos) << message;
    EXPECT_EQ(std::ranges::count(FailedRanks(comm.get()), 2), 0) << message;
    rank.Meet();
  });
}

using HostBlameTest = RanksTest;
YALI_TEST_IN(HostBlameTest, Where::kHost);

// Each pair of neighbours has a communicator from an init of its own, so rank 3 reaches rank 0 only through the others.
TEST_P(HostBlameTest, ACauseOutsideTheCommunicatorIsNamedAndNobodyIsBlamed) {
  const Signal reported;
  Run(4, [&](Rank& rank) {
    setenv("RANK", std::to_string(rank.rank()).c_str(), 1);
    setenv("WORLD_SIZE", "4", 1);
    const Signal unused;
    std::vector<Comm> pairs;
    for (int low = std::max(rank.rank() - 1, 0); low <= std::min(rank.rank(), 2); ++low) {
      const Rank end(Where::kHost, rank.rank() - low, 2, rank.id() + std::to_string(low), unused);
      pairs.push_back(low == 2 ? InitImpatient(end) : end.Init());
    }
    rank.Meet();
    const yaliResult_t result = rank.rank() == 0 ? yaliSuccess : Barrier(rank, pairs[0]);
    if (rank.rank() == 3) {
      EXPECT_TRUE(
          Gave(result, pairs[0].get(), yaliTimeout,
               {"rank 0 (pid", "not in this communicator", "rank 2 is only waiting", "rank 1 is only waiting"}));
      EXPECT_EQ(FailedRanks(pairs[0].get()), std::vector<int>());
      reported.Raise();
    }
    if (rank.rank() == 0) {
      reported.Await();
      EXPECT_TRUE(Gave(Barrier(rank, pairs[0]), pairs[0].get()));
    } else if (rank.rank() == 1) {
      EXPECT_TRUE(Gave(Barrier(rank, pairs[1]), pairs[1].get()));
    }
    rank.Meet();
  });
}

// Rank 2 waits for rank 1, whose shrink of another communicator waits for rank 0.
TEST_P(HostBlameTest, ARankThatWaitsInAShrinkIsNoCause) {
  const Signal reported;
  Run(3, [&](Rank& rank) {
    const Comm world = InitImpatient(rank);
    const Comm pair = SplitNamed(world, rank.rank() / 2, 0, "pair");
    if (rank.rank() == 2) {
      EXPECT_TRUE(Gave(Receive(rank, world, rank.Allocate(MemoryKind::kOrdinary, 4), 1), world.get(), yaliTimeout,
                       {"rank 1 is only waiting, in yaliCommShrink in \"pair\""}));
      EXPECT_EQ(FailedRanks(world.get()), std::vector{0});
      return reported.Raise();
    }
    if (rank.rank() == 0) reported.Await();
    const yaliConfig config = Within(kPatience);
    yaliComm_t child = nullptr;
    EXPECT_TRUE(Gave(yaliCommShrink(pair.get(), nullptr, 0, &child, &config), pair.get()));
    yaliCommDestroy(child);
  });
}

// Rank 1 shrinks after rank 0's failure. That waits for rank 2, which has not noticed, and waits for rank 1 elsewhere.
TEST_P(HostBlameTest, ARankThatRecoversFromAFailurePassesOnItsBlame) {
  const Signal failed;
  Run(3, [&](Rank& rank) {
    const Comm world = rank.Init();
    const yaliConfig config = Within(0.6);
    yaliComm_t made = nullptr;
    ASSERT_TRUE(Gave(yaliCommSplit(world.get(), 0, 0, &made, &config), world.get()));
    const Comm other = Own(made);
    rank.Meet();
    if (rank.rank() == 0) {
      EXPECT_EQ(yaliSend(nullptr, 1, yaliInt32, 1, world.get(), nullptr), yaliInvalidArgument);
      failed.Raise();
      return rank.Meet();
    }
    failed.Await();
    if (rank.rank() == 2) {
      Sleep(0.3);
      EXPECT_TRUE(Gave(Receive(rank, other, rank.Allocate(MemoryKind::kOrdinary, 4), 1), other.get(), yaliTimeout));
      EXPECT_EQ(FailedRanks(other.get()), std::vector{0}) << yaliGetLastError(other.get());
    }
    const int excluded = 0;
    EXPECT_TRUE(Gave(yaliCommShrink(world.get(), &excluded, 1, &made, nullptr), world.get()));
    yaliCommDestroy(made);
    rank.Meet();
  });
}

TEST_P(HostBlameTest, MessagesGiveTheRankInTheJobAndTheCommunicatorsName) {
  Run(4, [](Rank& rank) {
    const Comm world = rank.Init();
    const Comm row = SplitNamed(world, rank.rank() / 2, 0, "row");
    const Comm unnamed = SplitNamed(row, 0, 0, nullptr);
    int value = 0;
    const int first = rank.rank() / 2 * 2;
    const std::string log = CaptureLog([&] {
      EXPECT_TRUE(Gave(
          yaliAllReduce(&value, &value, 1, yaliInt32, rank.rank() % 2 == 0 ? yaliSum : yaliMax, row.get(), nullptr),
          row.get(), yaliMismatch,
          {"call #1 in \"row\"", fmt::format("rank {} called", first), fmt::format("rank {} called", first + 1)}));
    });
    const std::string there = first == 0 ? "" : fmt::format(", rank {}", rank.rank() % 2);
    EXPECT_NE(log.find(fmt::format("rank {} (in \"row\"{}): ", rank.rank(), there)), std::string::npos) << log;
    if (rank.rank() == 3) yaliCommAbort(unnamed.get());
    if (rank.rank() == 2) {
      EXPECT_TRUE(Gave(Barrier(rank, unnamed), unnamed.get(), yaliAborted, {"rank 3 (pid", "; in communicator "}));
    }
    const std::string too_long(YALI_MAX_NAME_BYTES + 1, 'x');
    yaliConfig config = YALI_CONFIG_INITIALIZER;
    config.name = too_long.c_str();
    yaliComm_t child = nullptr;
    EXPECT_TRUE(
        Gave(yaliCommSplit(world.get(), 0, 0, &child, &config), world.get(), yaliInvalidArgument, {"63 bytes"}));
  });
}

class BlameAcrossHostsTest : public HostsTest {
 protected:
  Starter FourRanks() {
    return [this](const auto& body) { return Start(Over({0, 1, 1, 0}), body); };
  }
};
YALI_TEST_IN(BlameAcrossHostsTest, Where::kHost, Where::kGpu);

TEST_P(BlameAcrossHostsTest, APipelineNamesItsStoppedHead) {
  YALI_SKIP_UNDER_MPS();
  CheckPipeline(FourRanks());
}

TEST_P(BlameAcrossHostsTest, TheWorldNamesOnlyTheRankThatStoppedInASubgroup) {
  YALI_SKIP_UNDER_MPS();
  CheckSubgroup(FourRanks());
}

TEST_P(BlameAcrossHostsTest, AJobThatIsSuspendedGoesOn) {
  YALI_SKIP_UNDER_MPS();
  CheckSuspension(FourRanks(), OnGpu());
}

TEST_P(BlameAcrossHostsTest, ASetUpCallAgainstACollectiveIsAMismatch) { CheckSetUpAgainstCollective(FourRanks()); }

TEST_P(BlameAcrossHostsTest, ADeathDuringASplitIsBlamedOnTheDeadRank) {
  if (OnGpu()) GTEST_SKIP() << "this is about Gloo's connections";
  std::mt19937 random(18);
  for (int round = 0; round < 3; ++round) {
    const Signal running;
    const auto job = FourRanks()([&](Rank& rank) {
      const Comm world = rank.Init();
      running.Raise();
      yaliComm_t child = nullptr;
      while (yaliCommSplit(world.get(), 0, -rank.rank(), &child, nullptr) == yaliSuccess) yaliCommDestroy(child);
      EXPECT_EQ(FailedRanks(world.get()), std::vector{1}) << yaliGetLastError(world.get());
    });
    running.Await(4);
    Sleep(static_cast<double>(random() % 40) * 1e-3);
    job->Kill(1);
  }
}

}  // namespace
}  // namespace yali
