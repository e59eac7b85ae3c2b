// Tests that a GPU communicator's scratch is small until a call needs all of it.
#include "tests/support/child_comms.h"
#include "tests/support/workbench.h"

namespace yali {
namespace {

constexpr size_t kLargeBytes = 8 * kMiB;
constexpr uint64_t kMostIdleBytes = 4 * kMiB;

uint64_t ScratchBytes(const Comm& comm) {
  uint64_t bytes = 0;
  EXPECT_TRUE(Gave(yaliCommMemStats(comm.get(), yaliStatSuspendableBytes, &bytes), comm.get()));
  return bytes;
}

uint8_t* FilledBuffer(Rank& rank, int byte) {
  char* buffer = rank.Allocate(MemoryKind::kOrdinary, kLargeBytes);
  rank.Fill(buffer, byte, kLargeBytes);
  return reinterpret_cast<uint8_t*>(buffer);
}

bool IsFilledWith(const Rank& rank, const uint8_t* buffer, uint8_t byte) {
  std::vector<uint8_t> got(kLargeBytes);
  rank.Copy(got.data(), buffer, got.size());
  return got == std::vector<uint8_t>(kLargeBytes, byte);
}

yaliResult_t SumLarge(const Rank& rank, const Comm& comm, uint8_t* buffer) {
  return yaliAllReduce(buffer, buffer, kLargeBytes, yaliUint8, yaliSum, comm.get(), rank.stream());
}

using ScratchGrowthTest = RanksTest;
YALI_TEST_IN(ScratchGrowthTest, Where::kGpu, Where::kGpuThreads);

TEST_P(ScratchGrowthTest, ASplitIsSmallUntilItsFirstLargeCall) {
  Run(2, [](Rank& rank) {
    const Comm world = rank.Init();
    uint8_t* buffer = FilledBuffer(rank, 1);
    const auto run_small = [&](const Comm& comm) {
      const yaliResult_t result = yaliAllReduce(buffer, buffer, 1024, yaliUint8, yaliMax, comm.get(), rank.stream());
      EXPECT_TRUE(Gave(rank.Outcome(result, comm.get()), comm.get()));
    };
    rank.Meet();
    run_small(world);
    rank.Meet();
    const size_t free_before = Rank::FreeBytes();
    rank.Meet();
    const Comm child = SplitOff(world, 0);
    rank.Meet();
    // Each of the two ranks also has 2 MiB of kernel state, and the driver may need some memory of its own.
    EXPECT_LE(free_before - Rank::FreeBytes(), 2 * (kMostIdleBytes + 4 * kMiB));
    run_small(child);
    EXPECT_LE(ScratchBytes(child), kMostIdleBytes);
    rank.Meet();
    ASSERT_TRUE(Gave(rank.Outcome(SumLarge(rank, child, buffer), child.get()), child.get()));
    EXPECT_TRUE(IsFilledWith(rank, buffer, 2));
    EXPECT_GE(ScratchBytes(child), 32 * kMiB);
    EXPECT_LE(ScratchBytes(child), 58 * kMiB);
    EXPECT_LE(ScratchBytes(world), kMostIdleBytes);
    rank.Meet();
  });
}

// On a shared GPU, the larger of these sums take the small pull buffers.
TEST_P(ScratchGrowthTest, SumsOfUpTo256KiBAmongFourRanksDoNotGrowIt) {
  Run(4, [](Rank& rank) {
    const Comm comm = rank.Init();
    const Workbench bench(rank, comm.get(), kMiB, {MemoryKind::kOrdinary});
    for (const size_t count : {1000, 20'001, 40'000, 65'536, 30'000}) {
      ASSERT_TRUE(bench.Passes(Trial{count, yaliFloat32, yaliSum, count}));
    }
    EXPECT_LE(ScratchBytes(comm), kMostIdleBytes);
    rank.Meet();
  });
}

// Rank 0 fills its launch queue, and so blocks in the driver, before rank 1 maps the new scratch.
TEST_P(ScratchGrowthTest, ARankGrowsWhileItsPeerIsFarAhead) {
  Run(2, [](Rank& rank) {
    const Comm comm = rank.InitWithTimeout(10);
    uint8_t* buffer = FilledBuffer(rank, 1);
    rank.Meet();
    if (rank.rank() == 1) usleep(300'000);
    EXPECT_EQ(SumLarge(rank, comm, buffer), yaliSuccess);
    for (int call = 0; call < 2000; ++call) {
      ASSERT_EQ(yaliAllReduce(buffer, buffer, 16, yaliUint8, yaliMax, comm.get(), rank.stream()), yaliSuccess);
    }
    ASSERT_TRUE(Gave(rank.Outcome(yaliSuccess, comm.get()), comm.get()));
    EXPECT_TRUE(IsFilledWith(rank, buffer, 2));
    rank.Meet();
  });
}

// Each rank enqueues while the earlier ranks' calls are pending, and before the later ranks have made theirs.
TEST_P(ScratchGrowthTest, GrowingWaitsForNeitherAPeersProgramNorPendingCalls) {
  Run(3, [](Rank& rank) {
    const Comm comm = rank.InitWithTimeout(10);
    uint8_t* buffer = FilledBuffer(rank, 1);
    rank.Meet();
    EXPECT_TRUE(Gave(yaliAllReduce(buffer, buffer, 16, yaliUint8, yaliMax, comm.get(), rank.stream()), comm.get()));
    for (int turn = 0; turn < 3; ++turn) {
      EXPECT_TRUE(turn != rank.rank() || Gave(SumLarge(rank, comm, buffer), comm.get()));
      rank.Meet();
    }
    ASSERT_TRUE(Gave(rank.Outcome(yaliSuccess, comm.get()), comm.get()));
    EXPECT_TRUE(IsFilledWith(rank, buffer, 3));
    rank.Meet();
  });
}

TEST_P(ScratchGrowthTest, ItGrowsInACaptureAndTheGraphSurvivesASuspend) {
  Run(3, [](Rank& rank) {
    const Comm comm = rank.Init();
    uint8_t* buffer = FilledBuffer(rank, 1);
    ASSERT_TRUE(Gave(yaliCommSuspend(comm.get()), comm.get()));
    ASSERT_TRUE(Gave(yaliCommResume(comm.get()), comm.get()));
    EXPECT_LE(ScratchBytes(comm), kMostIdleBytes);
    rank.Meet();
    const auto launch = rank.Capture([&] { EXPECT_TRUE(Gave(SumLarge(rank, comm, buffer), comm.get())); });
    rank.Meet();
    launch(rank.stream());
    ASSERT_TRUE(Gave(rank.Outcome(yaliSuccess, comm.get()), comm.get()));
    const uint64_t grown = ScratchBytes(comm);
    EXPECT_GE(grown, 32 * kMiB);
    rank.Meet();
    const size_t free_before = Rank::FreeBytes();
    rank.Meet();
    ASSERT_TRUE(Gave(yaliCommSuspend(comm.get()), comm.get()));
    EXPECT_GE(Rank::FreeBytes(), free_before + 3 * grown);
    rank.Meet();
    ASSERT_TRUE(Gave(yaliCommResume(comm.get()), comm.get()));
    EXPECT_EQ(ScratchBytes(comm), grown);
    launch(rank.stream());
    ASSERT_TRUE(Gave(rank.Outcome(yaliSuccess, comm.get()), comm.get()));
    EXPECT_TRUE(IsFilledWith(rank, buffer, 9));
    rank.Meet();
  });
}

TEST_P(ScratchGrowthTest, ATransferGrowsOnlyItsTwoRanksAndNeedsNoThird) {
  for (const bool third_leaves : {false, true}) {
    Run(3, [&](Rank& rank) {
      Comm comm = rank.Init();
      uint8_t* buffer = FilledBuffer(rank, rank.rank());
      if (rank.rank() == 0 && third_leaves) comm.reset();
      rank.Meet();
      if (rank.rank() != 0) {
        const yaliResult_t result = rank.rank() == 2
                                        ? yaliSend(buffer, kLargeBytes, yaliUint8, 1, comm.get(), rank.stream())
                                        : yaliRecv(buffer, kLargeBytes, yaliUint8, 2, comm.get(), rank.stream());
        EXPECT_TRUE(Gave(rank.Outcome(result, comm.get()), comm.get()));
        EXPECT_TRUE(IsFilledWith(rank, buffer, 2));
      }
      rank.Meet();
      if (comm != nullptr) {
        EXPECT_EQ(ScratchBytes(comm) > kMostIdleBytes, rank.rank() != 0);
      }
    });
  }
}

TEST_P(ScratchGrowthTest, ARankThatLeftBeforeTheFirstLargeCallIsNamedByTheCall) {
  Run(3, [](Rank& rank) {
    Comm comm = rank.Init();
    uint8_t* buffer = FilledBuffer(rank, 1);
    if (rank.rank() == 1) comm.reset();
    rank.Meet();
    if (comm != nullptr) {
      EXPECT_TRUE(Gave(rank.Outcome(SumLarge(rank, comm, buffer), comm.get()), comm.get(), yaliPeerFailed,
                       {"all_reduce #1", "rank 1 (pid", "left"}));
      EXPECT_TRUE(rank.Drain());
    }
    rank.Meet();
  });
}

// Over PCIe a send is staged in the receiver's scratch, which the sender cannot map once the receiver has left.
using PushedSendTest = RanksTest;
YALI_TEST_IN(PushedSendTest, Where::kGpuPosing);

TEST_P(PushedSendTest, NamesAReceiverThatLeftBeforeTheScratchGrew) {
  Run(2, [](Rank& rank) {
    Comm comm = rank.Init([&](CommOptions& options) {
      options.query_connections = [&](const std::string& /*pci_address*/) {
        return GpuConnections{std::to_string(rank.rank()), "", false, {}, ""};
      };
    });
    uint8_t* buffer = FilledBuffer(rank, 1);
    if (rank.rank() == 1) comm.reset();
    rank.Meet();
    if (comm != nullptr) {
      const yaliResult_t sent = yaliSend(buffer, kLargeBytes, yaliUint8, 1, comm.get(), rank.stream());
      EXPECT_TRUE(Gave(rank.Outcome(sent, comm.get()), comm.get(), yaliPeerFailed, {"rank 1 (pid", "left"}));
      EXPECT_TRUE(rank.Drain());
    }
    rank.Meet();
  });
}

}  // namespace
}  // namespace yali
