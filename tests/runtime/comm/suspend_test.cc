// Tests yaliCommSuspend, yaliCommResume, yaliCommMemStats and yaliCommIsIdle.
#include <fstream>

#include "tests/support/multinode.h"
#include "tests/support/workbench.h"

namespace yali {
namespace {

uint64_t Statistic(const Comm& comm, yaliMemStat_t stat) {
  uint64_t value = 0;
  EXPECT_TRUE(Gave(yaliCommMemStats(comm.get(), stat, &value), comm.get()));
  return value;
}

// Returns how much shared memory this process has in its page tables.
int64_t ResidentSharedBytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "RssShmem:") status >> kibibytes;
  }
  return kibibytes << 10;
}

// Ranks on hosts with different numbers of ranks have different amounts of scratch. `word` is in the device's memory.
uint64_t SumOverRanks(Rank& rank, const Comm& comm, char* word, uint64_t value) {
  rank.Copy(word, &value, sizeof value);
  const yaliResult_t result = yaliAllReduce(word, word, 1, yaliUint64, yaliSum, comm.get(), rank.stream());
  EXPECT_TRUE(Gave(rank.Outcome(result, comm.get()), comm.get()));
  rank.Copy(&value, word, sizeof value);
  return value;
}

void SuspendAndResume(Rank& rank) {
  const Comm comm = rank.Init();
  const Workbench bench(rank, comm.get(), 4 * kMiB);
  char* const word = rank.Allocate(MemoryKind::kOrdinary, sizeof(uint64_t));
  const auto used = [&] { return rank.gpu() ? -static_cast<int64_t>(Rank::FreeBytes()) : ResidentSharedBytes(); };
  EXPECT_TRUE(Gave(yaliCommResume(comm.get()), comm.get(), yaliInvalidUsage, {"not suspended"}));
  for (uint64_t round = 0; round < 3; ++round) {
    for (const size_t count : {size_t{10}, size_t{40'000}, kMiB}) {
      ASSERT_TRUE(bench.Passes(Trial{count, yaliFloat32, yaliSum, round}));
      ASSERT_TRUE(bench.Passes(Trial{count, yaliFloat32, yaliSum, round}.On(MemoryKind::kShared)));
    }
    rank.Meet();
    const uint64_t suspendable = Statistic(comm, yaliStatSuspendableBytes);
    EXPECT_EQ(Statistic(comm, yaliStatTotalBytes), suspendable + Statistic(comm, yaliStatPersistentBytes));
    const uint64_t of_all_ranks = SumOverRanks(rank, comm, word, suspendable);
    rank.Meet();
    const int64_t before = used();
    rank.Meet();
    ASSERT_TRUE(Gave(yaliCommSuspend(comm.get()), comm.get()));
    // The ranks share one GPU. On the host only the pages that calls have touched were in use.
    EXPECT_GE(before - used(), static_cast<int64_t>(rank.gpu() ? of_all_ranks : kMiB / 4));
    EXPECT_GE(suspendable, kMiB);
    EXPECT_EQ(Statistic(comm, yaliStatSuspended), 1);
    EXPECT_TRUE(Gave(yaliBarrier(comm.get(), rank.stream()), comm.get(), yaliInvalidUsage, {"suspended"}));
    EXPECT_TRUE(Gave(yaliCommSuspend(comm.get()), comm.get(), yaliInvalidUsage, {"suspended already"}));
    rank.Meet();
    if (round == 2) return;  // A suspended communicator can be destroyed.
    ASSERT_TRUE(Gave(yaliCommResume(comm.get()), comm.get()));
    EXPECT_EQ(Statistic(comm, yaliStatSuspended), 0);
  }
}

using SuspendTest = RanksTest;
YALI_TEST_IN(SuspendTest, Where::kHost, Where::kGpu);

TEST_P(SuspendTest, FreesTheScratchUntilTheResume) { Run(3, SuspendAndResume); }

TEST_P(SuspendTest, ARankThatLeavesInsteadIsNamed) {
  Run(2, [](Rank& rank) {
    const Comm comm = rank.Init();
    EXPECT_EQ(yaliCommMemStats(comm.get(), yaliStatTotalBytes, nullptr), yaliInvalidArgument);
    uint64_t value = 0;
    EXPECT_EQ(yaliCommMemStats(comm.get(), static_cast<yaliMemStat_t>(4), &value), yaliInvalidArgument);
    if (rank.rank() == 0) {
      EXPECT_TRUE(Gave(yaliCommSuspend(comm.get()), comm.get(), yaliPeerFailed, {"rank 1"}));
    }
  });
}

using SuspendAcrossHostsTest = HostsTest;
YALI_TEST_IN(SuspendAcrossHostsTest, Where::kHost, Where::kGpu);

TEST_P(SuspendAcrossHostsTest, FreesTheScratchUntilTheResume) { Start(Over({0, 1, 0}), SuspendAndResume); }

using SuspendGraphTest = RanksTest;
YALI_TEST_IN(SuspendGraphTest, Where::kGpu, Where::kGpuThreads);

TEST_P(SuspendGraphTest, AGraphWorksAfterAResumeAndIsBusyOnlyWhileItRuns) {
  Run(3, [](Rank& rank) {
    const Comm comm = rank.Init();
    auto* buffer = reinterpret_cast<uint8_t*>(rank.Allocate(MemoryKind::kOrdinary, 8 * kMiB));
    rank.Fill(buffer, 1, 8 * kMiB);
    const auto launch = rank.Capture([&] {
      EXPECT_EQ(yaliAllReduce(buffer, buffer, 8 * kMiB, yaliUint8, yaliSum, comm.get(), rank.stream()), yaliSuccess);
      EXPECT_EQ(yaliAllReduce(buffer, buffer, 16, yaliUint8, yaliSum, comm.get(), rank.stream()), yaliSuccess);
    });
    EXPECT_EQ(yaliCommIsIdle(comm.get()), 1);
    rank.Meet();
    // Rank 0's first replay cannot finish before the others have launched theirs.
    if (rank.rank() == 0) {
      launch(rank.stream());
      EXPECT_EQ(yaliCommIsIdle(comm.get()), 0);
    }
    rank.Meet();
    if (rank.rank() != 0) launch(rank.stream());
    ASSERT_TRUE(Gave(yaliCommSuspend(comm.get()), comm.get()));
    EXPECT_EQ(yaliCommIsIdle(comm.get()), 1);
    ASSERT_TRUE(Gave(yaliCommResume(comm.get()), comm.get()));
    launch(rank.stream());
    ASSERT_TRUE(Gave(yaliCommSynchronize(comm.get(), rank.stream()), comm.get()));
    std::vector<uint8_t> got(8 * kMiB);
    rank.Copy(got.data(), buffer, got.size());
    EXPECT_EQ(std::ranges::count(got, 81), 16);
    EXPECT_EQ(std::ranges::count(got, 9), got.size() - 16);
    rank.Meet();
  });
}

}  // namespace
}  // namespace yali
