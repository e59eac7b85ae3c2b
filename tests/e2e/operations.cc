#include "tests/e2e/operations.h"

#include <random>

namespace yali {
namespace {

using Random = std::mt19937_64;

// The room that is left for a buffer's guard bytes, and for its offset from an aligned address.
constexpr size_t kSlack = 1024;
constexpr char kUnwritten = '\x5a';

struct ReferenceBuffers {
  std::string input;     // Empty if the rank sends nothing.
  std::string expected;  // Empty if the rank receives nothing.
};

ReferenceBuffers Reference(Collective collective, const Values& values, size_t count, int root, int rank, int size) {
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

// Sizes are spread over many powers of two. Even seeds give a multiple of 16 elements, which suits 16-byte accesses.
size_t RandomCount(Random& random, size_t most_bytes, yaliDataType_t type, uint64_t seed) {
  const size_t most =
      std::max<size_t>(most_bytes / tools::kElementTypes[type].bytes >> (random() % 3 == 0 ? 0 : random() % 18), 1);
  const size_t unit = seed % 2 == 0 ? 16 : 1;
  return random() % most / unit * unit;
}

Trial RandomTrial(Random& random, const OperationContext& context, size_t most_bytes, uint64_t seed) {
  const yaliDataType_t type = tools::kElementTypes[random() % kDataTypes].id;
  const size_t count = RandomCount(random, most_bytes, type, seed);
  return Trial{count, type, tools::kOps[random() % tools::kOps.size()].id, seed}.Shuffled(yaliCommRank(context.comm));
}

char* SendBuffer(const OperationContext& context, const Trial& trial) {
  return context.bench.Buffer(trial.send_kind, false,
                              context.offset + trial.send_offset * tools::kElementTypes[trial.type].bytes);
}

char* RecvBuffer(const OperationContext& context, const Trial& trial) {
  return context.bench.Buffer(trial.recv_kind, true,
                              context.offset + trial.recv_offset * tools::kElementTypes[trial.type].bytes);
}

// Fills the buffers, and returns a check that `recv` holds `after`, and that a separate `send` is unchanged.
std::function<void()> Expect(const OperationContext& context, char* send, const std::string& input, char* recv,
                             const std::string& after) {
  context.bench.Put(send, input);
  if (recv != send) context.bench.Put(recv, std::string(after.size(), kUnwritten));
  return [=] {
    EXPECT_TRUE(context.bench.Get(recv, after.size()) == after) << "of " << after.size() << " bytes";
    EXPECT_TRUE(recv == send || context.bench.Get(send, input.size()) == input);
  };
}

Operation RandomCollective(const OperationContext& context, Random& random, uint64_t seed) {
  const int size = yaliCommSize(context.comm);
  const auto collective = static_cast<Collective>(random() % 9);
  const Trial trial = RandomTrial(random, context, (context.bytes - kSlack) / size, seed);
  return CollectiveOperation(context, collective, trial, static_cast<int>(random() % size));
}

// Makes a send and a receive in a group of their own. A peer of -1 omits that call, and the group with it.
Operation SendAndReceive(const OperationContext& context, const Trial& trial, int to, int from) {
  const Values values(trial.type, yaliSum, trial.seed);
  char* send = SendBuffer(context, trial);
  char* recv = trial.in_place && to >= 0 && from >= 0 ? send : RecvBuffer(context, trial);
  const auto call = [=] {
    const bool both = to >= 0 && from >= 0;
    EXPECT_TRUE(!both || yaliGroupStart() == yaliSuccess);
    EXPECT_TRUE(from < 0 ||
                Gave(yaliRecv(recv, trial.count, trial.type, from, context.comm, context.rank.stream()), context.comm));
    EXPECT_TRUE(to < 0 ||
                Gave(yaliSend(send, trial.count, trial.type, to, context.comm, context.rank.stream()), context.comm));
    EXPECT_TRUE(!both || Gave(yaliGroupEnd(), context.comm));
  };
  return {call, Expect(context, send, values.Input(yaliCommRank(context.comm), to >= 0 ? trial.count : 0), recv,
                       values.Input(std::max(from, 0), from >= 0 ? trial.count : 0))};
}

Operation RandomShift(const OperationContext& context, Random& random, uint64_t seed) {
  const int rank = yaliCommRank(context.comm);
  const int size = yaliCommSize(context.comm);
  const int distance = static_cast<int>(random() % size);
  return SendAndReceive(context, RandomTrial(random, context, context.bytes - kSlack, seed), (rank + distance) % size,
                        (rank + size - distance) % size);
}

// All ranks draw the same list of transfers, and each makes its own in that order. So no group is needed.
Operation RandomTransfers(const OperationContext& context, Random& random, uint64_t seed) {
  const int rank = yaliCommRank(context.comm);
  const size_t transfers = 1 + random() % (random() % 4 == 0 ? 40 : 4);
  const size_t share = context.bytes / transfers / 256 * 256;
  std::vector<Operation> parts;
  for (size_t index = 0; index < transfers; ++index) {
    const int sender = static_cast<int>(random() % yaliCommSize(context.comm));
    const int receiver = static_cast<int>(random() % yaliCommSize(context.comm));
    const OperationContext part{context.rank, context.comm, context.bench, context.offset + index * share, share};
    const Trial trial = RandomTrial(random, part, share - kSlack, seed * 64 + index);
    if (rank != sender && rank != receiver) continue;
    parts.push_back(SendAndReceive(part, trial, rank == sender ? receiver : -1, rank == receiver ? sender : -1));
  }
  return {[parts] { std::ranges::for_each(parts, [](const Operation& part) { part.call(); }); },
          [parts] { std::ranges::for_each(parts, [](const Operation& part) { part.check(); }); }};
}

// A rank that gives offsets has its blocks in reverse order. One element lies between them, and must not change.
Operation RandomAllToAllV(const OperationContext& context, Random& random, uint64_t seed) {
  const int rank = yaliCommRank(context.comm);
  const int size = yaliCommSize(context.comm);
  const Trial trial = RandomTrial(random, context, 1, seed);
  const size_t element = tools::kElementTypes[trial.type].bytes;
  const bool symmetric = random() % 2 == 0;
  std::vector<std::vector<size_t>> counts(size, std::vector<size_t>(size));
  for (int from = 0; from < size; ++from) {
    for (int to = 0; to < size; ++to) {
      const size_t count = RandomCount(random, (context.bytes - kSlack) / size - element, trial.type, seed);
      counts[from][to] = symmetric && to < from ? counts[to][from] : count;
    }
  }
  const bool packed = (seed + rank) % 2 == 0;
  std::array<std::vector<size_t>, 2> own_counts{counts[rank], counts[rank]};
  std::array<std::vector<size_t>, 2> offsets = own_counts;
  std::array<std::string, 2> images;
  for (const int side : {0, 1}) {
    for (int index = 0; index < size; ++index) {
      const int peer = packed ? index : size - 1 - index;
      const int from = side == 0 ? rank : peer;
      const int to = side == 0 ? peer : rank;
      own_counts[side][peer] = counts[from][to];
      offsets[side][peer] = images[side].size() / element;
      images[side] += Values(trial.type, yaliSum, seed + to).Input(from, counts[from][to]);
      if (!packed) images[side].append(element, kUnwritten);
    }
  }
  char* send = SendBuffer(context, trial);
  char* recv = trial.in_place && symmetric ? send : RecvBuffer(context, trial);
  const auto call = [=] {
    EXPECT_TRUE(
        Gave(yaliAllToAllV(send, own_counts[0].data(), packed ? nullptr : offsets[0].data(), recv, own_counts[1].data(),
                           packed ? nullptr : offsets[1].data(), trial.type, context.comm, context.rank.stream()),
             context.comm));
  };
  return {call, Expect(context, send, images[0], recv, images[1])};
}

Operation RandomNorm(const OperationContext& context, Random& random, uint64_t seed) {
  const yaliDataType_t type = std::array{yaliBfloat16, yaliFloat16, yaliFloat32}[random() % 3];
  const size_t width = std::array<size_t, 4>{1 + random() % 300, 8 * (1 + random() % 100), 128, 1024}[random() % 4];
  const size_t rows = RandomCount(random, (context.bytes - 8 * kSlack) / 3, type, 1) / width;
  const Trial trial =
      Trial{rows, type, random() % 2 == 0 ? yaliSum : yaliTreeSum, seed}.Shuffled(yaliCommRank(context.comm));
  return NormOperation(context, trial, width, random() % 3 == 0);
}

Operation RandomDeviceCounts(const OperationContext& context, Random& random, uint64_t seed) {
  Trial trial = RandomTrial(random, context, context.bytes - 2 * kSlack, seed);
  const size_t width = random() % 2 == 0 ? 1 + random() % 5 : 64;
  trial.count /= width;
  return CountsOperation(context, trial, width, RandomCounts(yaliCommSize(context.comm), trial.count, seed));
}

}  // namespace

Operation CollectiveOperation(const OperationContext& context, Collective collective, const Trial& trial, int root) {
  const int rank = yaliCommRank(context.comm);
  const int size = yaliCommSize(context.comm);
  const Values values(trial.type, trial.op, trial.seed, HostsOf(context.comm));
  const ReferenceBuffers buffers = Reference(collective, values, trial.count, root, rank, size);
  const size_t sent = buffers.input.size();
  const size_t received = buffers.expected.size();
  const bool in_place = trial.in_place && sent != 0 && received != 0;
  char* send = SendBuffer(context, trial);
  char* recv = in_place ? send : RecvBuffer(context, trial);
  // In place, the shorter buffer is this rank's block of the longer one.
  const size_t block = in_place && sent != received ? rank * trial.count * values.element_bytes() : 0;
  const size_t send_at = sent < received ? block : 0;
  const size_t recv_at = block - send_at;
  std::string before(std::max(received, in_place ? sent : 0), kUnwritten);
  if (in_place) before.replace(send_at, sent, buffers.input);
  if (!in_place) context.bench.Put(send, buffers.input);
  context.bench.Put(recv, before);

  const auto call = [=] {
    const char* from = sent == 0 ? nullptr : send + send_at;
    char* to = received == 0 ? nullptr : recv + recv_at;
    EXPECT_TRUE(Gave(Enqueue(collective, from, to, trial, root, context.comm, context.rank.stream()), context.comm));
  };
  return {call, [=] {
            SCOPED_TRACE(
                fmt::format("{} of {} x {}", NameOf(collective), trial.count, tools::kElementTypes[trial.type].name));
            std::string after = context.bench.Get(recv, before.size());
            EXPECT_TRUE(values.Same(after.substr(recv_at, received), buffers.expected));
            EXPECT_TRUE(after.replace(recv_at, received, before, recv_at, received) == before);
            EXPECT_TRUE(in_place || context.bench.Get(send, sent) == buffers.input);
          }};
}

Operation RandomOperation(const OperationContext& context, uint64_t seed) {
  constexpr std::array kKinds = {RandomShift, RandomTransfers, RandomAllToAllV, RandomNorm, RandomDeviceCounts};
  Random random(seed);
  const size_t kind = random() % (2 * kKinds.size());
  const Operation operation = (kind < kKinds.size() ? kKinds[kind] : RandomCollective)(context, random, seed);
  return {operation.call, [=] {
            SCOPED_TRACE(fmt::format("rank {} of {}, seed {}, kind {}", yaliCommRank(context.comm),
                                     yaliCommSize(context.comm), seed, kind));
            operation.check();
          }};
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

}  // namespace yali
