// Tests sends and receives: which other ranks they depend on, and how they fail.
#include <csignal>

#include "tests/support/workbench.h"

namespace yali {
namespace {

yaliResult_t Transfer(Rank& rank, const Comm& comm, bool sends, char* buffer, size_t bytes, int peer) {
  const yaliResult_t call = sends ? yaliSend(buffer, bytes, yaliUint8, peer, comm.get(), rank.stream())
                                  : yaliRecv(buffer, bytes, yaliUint8, peer, comm.get(), rank.stream());
  return rank.Outcome(call, comm.get());
}

yaliResult_t SendAndReceive(Rank& rank, const Comm& comm, const char* send, int to, char* recv, int from,
                            size_t bytes) {
  EXPECT_EQ(yaliGroupStart(), yaliSuccess);
  yaliSend(send, bytes, yaliUint8, to, comm.get(), rank.stream());
  yaliRecv(recv, bytes, yaliUint8, from, comm.get(), rank.stream());
  return yaliGroupEnd();
}

using TransfersTest = RanksTest;
YALI_TEST_IN(TransfersTest, Where::kHost, Where::kHostThreads, Where::kGpu, Where::kGpuThreads);

TEST_P(TransfersTest, ACyclicShiftMovesMoreThanTheScratchHoldsWithEveryKindOfBuffer) {
  Run(3, [](Rank& rank) {
    const size_t bytes = (rank.gpu() ? 9 * kMiB : kMiB) + 3;
    const Comm comm = rank.Init([&](CommOptions& options) { options.scratch_bytes = bytes / 4; });
    const Workbench bench(rank, comm.get(), bytes);
    const Values values(yaliUint8, yaliSum, 1);
    for (const MemoryKind kind : {MemoryKind::kOrdinary, MemoryKind::kShared}) {
      for (const bool in_place : {false, true}) {
        char* send = bench.Buffer(kind, false, 0);
        char* recv = bench.Buffer(kind, !in_place, 0);
        bench.Put(recv, std::string(bytes, 0));
        bench.Put(send, values.Input(rank.rank(), bytes));
        const yaliResult_t call =
            SendAndReceive(rank, comm, send, (rank.rank() + 1) % 3, recv, (rank.rank() + 2) % 3, bytes);
        ASSERT_TRUE(Gave(rank.Outcome(call, comm.get()), comm.get()));
        EXPECT_TRUE(bench.Get(recv, bytes) == values.Input((rank.rank() + 2) % 3, bytes));
      }
    }
    rank.Meet();
  });
}

// On a shared GPU, the ranks then do their work in different ones of the three launches.
TEST_P(TransfersTest, ALargeShiftWaitsForRanksThatComeOneAfterAnother) {
  Run(3, [](Rank& rank) {
    const size_t bytes = (rank.gpu() ? 40 * kMiB : kMiB) + 3;
    const Comm comm = rank.Init();
    const Workbench bench(rank, comm.get(), bytes);
    for (int round = 0; round < 4; ++round) {
      const Values values(yaliUint8, yaliSum, round);
      const MemoryKind kind = round == 3 ? MemoryKind::kShared : MemoryKind::kOrdinary;
      char* send = bench.Buffer(kind, false, 0);
      char* recv = bench.Buffer(kind, round != 2, 0);
      bench.Put(recv, std::string(bytes, 0));
      bench.Put(send, values.Input(rank.rank(), bytes));
      rank.Meet();
      Sleep(0.02 * ((rank.rank() + round) % 3));
      const yaliResult_t call =
          SendAndReceive(rank, comm, send, (rank.rank() + 1) % 3, recv, (rank.rank() + 2) % 3, bytes);
      ASSERT_TRUE(Gave(rank.Outcome(call, comm.get()), comm.get()));
      EXPECT_TRUE(bench.Get(recv, bytes) == values.Input((rank.rank() + 2) % 3, bytes));
    }
    rank.Meet();
  });
}

using PairsTest = RanksTest;
YALI_TEST_IN(PairsTest, Where::kHost, Where::kGpu);

TEST_P(PairsTest, NeedNoOtherRankToCallOrToStay) {
  Run(4, [](Rank& rank) {
    Comm comm = rank.Init();
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, kMiB);
    rank.Fill(buffer, rank.rank(), kMiB);
    if (rank.rank() == 0) comm.reset();
    rank.Meet();
    if (rank.rank() == 1) Sleep(0.2);  // Gives rank 3 time to notice that rank 0 has gone.
    if (rank.rank() % 2 == 1) {
      EXPECT_TRUE(Gave(Transfer(rank, comm, rank.rank() == 1, buffer, kMiB, 4 - rank.rank()), comm.get()));
      char last = 0;
      rank.Copy(&last, buffer + kMiB - 1, 1);
      EXPECT_EQ(last, 1);
    }
    rank.Meet();
    if (rank.rank() != 2) return;
    EXPECT_TRUE(Gave(Transfer(rank, comm, false, buffer, 8, 0), comm.get(), yaliPeerFailed,
                     {"receive #1 on rank 2 from rank 0 (8 x uint8)", "rank 0 (pid", "left the communicator"}));
    EXPECT_EQ(FailedRanks(comm.get()), std::vector{0});
  });
}

TEST_P(PairsTest, ThatDisagreeBothGetAMismatch) {
  Run(2, [](Rank& rank) {
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 4 * kMiB);
    for (const auto& [sent, received] : {std::pair<size_t, size_t>{0, 1}, {4 * kMiB, 16}, {16, 4 * kMiB}}) {
      const Comm comm = rank.Init();
      const bool sends = rank.rank() == 1;
      ASSERT_TRUE(Gave(Transfer(rank, comm, sends, buffer, 8, 1 - rank.rank()), comm.get()));
      rank.Meet();
      const std::string words =
          fmt::format("transfer #2: rank 1 sends {} x uint8, but rank 0 receives {} x uint8", sent, received);
      EXPECT_TRUE(Gave(Transfer(rank, comm, sends, buffer, sends ? sent : received, 1 - rank.rank()), comm.get(),
                       yaliMismatch, {words}));
      EXPECT_EQ(FailedRanks(comm.get()), (std::vector{0, 1}));
    }
  });
}

TEST_P(PairsTest, NameAPeerThatNeverCalls) {
  Run(2, [](Rank& rank) {
    const Comm comm = rank.InitWithTimeout(0.5);
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, kMiB);
    if (rank.rank() == 0) {
      EXPECT_TRUE(Gave(Transfer(rank, comm, true, buffer, kMiB, 1), comm.get(), yaliTimeout,
                       {"send #1 from rank 0 to rank 1", "timed out after 0.5 s", "has not made the matching call"}));
    }
    rank.Meet();
    EXPECT_EQ(FailedRanks(comm.get()), std::vector{1});
  });
}

// The first send makes the scratch grow, so that the second waits in its kernels.
TEST_P(PairsTest, NameAPeerThatMissesALargeTransfer) {
  Run(2, [](Rank& rank) {
    const size_t bytes = (rank.gpu() ? 32 : 8) * kMiB;
    const Comm comm = rank.Init();
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, bytes);
    rank.Meet();
    ASSERT_TRUE(Gave(Transfer(rank, comm, rank.rank() == 0, buffer, bytes, 1 - rank.rank()), comm.get()));
    if (rank.rank() == 0) {
      ASSERT_EQ(yaliCommSetTimeout(comm.get(), 0.5), yaliSuccess);
      EXPECT_TRUE(Gave(Transfer(rank, comm, true, buffer, bytes, 1), comm.get(), yaliTimeout,
                       {"send #2 from rank 0 to rank 1", "has not made the matching call"}));
    }
    rank.Meet();
  });
}

TEST_P(PairsTest, EndWhenAnyRankAborts) {
  Run(3, [](Rank& rank) {
    const Comm comm = rank.Init();
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 8);
    rank.Meet();
    if (rank.rank() == 2) {
      Sleep(0.1);
      yaliCommAbort(comm.get());
    } else {
      EXPECT_TRUE(Gave(Transfer(rank, comm, false, buffer, 8, 1 - rank.rank()), comm.get(), yaliAborted, {"rank 2"}));
    }
  });
}

TEST_P(PairsTest, NameAPeerThatIsKilledOrStopped) {
  YALI_SKIP_UNDER_MPS();
  for (const int signal : {SIGKILL, SIGSTOP}) {
    const Signal running;
    const Signal reported;
    const auto job = Start(2, [&](Rank& rank) {
      const Comm comm = rank.InitWithTimeout(signal == SIGSTOP ? 1 : 15);
      char* buffer = rank.Allocate(MemoryKind::kOrdinary, kMiB);
      rank.Meet();
      yaliResult_t result = yaliSuccess;
      for (int round = 0; result == yaliSuccess; ++round) {
        if (round == 2) running.Raise();
        result = Transfer(rank, comm, round % 2 == rank.rank(), buffer, kMiB, 1 - rank.rank());
      }
      EXPECT_TRUE(Gave(result, comm.get(), signal == SIGSTOP ? yaliTimeout : yaliPeerFailed, {"rank 0 (pid"}));
      EXPECT_EQ(FailedRanks(comm.get()), std::vector{0});
      reported.Raise();
    });
    running.Await(2);
    signal == SIGSTOP ? job->Stop(0) : job->Kill(0);
    reported.Await(1);
    if (signal == SIGSTOP) kill(job->pid(0), SIGCONT);
  }
}

TEST_P(PairsTest, WithBadArgumentsAreRefusedAndThePeerIsTold) {
  Run(2, [](Rank& rank) {
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 4096);
    const auto refuses = [&](const std::function<yaliResult_t(const Comm&)>& call, yaliResult_t code,
                             const std::string& words) {
      const Comm comm = rank.Init();
      if (rank.rank() == 0) return Gave(call(comm), comm.get(), code, {words});
      return Gave(Transfer(rank, comm, false, buffer, 8, 0), comm.get(), yaliPeerFailed, {"rank 0 (pid", words});
    };
    const auto send = [&](char* from, size_t bytes, int peer) {
      return [=, &rank](const Comm& comm) { return Transfer(rank, comm, true, from, bytes, peer); };
    };
    EXPECT_TRUE(refuses(send(buffer, 8, 2), yaliInvalidArgument, "send: the peer is 2, and there are 2 ranks"));
    EXPECT_TRUE(refuses(send(nullptr, 8, 1), yaliInvalidArgument, "the send buffer is NULL"));
    EXPECT_TRUE(refuses(send(buffer, SIZE_MAX, 1), yaliInvalidArgument, "more than the limit"));
    EXPECT_TRUE(refuses(send(buffer, 8, 0), yaliInvalidUsage, "need their receives in the same group"));
    EXPECT_TRUE(refuses([&](const Comm& comm) { return SendAndReceive(rank, comm, buffer, 1, buffer + 4, 1, 8); },
                        yaliInvalidArgument, "but not as in place"));
    const size_t counts[] = {1, 1};
    const size_t offsets[] = {0, SIZE_MAX};
    const auto all_to_all = [&](const size_t* recv_counts, const size_t* recv_offsets) {
      return [&, recv_counts, recv_offsets](const Comm& comm) {
        return yaliAllToAllV(buffer, counts, nullptr, buffer + 64, recv_counts, recv_offsets, yaliInt32, comm.get(),
                             rank.stream());
      };
    };
    EXPECT_TRUE(refuses(all_to_all(nullptr, nullptr), yaliInvalidArgument, "all_to_all_v: `recvCounts` is NULL"));
    EXPECT_TRUE(refuses(all_to_all(counts, offsets), yaliInvalidArgument, "an offset of"));
  });
}

TEST_P(PairsTest, OfAnAllToAllWithCountsMustAgreeAndAllRanksMustCallIt) {
  Run(3, [](Rank& rank) {
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 4096);
    const size_t sent[] = {2, 2, 2};
    const size_t received[] = {2, 2, rank.rank() == 1 ? 0U : 2U};
    for (const bool all_call : {true, false}) {
      const Comm comm = rank.Init();
      yaliResult_t result = all_call || rank.rank() != 1 ? yaliAllToAllV(buffer, sent, nullptr, buffer + 64, received,
                                                                         nullptr, yaliInt32, comm.get(), rank.stream())
                                                         : yaliBarrier(comm.get(), rank.stream());
      // Rank 0's own blocks may all arrive before the others fail.
      if (result == yaliSuccess) result = yaliBarrier(comm.get(), rank.stream());
      EXPECT_TRUE(Gave(rank.Outcome(result, comm.get()), comm.get(), yaliMismatch,
                       {all_call ? "rank 2 sends 2 x int32 in all_to_all_v, but rank 1 receives 0 x int32"
                                 : "ranks 0, 2 called all_to_all_v (int32); rank 1 called barrier"}));
    }
  });
}

using GpuTransfersTest = RanksTest;
YALI_TEST_IN(GpuTransfersTest, Where::kGpu);

TEST_P(GpuTransfersTest, FollowAllOfTheirStreamsEagerlyAndInEachReplay) {
  Run(2, [](Rank& rank) {
    const Comm comm = rank.Init();
    const TestDevice side(true);
    char* source = rank.Allocate(MemoryKind::kOrdinary, 4 * kMiB);
    char* send = source + kMiB;
    char* recv = send + kMiB;
    char* result = recv + kMiB;
    const int peer = 1 - rank.rank();
    // Each buffer is used on the stream of its own call. The side stream is delayed, so a missing dependency shows.
    const auto step = [&] {
      side.Follow(rank);
      side.Occupy(0.01);
      side.CopyAsync(send, source, kMiB);
      EXPECT_EQ(yaliGroupStart(), yaliSuccess);
      yaliRecv(recv, kMiB, yaliUint8, peer, comm.get(), rank.stream());
      yaliSend(send, kMiB, yaliUint8, peer, comm.get(), side.stream());
      EXPECT_TRUE(Gave(yaliGroupEnd(), comm.get()));
      side.CopyAsync(send, result, kMiB);
      rank.Follow(side);
      rank.CopyAsync(result, recv, kMiB);
    };
    const auto replay = rank.Capture(step);
    for (int round = 0; round < 5; ++round) {
      rank.Fill(source, 2 * round + rank.rank() + 1, kMiB);
      (round + rank.rank()) % 3 == 0 ? step() : replay(rank.stream());
      ASSERT_TRUE(Gave(yaliCommSynchronize(comm.get(), rank.stream()), comm.get()));
      std::string got(kMiB, 0);
      rank.Copy(got.data(), result, kMiB);
      EXPECT_TRUE(got == std::string(kMiB, static_cast<char>(2 * round + peer + 1)));
    }
  });
}

}  // namespace
}  // namespace yali
