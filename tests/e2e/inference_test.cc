// Tests the fused all-reduce and norm, the tree sum, and the all-to-all with device counts.
#include <cmath>

#include "tests/e2e/operations.h"
#include "tests/support/child_comms.h"
#include "tests/support/multinode.h"

namespace yali {
namespace {

void RunAndCheck(const OperationContext& context, const Operation& operation) {
  operation.call();
  ASSERT_TRUE(Gave(context.rank.Outcome(yaliSuccess, context.comm), context.comm));
  operation.check();
}

// The reference gives a row the same bits whatever the number of rows, so every algorithm must too.
void TryEveryNormShape(Rank& rank) {
  const size_t most_bytes = rank.gpu() ? 72 * kMiB : 2 * kMiB;
  const Comm comm = rank.Init();
  const Workbench bench(rank, comm.get(), most_bytes);
  const OperationContext context{rank, comm.get(), bench, 0, most_bytes};
  uint64_t seed = 0;
  for (const auto& [type, width] : {std::pair<yaliDataType_t, size_t>{yaliBfloat16, 4096},
                                    {yaliFloat16, 2880},
                                    {yaliFloat32, 1001},
                                    {yaliBfloat16, 16384},
                                    {yaliFloat32, 16384},
                                    {yaliFloat16, 8192},
                                    {yaliFloat32, 5124}}) {
    for (const size_t rows : {0, 1, 4, 29, 60, 130, 1500}) {
      if (3 * rows * width * tools::kElementTypes[type].bytes > most_bytes || (kSanitized && width > 4096)) continue;
      const yaliRedOp_t op = ++seed % 2 == 0 ? yaliSum : yaliTreeSum;
      RunAndCheck(context,
                  NormOperation(context, Trial{rows, type, op, seed}.Shuffled(rank.rank()), width, seed % 5 < 2));
      ASSERT_FALSE(testing::Test::HasFailure());
    }
    ++seed;
  }
  rank.Meet();
}

// On a GPU each capacity is captured once, and replayed with other counts.
void TryEveryCapacity(Rank& rank) {
  const size_t most_bytes = rank.gpu() ? 24 * kMiB : 2 * kMiB;
  const Comm comm = rank.Init();
  const Workbench bench(rank, comm.get(), most_bytes + 4096);
  const OperationContext context{rank, comm.get(), bench, 0, most_bytes};
  uint64_t seed = 0;
  for (const size_t width : {3, 256}) {
    for (const size_t bytes : {size_t{0}, size_t{5000}, size_t{300'000}, kMiB, most_bytes}) {
      const Trial trial = Trial{bytes / 2 / width, yaliBfloat16, yaliSum, ++seed}.Shuffled(rank.rank());
      std::function<void(yaliStream_t)> graph;
      for (uint64_t replay = 0; replay < 3; ++replay) {
        const Operation operation =
            CountsOperation(context, trial, width, RandomCounts(rank.size(), trial.count, 3 * seed + replay));
        if (rank.gpu() && !graph) graph = rank.Capture(operation.call);
        RunAndCheck(context, rank.gpu() ? Operation{[&] { graph(rank.stream()); }, operation.check} : operation);
        ASSERT_FALSE(testing::Test::HasFailure());
      }
    }
  }
  rank.Meet();
}

// Rank 1 would receive one row too many, would send one too many, or gives a negative count.
void TryCountsThatDoNotFit(Rank& rank) {
  for (const int64_t capacity : {16, 100'000}) {
    for (const int fault : {0, 1, 2}) {
      const Comm comm = rank.Init();
      const Workbench bench(rank, comm.get(), kMiB, {MemoryKind::kOrdinary});
      std::vector counts(rank.size(), std::vector<int64_t>(rank.size()));
      counts[1][1] = fault == 2 ? -1 : capacity;
      if (fault != 2) (fault == 0 ? counts[0][1] : counts[1][0]) = 1;
      const Operation operation =
          CountsOperation({rank, comm.get(), bench, 0, kMiB}, {static_cast<size_t>(capacity)}, 2, counts);
      operation.call();
      EXPECT_TRUE(Gave(rank.Outcome(yaliCommGetAsyncError(comm.get()), comm.get()), comm.get(), yaliInvalidArgument,
                       {"all_to_all_device_counts #1 (at most", "rank 1 (pid", "than the capacity"}));
      operation.check();
      rank.Meet();
    }
  }
}

// Each rank sums its share of the terms as a tree. The sum of all is then that of the reference on one rank for each
// term.
void ExpectTheSameTreeSum(Rank& rank, yaliComm_t comm) {
  constexpr int kTerms = 16;
  const tools::ElementType& type = tools::kElementTypes[yaliFloat32];
  const size_t share = kTerms / yaliCommSize(comm);
  for (const size_t count : {100, 100'000}) {
    std::vector<uint32_t> own(count);
    std::vector<uint32_t> expected(count);
    size_t order_matters = 0;
    for (size_t index = 0; index < std::min<size_t>(count, 1009); ++index) {
      std::array<uint64_t, kTerms> terms{};
      for (int term = 0; term < kTerms; ++term) terms[term] = tools::RandomElement(type, yaliSum, term, index);
      own[index] =
          tools::ReduceInRankOrder(type, yaliTreeSum, std::span(terms).subspan(yaliCommRank(comm) * share, share));
      expected[index] = tools::ReduceInRankOrder(type, yaliTreeSum, terms);
      order_matters += expected[index] != tools::ReduceInRankOrder(type, yaliSum, terms) ? 1 : 0;
    }
    EXPECT_GT(order_matters, 20);
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 4 * count);
    rank.Copy(buffer, own.data(), 4 * count);
    ASSERT_TRUE(Gave(
        rank.Outcome(yaliAllReduce(buffer, buffer, count, yaliFloat32, yaliTreeSum, comm, rank.stream()), comm), comm));
    rank.Copy(own.data(), buffer, 4 * count);
    EXPECT_TRUE(own == expected) << "on " << yaliCommSize(comm) << " ranks";
  }
}

using InferenceTest = RanksTest;
YALI_TEST_IN(InferenceTest, Where::kHost, Where::kGpu, Where::kGpuThreads);

TEST_P(InferenceTest, ANormOfAnyShapeMatchesTheReference) {
  for (const int size : {2, AsThreads() ? 4 : 5}) Run(size, TryEveryNormShape);
  if (AsThreads()) Run(1, TryEveryNormShape);
}

TEST_P(InferenceTest, DeviceCountsAreReadEachTimeTheCallRuns) {
  for (const int size : {2, 3}) Run(size, TryEveryCapacity);
}
TEST_P(InferenceTest, CountsThatDoNotFitFailAllRanksAndWriteNothingOutOfBounds) { Run(3, TryCountsThatDoNotFit); }

TEST_P(InferenceTest, ATreeSumHasTheSameBitsOnAnyPowerOfTwoOfRanks) {
  Run(AsThreads() ? 4 : 8, [](Rank& rank) {
    const Comm world = rank.Init();
    for (int size = 1; size <= rank.size(); size *= 2) {
      yaliComm_t made = nullptr;
      ASSERT_TRUE(Gave(yaliCommSplit(world.get(), rank.rank() / size, 0, &made, nullptr), world.get()));
      const Comm child = Own(made);
      ExpectTheSameTreeSum(rank, child.get());
      rank.Meet();
    }
  });
}

using InferenceArgumentsTest = RanksTest;
YALI_TEST_IN(InferenceArgumentsTest, Where::kHost, Where::kGpu);

struct NormArguments {
  size_t rows = 2;
  size_t width = 128;
  yaliDataType_t type = yaliBfloat16;
  yaliRedOp_t op = yaliSum;
  float epsilon = 0.25F;
  size_t residual_at = 4096;
  bool quantizes = false;
  bool has_scale = quantizes;
};

yaliResult_t CallNorm(Rank& rank, const Comm& comm, char* buffer, const NormArguments& a) {
  return yaliAllReduceRmsNorm(buffer, buffer + a.residual_at, buffer + 8192, a.rows, a.width, a.type, a.op, a.epsilon,
                              a.quantizes ? buffer + 12288 : nullptr,
                              a.has_scale ? reinterpret_cast<float*>(buffer + 8192) : nullptr, comm.get(),
                              rank.stream());
}

TEST_P(InferenceArgumentsTest, RanksThatDifferInAnyParameterAllFail) {
  Run(2, [](Rank& rank) {
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 16384);
    const std::pair<NormArguments, std::string> cases[] = {{{.rows = 1, .width = 256}, "1 rows of 256 x bfloat16"},
                                                           {{.op = yaliTreeSum}, "tree sum"},
                                                           {{.epsilon = 0.5F}, "epsilon 0.5"},
                                                           {{.quantizes = true}, "with FP8 output"}};
    for (const auto& [other, words] : cases) {
      const Comm comm = rank.Init();
      EXPECT_TRUE(
          Gave(rank.Outcome(CallNorm(rank, comm, buffer, rank.rank() == 0 ? NormArguments{} : other), comm.get()),
               comm.get(), yaliMismatch, {"all_reduce_rms_norm (2 rows of 128 x bfloat16, sum, epsilon 0.25)", words}));
    }
    const Comm comm = rank.Init();
    const Workbench bench(rank, comm.get(), kMiB);
    CountsOperation({rank, comm.get(), bench, 0, kMiB}, {8U + rank.rank()}, 2, {{0, 0}, {0, 0}}).call();
    EXPECT_TRUE(Gave(rank.Outcome(yaliCommGetAsyncError(comm.get()), comm.get()), comm.get(), yaliMismatch,
                     {"at most 8 rows of 2", "at most 9 rows of 2"}));
  });
}

TEST_P(InferenceArgumentsTest, BadOnesAreRefusedWithTheReason) {
  Run(1, [](Rank& rank) {
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 16384);
    const Comm comm = rank.Init(WithFlags(kSurviveRefusals));
    const std::pair<NormArguments, std::string> cases[] = {
        {{.width = 0}, "from 1 to 8388607"},
        {{.rows = size_t{1} << 38U}, "more than the limit"},
        {{.type = yaliFloat64}, "must be bfloat16"},
        {{.op = yaliMax}, "the sum or the tree sum"},
        {{.epsilon = NAN}, "epsilon is nan"},
        {{.residual_at = 256}, "overlap"},
        {{.quantizes = true, .has_scale = false}, "the scale buffer is NULL"}};
    for (const auto& [arguments, words] : cases) {
      EXPECT_TRUE(Gave(CallNorm(rank, comm, buffer, arguments), comm.get(), yaliInvalidArgument, {words}));
    }
    auto* counts = reinterpret_cast<int64_t*>(buffer + 8192);
    const auto exchange = [&](char* recv, int64_t* recv_counts) {
      return yaliAllToAllDeviceCounts(buffer, counts, recv, recv_counts, 4, 4, yaliInt8, comm.get(), rank.stream());
    };
    EXPECT_TRUE(Gave(exchange(buffer, counts + 1), comm.get(), yaliInvalidArgument, {"overlap"}));
    EXPECT_TRUE(Gave(exchange(buffer + 16, counts), comm.get(), yaliInvalidArgument, {"overlap"}));
    EXPECT_TRUE(
        Gave(exchange(buffer + 16, nullptr), comm.get(), yaliInvalidArgument, {"receive count buffer is NULL"}));
  });
}

using InferenceAcrossHostsTest = HostsTest;
YALI_TEST_IN(InferenceAcrossHostsTest, Where::kHost, Where::kGpu);

TEST_P(InferenceAcrossHostsTest, ATreeSumHasTheBitsOfOneHost) {
  Start(OnGpu() ? Over({0, 0, 1, 1}) : Over({0, 0, 1, 1, 2, 2, 3, 3}),
        [](Rank& rank) { ExpectTheSameTreeSum(rank, rank.Init().get()); });
}

TEST_P(InferenceAcrossHostsTest, CountsThatDoNotFitFailAllRanks) { Start(Over({0, 1, 0}), TryCountsThatDoNotFit); }

}  // namespace
}  // namespace yali
