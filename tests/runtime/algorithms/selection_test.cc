// Tests the tuning and the choice of algorithm, on descriptions of machines that the tests do not have.
#include <gtest/gtest.h>

#include <random>

#include "kernels/sync/abort_flags.h"
#include "runtime/algorithms/algorithm.h"
#include "tests/support/machines.h"
#include "tests/support/random_tables.h"

namespace yali {
namespace {

TEST(TuningTest, EveryScheduleCoversItsCallAndFitsItsScratch) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 20'000; ++round) {
    // The kinds are 0 for the host, 1 for a GPU each, 2 for MPS and 3 for a time-sliced GPU.
    const int kind = round % 4;
    const int ranks = 1 + static_cast<int>(random() % (kind == 0 && round % 64 == 0 ? kMaxRanks : 32));
    std::string gpus(ranks, kind == 0 ? '-' : 'a');
    for (int rank = 0; rank < ranks && kind == 1; ++rank) gpus[rank] = static_cast<char>('A' + rank);
    const uint64_t scratch = random() % 2 == 0 ? 58 << 20 : 2 << 20;
    Placement placement = *ChoosePlacement(Machine(gpus, kind == 2));
    placement.slowest_link = static_cast<GpuLink>(kind == 0 ? 0 : random() % 4);
    placement.through_host = kind != 0 && random() % 4 == 0;
    const TuningTable table = RandomTable(round);
    const bool tuned = random() % 2 == 0;
    const Tuning tuning = ChooseTuning(placement, ranks, static_cast<ForcedAlgorithm>(tuned ? 0 : random() % 4),
                                       scratch, tuned ? &table : nullptr);
    const auto collective = static_cast<Collective>(random() % 8);
    const uint64_t count = random() % (uint64_t{1} << (random() % 27));
    const auto [plan, schedule, kernel] = SelectAlgorithm(
        tuning, Signature::Of(collective, count, static_cast<DataType>(random() % kDataTypes), RedOp::kSum), ranks);
    SCOPED_TRACE(round);
    ASSERT_GE(plan.rows * plan.block_bytes, plan.total_bytes);
    ASSERT_TRUE(schedule.lanes >= 1 && schedule.lanes <= schedule.chunks && schedule.lanes <= 256);
    ASSERT_LE(schedule.lanes, std::max(tuning.dynamic_grid_lanes, 1U));
    if (schedule.protocol == Protocol::kOneShot) {
      ASSERT_LE(kind == 0 ? plan.total_bytes : 2 * RoundUp(plan.block_bytes, 8), tuning.one_shot_buffer_bytes);
      ASSERT_TRUE(kind == 0 || count == 0 || ranks <= kMaxOneShotGpuRanks);
      ASSERT_LE(schedule.lanes, tuning.co_resident_lanes);
    } else {
      ASSERT_GE(schedule.chunks * schedule.chunk_bytes, plan.block_bytes);
      ASSERT_EQ(schedule.chunk_bytes % 16, 0);
      ASSERT_LE(schedule.StagingBytes(plan), schedule.one_shot_pull ? tuning.pull_buffer_bytes : tuning.staging_bytes);
      ASSERT_TRUE(!schedule.one_shot_pull || (schedule.chunks == schedule.lanes && kernel != Kernel::kDynamicGrid));
      ASSERT_TRUE(kernel == Kernel::kDynamicGrid ||
                  schedule.lanes <= (kernel == Kernel::kWide ? tuning.wide_lanes : tuning.co_resident_lanes));
      ASSERT_LE(plan.push + schedule.pull_results + (schedule.pull || schedule.one_shot_pull), 1);
    }
    ASSERT_LE(tuning.staging_bytes + tuning.p2p.own_staging_bytes + 2 * tuning.pull_buffer_bytes +
                  2 * tuning.one_shot_buffer_bytes * (kind == 0 ? 1 : ranks),
              scratch);
    const P2pConfig& p2p = tuning.p2p.config;
    ASSERT_TRUE(p2p.chunk_bytes >= 128 && p2p.chunk_bytes % 128 == 0 && p2p.lanes >= 1);
    ASSERT_LE((ranks - 1) * p2p.lanes * p2p.StagingBytes(), kind == 0 ? scratch / 4 : tuning.staging_bytes);
    ASSERT_TRUE(kind == 0 || 2 * ranks * p2p.lanes <= kMaxGpuP2pLanes);
  }
}

TEST(TuningTest, EveryFusedNormTakesWholeRowsAndFitsItsScratch) {
  std::mt19937_64 random(2);
  int fused = 0;
  for (int round = 0; round < 10000; ++round) {
    const int ranks = 1 + static_cast<int>(random() % (round % 2 == 0 ? 32 : kMaxOneShotGpuRanks));
    const Tuning tuning =
        ChooseTuning(*ChoosePlacement(Machine(std::string(ranks, 'a'), true)), ranks,
                     static_cast<ForcedAlgorithm>(random() % 4), random() % 2 == 0 ? 58 << 20 : 2 << 20);
    const Signature signature =
        Signature::OfRows(Collective::kAllReduceRmsNorm, 1 + random() % (1U << random() % 13),
                          (1 + random() % 160) << random() % 8, DataType::kBfloat16, RedOp::kSum);
    const auto [plan, schedule, kernel] = SelectAlgorithm(tuning, signature, ranks);
    SCOPED_TRACE(round);
    if (!FusesRmsNorm(kernel)) continue;
    ++fused;
    ASSERT_TRUE(schedule.lanes >= 1 && schedule.lanes <= tuning.dynamic_grid_lanes);
    if (kernel == Kernel::kRmsNormOneShot) {
      ASSERT_LE(2 * signature.bytes(), tuning.one_shot_buffer_bytes);
      continue;
    }
    // The ranks' slices cover a lane's rows, and the last lane has at least one row.
    const uint64_t lane_rows = DivideUp(signature.rows(), schedule.lanes);
    ASSERT_GE(ranks * schedule.chunk_bytes, lane_rows * signature.row_bytes());
    ASSERT_LT((schedule.lanes - 1) * lane_rows, signature.rows());
    ASSERT_TRUE(schedule.HasOneStep() && IsFloatSum(signature, ranks));
    ASSERT_LE(schedule.StagingBytes(plan), schedule.one_shot_pull ? tuning.pull_buffer_bytes : tuning.staging_bytes);
  }
  EXPECT_GT(fused, 2000);
}

// The first 4 MiB of the scratch also hold the sync slots, and half a MiB of small pull buffers or of the staging
// buffer.
TEST(TuningTest, TheLLMemoryOfASharedGpuFitsInAnIdleCommunicator) {
  for (int ranks = 1; ranks <= kMaxGpuRanks; ++ranks) {
    const Tuning tuning =
        ChooseTuning(*ChoosePlacement(Machine(std::string(ranks, 'a'), true)), ranks, {}, kDefaultScratchBytes);
    EXPECT_LE((tuning.one_shot_buffer_bytes + tuning.AlternatingBytes(ranks)) * (ranks - 1), 3 << 20)
        << ranks << " ranks";
    EXPECT_LE(2 * tuning.small_pull_buffer_bytes, 512 << 10);
  }
}

TEST(TuningTest, BufferedSendsFitTheirFifosAndTheMemoryLimit) {
  for (const int ranks : {1, 2, 3, 8, 9, 17, 32, 33, 100, 1024}) {
    for (const int kind : {0, 1, 2}) {
      if (kind != 0 && ranks > kMaxGpuRanks) continue;
      PeerInfos peers = Machine(std::string(ranks, kind == 0 ? '-' : 'a'), kind == 2);
      for (PeerInfo& peer : peers) peer.config_flags = kBufferSends;
      const Tuning tuning = ChooseTuning(*ChoosePlacement(peers), ranks, {}, kDefaultScratchBytes);
      const P2pConfig& config = tuning.p2p.config;
      SCOPED_TRACE(testing::Message() << ranks << " ranks of kind " << kind);
      EXPECT_EQ(config.max_buffered_bytes == kMaxBufferedSendBytes, ranks <= 33);
      const uint64_t stripe = DivideUp(config.max_buffered_bytes, config.fifo_lanes);
      EXPECT_GE(config.fifo_bytes, FifoRecordBytes(stripe) + FifoRecordBytes(1024));
      EXPECT_LE(config.FifoMemoryBytes(ranks) + tuning.staging_bytes + 2 * tuning.pull_buffer_bytes,
                kDefaultScratchBytes);
    }
  }
}

TEST(TuningTest, TheAlgorithmFollowsTheSizeUnlessItIsForced) {
  const Placement placement = *ChoosePlacement(Machine("aaaa", true));
  const auto algorithm = [&](ForcedAlgorithm forced, uint64_t bytes) {
    const Signature signature = Signature::Of(Collective::kAllReduce, bytes, DataType::kUint8, RedOp::kSum);
    return SelectAlgorithm(ChooseTuning(placement, 4, forced, 58 << 20), signature, 4).schedule.protocol;
  };
  EXPECT_EQ(algorithm(ForcedAlgorithm::kNone, 1024), Protocol::kOneShot);
  EXPECT_EQ(algorithm(ForcedAlgorithm::kNone, 1 << 20), Protocol::kTwoShot);
  EXPECT_EQ(algorithm(ForcedAlgorithm::kNone, 256 << 20), Protocol::kRing);
  EXPECT_EQ(algorithm(ForcedAlgorithm::kRing, 1024), Protocol::kRing);
  EXPECT_EQ(algorithm(ForcedAlgorithm::kTwoShot, 256 << 20), Protocol::kTwoShot);
  EXPECT_EQ(algorithm(ForcedAlgorithm::kOneShot, 200 << 10), Protocol::kOneShot);
  EXPECT_EQ(algorithm(ForcedAlgorithm::kOneShot, 256 << 20), Protocol::kRing);
}

}  // namespace
}  // namespace yali
