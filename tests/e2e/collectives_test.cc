// Tests identities between collectives, pre-multiplied sums, and ranks whose calls differ.
#include "tests/e2e/operations.h"

namespace yali {
namespace {

using CollectivesTest = RanksTest;
YALI_TEST_IN(CollectivesTest, Where::kHost, Where::kGpu);

TEST_P(CollectivesTest, ReduceScatterThenAllGatherGivesTheBitsOfAllReduce) {
  Run(3, [](Rank& rank) {
    constexpr size_t kBlock = 100'003;
    const Comm comm = rank.Init();
    const Workbench bench(rank, comm.get(), 3 * kBlock * 2);
    Trial trial{3 * kBlock, yaliBfloat16, yaliAvg};
    ASSERT_TRUE(bench.Passes(trial));
    char* buffer = bench.Buffer(MemoryKind::kOrdinary, false, 0);
    char* own = buffer + rank.rank() * kBlock * 2;
    EXPECT_EQ(yaliReduceScatter(buffer, own, kBlock, yaliBfloat16, yaliAvg, comm.get(), rank.stream()), yaliSuccess);
    EXPECT_EQ(rank.Outcome(yaliAllGather(own, buffer, kBlock, yaliBfloat16, comm.get(), rank.stream()), comm.get()),
              yaliSuccess);
    EXPECT_TRUE(bench.Get(buffer, 6 * kBlock) == bench.Get(bench.Buffer(MemoryKind::kOrdinary, true, 0), 6 * kBlock));
  });
}

TEST_P(CollectivesTest, EachRankMultipliesByItsOwnScalar) {
  Run(3, [](Rank& rank) {
    const Comm comm = rank.Init();
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, kMiB);
    char* on_device = rank.Allocate(MemoryKind::kOrdinary, 4);
    const auto scalar = [](int peer) { return 0.3F + static_cast<float>(peer); };
    const auto value = [](int peer, size_t i) { return 1.0F / static_cast<float>(i % 97 + peer + 1); };
    for (const int later : {0, 1}) {
      // An immediate scalar is read when the op is created, and a device scalar is read when each call runs.
      float own = scalar(rank.rank());
      yaliRedOp_t op = yaliSum;
      const void* where = later != 0 ? static_cast<void*>(on_device) : &own;
      ASSERT_TRUE(Gave(yaliRedOpCreatePreMulSum(&op, where, yaliFloat32, later, comm.get()), comm.get()));
      rank.Copy(on_device, &own, 4);
      own = 0;
      for (const size_t count : {size_t{37}, kMiB / 4}) {
        std::vector<float> values(count);
        for (size_t i = 0; i < count; ++i) values[i] = value(rank.rank(), i);
        rank.Copy(buffer, values.data(), count * 4);
        const yaliResult_t result = yaliAllReduce(buffer, buffer, count, yaliFloat32, op, comm.get(), rank.stream());
        ASSERT_TRUE(Gave(rank.Outcome(result, comm.get()), comm.get()));
        rank.Copy(values.data(), buffer, count * 4);
        for (size_t i = 0; i < count; ++i) {
          ASSERT_EQ(values[i], value(0, i) * scalar(0) + value(1, i) * scalar(1) + value(2, i) * scalar(2));
        }
      }
      rank.Meet();
      if (later != 0) {
        EXPECT_TRUE(Gave(yaliAllReduce(buffer, buffer, 1, yaliInt32, op, comm.get(), rank.stream()), comm.get(),
                         yaliInvalidArgument, {"made for float32"}));
        EXPECT_TRUE(Gave(yaliAllReduce(buffer, on_device, 1, yaliFloat32, op, comm.get(), rank.stream()), comm.get(),
                         yaliInvalidArgument, {"scalar lies in the receive buffer"}));
      }
      EXPECT_EQ(yaliRedOpDestroy(op, comm.get()), yaliSuccess);
      EXPECT_EQ(yaliRedOpDestroy(op, comm.get()), yaliInvalidArgument);
    }
  });
}

using BackToBackTest = RanksTest;
YALI_TEST_IN(BackToBackTest, Where::kHost, Where::kGpu, Where::kGpuThreads);

// On a GPU, successive calls of these sizes share the rest of one LL buffer. A broadcast's root can be a call ahead.
TEST_P(BackToBackTest, CallsOfTwoRanksDoNotOverwriteEachOthersData) {
  Run(2, [](Rank& rank) {
    constexpr size_t kCount = kMiB / sizeof(uint32_t);
    const Comm comm = rank.Init();
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, kMiB);
    std::array<std::vector<uint32_t>, 2> values{std::vector<uint32_t>(kCount), std::vector<uint32_t>(kCount)};
    for (uint32_t i = 0; i < kCount; ++i) {
      values[0][i] = 3 * i;
      values[1][i] = 7 * i + 1;
    }
    rank.Copy(buffer, values[rank.rank()].data(), kMiB);
    rank.Meet();
    std::vector<std::tuple<size_t, int, bool>> calls;
    // The counts grow, so that each call meets elements in which the ranks still differ.
    for (size_t call = 0, count = kCount - 24 * 5000; count <= kCount; ++call, count += 5000) {
      const int root = static_cast<int>(call / 3 % 2);
      const bool sums = call % 3 == 0;
      if (call % 5 == static_cast<size_t>(rank.rank())) Sleep(0.001);
      ASSERT_EQ(sums ? yaliAllReduce(buffer, buffer, count, yaliUint32, yaliSum, comm.get(), rank.stream())
                     : yaliBroadcast(buffer, buffer, count, yaliUint32, root, comm.get(), rank.stream()),
                yaliSuccess);
      calls.emplace_back(count, root, sums);
    }
    for (const auto& [count, root, sums] : calls) {
      for (size_t i = 0; i < count; ++i)
        values[0][i] = values[1][i] = sums ? values[0][i] + values[1][i] : values[root][i];
    }
    ASSERT_TRUE(Gave(rank.Outcome(yaliSuccess, comm.get()), comm.get()));
    std::vector<uint32_t> result(kCount);
    rank.Copy(result.data(), buffer, kMiB);
    EXPECT_TRUE(result == values[0]);
    rank.Meet();
  });
}

TEST_P(CollectivesTest, RanksThatDifferInTheRootOrTheCallAllFail) {
  Run(3, [](Rank& rank) {
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 4096);
    const auto outcome = [&](Collective collective, int root, yaliResult_t expected,
                             const std::vector<std::string>& words) {
      const Comm comm = rank.Init();
      const yaliResult_t result = Enqueue(collective, buffer, buffer, {8}, root, comm.get(), rank.stream());
      return Gave(rank.Outcome(result, comm.get()), comm.get(), expected, words);
    };
    const bool differs = rank.rank() == 1;
    EXPECT_TRUE(outcome(
        Collective::kBroadcast, differs ? 1 : 0, yaliMismatch,
        {"ranks 0, 2 called broadcast (8 x float32, root 0)", "rank 1 called broadcast (8 x float32, root 1)"}));
    EXPECT_TRUE(outcome(differs ? Collective::kBarrier : Collective::kReduce, 0, yaliMismatch,
                        {"called reduce (8 x float32, sum, root 0)", "rank 1 called barrier"}));
    EXPECT_TRUE(outcome(Collective::kReduce, differs ? 3 : 0, differs ? yaliInvalidArgument : yaliPeerFailed,
                        {"the root is 3"}));
  });
}

}  // namespace
}  // namespace yali
