// Tests the sums that have kernels of their own on a GPU (IsFloatSum), at sizes on both sides of every threshold.
#include <random>

#include "tests/e2e/operations.h"

namespace yali {
namespace {

// The sizes grow by half at a time, and each gets a random type, op, alignment and kind of buffer.
void TryEverySizeOfFloatSum(Rank& rank) {
  constexpr yaliDataType_t kTypes[] = {yaliFloat32, yaliFloat16, yaliBfloat16};
  constexpr yaliRedOp_t kOps[] = {yaliSum, yaliAvg, yaliTreeSum};
  const size_t most_bytes = (rank.size() == 2 ? 28 : 13) * kMiB;
  const Comm comm = rank.Init();
  const Workbench bench(rank, comm.get(), most_bytes);
  const OperationContext context{rank, comm.get(), bench, 0, most_bytes};
  std::mt19937_64 random(rank.size());
  for (size_t bytes = most_bytes; bytes > 10'000; bytes = bytes * 2 / 3) {
    for (const Collective collective : {Collective::kAllReduce, Collective::kReduceScatter}) {
      const yaliDataType_t type = kTypes[random() % 3];
      const size_t blocks = collective == Collective::kAllReduce ? 1 : rank.size();
      const size_t unit = random() % 2 == 0 ? 8 : 1;
      const size_t count = bytes / blocks / tools::kElementTypes[type].bytes / unit * unit;
      const Trial trial{count, type, kOps[random() % 3], random() % 1000};
      const Operation operation = CollectiveOperation(context, collective, trial.Shuffled(rank.rank()), 0);
      operation.call();
      ASSERT_TRUE(Gave(rank.Outcome(yaliSuccess, comm.get()), comm.get()));
      operation.check();
      ASSERT_FALSE(testing::Test::HasFailure()) << "with seed " << trial.seed;
    }
  }
  rank.Meet();
}

using FloatSumTest = RanksTest;
YALI_TEST_IN(FloatSumTest, Where::kGpu, Where::kGpuThreads);

TEST_P(FloatSumTest, EverySizeMatchesTheReference) {
  if (!AsThreads() && !UnderMps()) GTEST_SKIP() << "time-sliced ranks do not use these kernels";
  for (const int size : {2, 3, 4, 5, 8}) {
    if (!AsThreads() || size <= 4) Run(size, TryEverySizeOfFloatSum);
  }
}

}  // namespace
}  // namespace yali
