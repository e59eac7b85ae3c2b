// Random programs of every collective against a reference that only cuts and joins strings.
#include <random>

#include "tests/support/workbench.h"

namespace yali {
namespace {

constexpr size_t kMiB = 1 << 20;

struct Buffers {
  std::string input;     // Empty where the rank sends nothing.
  std::string expected;  // Empty where it receives nothing.
};

Buffers Reference(Collective collective, const Values& values, size_t count, int root, int rank, int size) {
  const size_t block = count * values.element_bytes();
  const auto whole = [&](int peer) { return values.Input(peer, count * size); };
  const auto joined = [&](const auto& part) {
    std::string all;
    for (int peer = 0; peer < size; ++peer) all += part(peer);
    return all;
  };
  const auto single = [&](int peer) { return values.Input(peer, count); };
  switch (collective) {
    case Collective::kAllReduce:
      return {single(rank), values.Reduced(size, count)};
    case Collective::kReduce:
      return {single(rank), rank == root ? values.Reduced(size, count) : ""};
    case Collective::kReduceScatter:
      return {whole(rank), values.Reduced(size, count * size).substr(rank * block, block)};
    case Collective::kAllGather:
      return {single(rank), joined(single)};
    case Collective::kBroadcast:
      return {rank == root ? single(rank) : "", single(root)};
    case Collective::kAllToAll:
      return {whole(rank), joined([&](int peer) { return whole(peer).substr(rank * block, block); })};
    case Collective::kGather:
      return {single(rank), rank == root ? joined(single) : ""};
    case Collective::kScatter:
      return {rank == root ? whole(rank) : "", whole(root).substr(rank * block, block)};
    default:
      return {};
  }
}

yaliResult_t Enqueue(Collective collective, const void* send, void* recv, const Trial& t, int root, yaliComm_t comm,
                     yaliStream_t stream) {
  switch (collective) {
    case Collective::kAllReduce:
      return yaliAllReduce(send, recv, t.count, t.type, t.op, comm, stream);
    case Collective::kReduce:
      return yaliReduce(send, recv, t.count, t.type, t.op, root, comm, stream);
    case Collective::kReduceScatter:
      return yaliReduceScatter(send, recv, t.count, t.type, t.op, comm, stream);
    case Collective::kAllGather:
      return yaliAllGather(send, recv, t.count, t.type, comm, stream);
    case Collective::kBroadcast:
      return yaliBroadcast(send, recv, t.count, t.type, root, comm, stream);
    case Collective::kAllToAll:
      return yaliAllToAll(send, recv, t.count, t.type, comm, stream);
    case Collective::kGather:
      return yaliGather(send, recv, t.count, t.type, root, comm, stream);
    case Collective::kScatter:
      return yaliScatter(send, recv, t.count, t.type, root, comm, stream);
    default:
      return yaliBarrier(comm, stream);
  }
}

void RunRandomCall(Rank& rank, yaliComm_t comm, const Workbench& bench, uint64_t seed, size_t most_bytes) {
  std::mt19937_64 random(seed);
  const auto collective = static_cast<Collective>(random() % 9);
  const tools::ElementType& type = tools::kElementTypes[random() % kDataTypes];
  const size_t most = std::max<size_t>(most_bytes / rank.size() / type.bytes >> (random() % 18), 1);
  const size_t count = random() % most / (seed % 2 == 0 ? 16 : 1) * (seed % 2 == 0 ? 16 : 1);
  const Trial trial = Trial{count, type.id, tools::kOps[random() % kBuiltInOps].id, seed}.Shuffled(rank.rank());
  const int root = static_cast<int>(random() % rank.size());
  SCOPED_TRACE(fmt::format("rank {}, seed {}: {} of {} x {}", rank.rank(), seed, NameOf(collective), count, type.name));

  const Values values(trial.type, trial.op, seed);
  const auto [input, expected] = Reference(collective, values, count, root, rank.rank(), rank.size());
  const bool in_place = trial.in_place && !input.empty() && !expected.empty();
  char* send = bench.Buffer(trial.send_kind, false, trial.send_offset * type.bytes);
  char* recv = in_place ? send : bench.Buffer(trial.recv_kind, true, trial.recv_offset * type.bytes);
  // In place, the shorter buffer is this rank's block of the longer one.
  const size_t block = in_place && input.size() != expected.size() ? rank.rank() * count * type.bytes : 0;
  const size_t send_at = input.size() < expected.size() ? block : 0;
  const size_t recv_at = block - send_at;
  std::string before(std::max(expected.size(), in_place ? input.size() : 0), '\x5a');
  if (in_place) before.replace(send_at, input.size(), input);
  if (!in_place) bench.Put(send, input);
  bench.Put(recv, before);

  if (random() % 16 == static_cast<size_t>(rank.rank())) Sleep(0.002);
  const auto call = [&] {
    const char* from = input.empty() ? nullptr : send + send_at;
    char* to = expected.empty() ? nullptr : recv + recv_at;
    EXPECT_TRUE(Gave(Enqueue(collective, from, to, trial, root, comm, rank.stream()), comm));
  };
  rank.gpu() && (seed + rank.rank()) % 5 == 0 ? rank.Capture(call)(rank.stream()) : call();
  ASSERT_TRUE(Gave(rank.Outcome(yaliSuccess, comm), comm));

  std::string after = bench.Get(recv, before.size());
  EXPECT_TRUE(values.Same(after.substr(recv_at, expected.size()), expected));
  EXPECT_TRUE(after.replace(recv_at, expected.size(), before, recv_at, expected.size()) == before);
  EXPECT_TRUE(in_place || bench.Get(send, input.size()) == input);
}

using CollectivesTest = RanksTest;
YALI_TEST_IN(CollectivesTest, Where::kHost, Where::kGpu);

TEST_P(CollectivesTest, RandomProgramsMatchTheReference) {
  for (const int size : {1, 2, 5}) {
    Run(size, [](Rank& rank) {
      const size_t most_bytes = rank.gpu() ? 24 * kMiB : 2 * kMiB;
      uint64_t seed = rank.size() * 1000;
      // With little scratch, then with the usual; and last as if on two GPUs, which have a leader each if time-sliced.
      for (int way = 0; way < (rank.gpu() ? 3 : 2); ++way) {
        const Comm comm = rank.Init([&](Options& options) {
          if (way != 1) options.scratch_bytes = rank.gpu() ? 4 * kMiB : kMiB / 4;
          if (way != 2) return;
          options.hooks.edit_facts = [&](RankFacts& facts) {
            facts.gpu_uuid = fmt::format("GPU-{}", rank.rank() % 2);
            facts.multiprocessors /= 2;
          };
        });
        const Workbench bench(rank, comm.get(), most_bytes);
        for (int call = 0; call < 150 && !HasFailure(); ++call)
          RunRandomCall(rank, comm.get(), bench, ++seed, most_bytes);
      }
    });
  }
}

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
      // One kind is read when the op is made, and the other when a call runs.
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

TEST_P(CollectivesTest, RanksThatDifferInTheRootOrTheCallAllFail) {
  Run(3, [](Rank& rank) {
    char* buffer = rank.Allocate(MemoryKind::kOrdinary, 4096);
    const auto outcome = [&](Collective collective, int root, yaliResult_t expected,
                             const std::vector<std::string>& words) {
      const Comm comm = rank.Init();
      const yaliResult_t result = Enqueue(collective, buffer, buffer, {8}, root, comm.get(), rank.stream());
      return Gave(rank.Outcome(result, comm.get()), comm.get(), expected, words);
    };
    const bool odd = rank.rank() == 1;
    EXPECT_TRUE(outcome(
        Collective::kBroadcast, odd ? 1 : 0, yaliMismatch,
        {"ranks 0, 2 called broadcast (8 x float32, root 0)", "rank 1 called broadcast (8 x float32, root 1)"}));
    EXPECT_TRUE(outcome(odd ? Collective::kBarrier : Collective::kReduce, 0, yaliMismatch,
                        {"called reduce (8 x float32, sum, root 0)", "rank 1 called barrier"}));
    EXPECT_TRUE(
        outcome(Collective::kReduce, odd ? 3 : 0, odd ? yaliInvalidArgument : yaliPeerFailed, {"the root is 3"}));
  });
}

}  // namespace
}  // namespace yali
