// All that the tools know of each collective. Measuring and checking another takes one more of these.
#ifndef YALI_TOOLS_COMMON_COLLECTIVES_H_
#define YALI_TOOLS_COMMON_COLLECTIVES_H_

#include <yali/yali.h>

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

namespace yali::tools {

// A stretch of a result, and where its elements come from.
struct Piece {
  std::optional<int> source;  // A rank's input. Empty: the reduction of all inputs.
  size_t first = 0;           // In the source.
  size_t count = 0;
};

// What one rank's buffers hold, in elements.
struct Shape {
  size_t send_count = 0;
  // Where the two buffers start within one, when the call is in place.
  size_t send_offset = 0;
  size_t recv_offset = 0;
  std::vector<Piece> result = {};
};

// One rank's part in a call. A block is `count` elements.
struct Part {
  size_t count;  // The call's argument.
  int rank;
  int ranks;
  int root;

  bool is_root() const { return rank == root; }
  size_t own_block() const { return static_cast<size_t>(rank) * count; }
  size_t all_blocks() const { return static_cast<size_t>(ranks) * count; }

  std::vector<Piece> BlockOfEachRank(size_t first) const {
    std::vector<Piece> pieces;
    pieces.reserve(static_cast<size_t>(ranks));
    for (int source = 0; source < ranks; ++source) pieces.push_back({source, first, count});
    return pieces;
  }
};

struct Call {
  const void* send;
  void* recv;
  size_t count;
  yaliDataType_t type;
  yaliRedOp_t op;
  int root;
  yaliComm_t comm;
  yaliStream_t stream;
};

// The length of a call's largest buffer, which is what nccl-tests calls its size.
enum class Extent { kNothing, kOneBlock, kBlockForEachRank };

// The fewest bytes that all ranks together must read and write, over the size.
struct Traffic {
  double out_of_place;
  double in_place;
};

struct Collective {
  const char* name;
  Extent extent;
  bool has_op = false;
  bool has_root = false;
  Shape (*shape)(const Part& part);
  yaliResult_t (*enqueue)(const Call& call);
  // Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
  double (*bus_factor)(double ranks);
  Traffic (*traffic)(double ranks);
};

constexpr double Whole(double /*ranks*/) { return 1; }
constexpr double PeersShare(double ranks) { return (ranks - 1) / ranks; }

// Each byte is read once and written on every rank, but in place not on the rank that it comes from.
constexpr Traffic ToEveryRank(double ranks) { return {ranks + 1, ranks > 1 ? ranks : 0}; }
// Each byte is read and written once, but in place the root's own block stays where it is.
constexpr Traffic ThroughTheRoot(double ranks) { return {2, 2 * PeersShare(ranks)}; }
constexpr Traffic IntoOneResult(double ranks) { return {ranks + 1, ranks + 1}; }

inline constexpr Collective kAllReduce = {
    .name = "all_reduce",
    .extent = Extent::kOneBlock,
    .has_op = true,
    .shape =
        [](const Part& p) {
          return Shape{.send_count = p.count, .result = {{std::nullopt, 0, p.count}}};
        },
    .enqueue = [](const Call& c) { return yaliAllReduce(c.send, c.recv, c.count, c.type, c.op, c.comm, c.stream); },
    .bus_factor = [](double ranks) { return 2 * (ranks - 1) / ranks; },
    .traffic =
        [](double ranks) {
          return Traffic{2 * ranks, 2 * ranks};
        },
};

inline constexpr Collective kReduce = {
    .name = "reduce",
    .extent = Extent::kOneBlock,
    .has_op = true,
    .has_root = true,
    .shape = [](const Part& p) { return p.is_root() ? kAllReduce.shape(p) : Shape{.send_count = p.count}; },
    .enqueue =
        [](const Call& c) { return yaliReduce(c.send, c.recv, c.count, c.type, c.op, c.root, c.comm, c.stream); },
    .bus_factor = Whole,
    .traffic = IntoOneResult,
};

inline constexpr Collective kReduceScatter = {
    .name = "reduce_scatter",
    .extent = Extent::kBlockForEachRank,
    .has_op = true,
    .shape =
        [](const Part& p) {
          return Shape{.send_count = p.all_blocks(),
                       .recv_offset = p.own_block(),
                       .result = {{std::nullopt, p.own_block(), p.count}}};
        },
    .enqueue = [](const Call& c) { return yaliReduceScatter(c.send, c.recv, c.count, c.type, c.op, c.comm, c.stream); },
    .bus_factor = PeersShare,
    .traffic = IntoOneResult,
};

inline constexpr Collective kAllGather = {
    .name = "all_gather",
    .extent = Extent::kBlockForEachRank,
    .shape =
        [](const Part& p) {
          return Shape{.send_count = p.count, .send_offset = p.own_block(), .result = p.BlockOfEachRank(0)};
        },
    .enqueue = [](const Call& c) { return yaliAllGather(c.send, c.recv, c.count, c.type, c.comm, c.stream); },
    .bus_factor = PeersShare,
    .traffic = ToEveryRank,
};

inline constexpr Collective kBroadcast = {
    .name = "broadcast",
    .extent = Extent::kOneBlock,
    .has_root = true,
    .shape =
        [](const Part& p) {
          return Shape{.send_count = p.is_root() ? p.count : 0, .result = {{p.root, 0, p.count}}};
        },
    .enqueue = [](const Call& c) { return yaliBroadcast(c.send, c.recv, c.count, c.type, c.root, c.comm, c.stream); },
    .bus_factor = Whole,
    .traffic = ToEveryRank,
};

inline constexpr Collective kAllToAll = {
    .name = "all_to_all",
    .extent = Extent::kBlockForEachRank,
    .shape =
        [](const Part& p) { return Shape{.send_count = p.all_blocks(), .result = p.BlockOfEachRank(p.own_block())}; },
    .enqueue = [](const Call& c) { return yaliAllToAll(c.send, c.recv, c.count, c.type, c.comm, c.stream); },
    .bus_factor = PeersShare,
    // In place, each rank's own block stays where it is.
    .traffic =
        [](double ranks) {
          return Traffic{2 * ranks, 2 * (ranks - 1)};
        },
};

// With equal counts, so that it can be set beside all_to_all.
inline constexpr Collective kAllToAllV = {
    .name = "all_to_all_v",
    .extent = Extent::kBlockForEachRank,
    .shape = kAllToAll.shape,
    .enqueue =
        [](const Call& c) {
          const std::vector<size_t> counts(static_cast<size_t>(yaliCommSize(c.comm)), c.count);
          return yaliAllToAllV(c.send, counts.data(), nullptr, c.recv, counts.data(), nullptr, c.type, c.comm,
                               c.stream);
        },
    .bus_factor = PeersShare,
    .traffic = kAllToAll.traffic,
};

// Each rank sends to the next, and receives from the one before.
inline constexpr Collective kSendRecv = {
    .name = "send_recv",
    .extent = Extent::kOneBlock,
    .shape =
        [](const Part& p) {
          return Shape{.send_count = p.count, .result = {{(p.rank + p.ranks - 1) % p.ranks, 0, p.count}}};
        },
    .enqueue =
        [](const Call& c) {
          const int rank = yaliCommRank(c.comm);
          const int ranks = yaliCommSize(c.comm);
          if (const yaliResult_t started = yaliGroupStart(); started != yaliSuccess) return started;
          yaliSend(c.send, c.count, c.type, (rank + 1) % ranks, c.comm, c.stream);
          yaliRecv(c.recv, c.count, c.type, (rank + ranks - 1) % ranks, c.comm, c.stream);
          return yaliGroupEnd();
        },
    .bus_factor = Whole,
    .traffic =
        [](double ranks) {
          return Traffic{2 * ranks, ranks > 1 ? 2 * ranks : 0};
        },
};

inline constexpr Collective kGather = {
    .name = "gather",
    .extent = Extent::kBlockForEachRank,
    .has_root = true,
    .shape = [](const Part& p) { return p.is_root() ? kAllGather.shape(p) : Shape{.send_count = p.count}; },
    .enqueue = [](const Call& c) { return yaliGather(c.send, c.recv, c.count, c.type, c.root, c.comm, c.stream); },
    .bus_factor = PeersShare,
    .traffic = ThroughTheRoot,
};

inline constexpr Collective kScatter = {
    .name = "scatter",
    .extent = Extent::kBlockForEachRank,
    .has_root = true,
    .shape =
        [](const Part& p) {
          return Shape{.send_count = p.is_root() ? p.all_blocks() : 0,
                       .recv_offset = p.own_block(),
                       .result = {{p.root, p.own_block(), p.count}}};
        },
    .enqueue = [](const Call& c) { return yaliScatter(c.send, c.recv, c.count, c.type, c.root, c.comm, c.stream); },
    .bus_factor = PeersShare,
    .traffic = ThroughTheRoot,
};

inline constexpr Collective kBarrier = {
    .name = "barrier",
    .extent = Extent::kNothing,
    .shape = [](const Part& /*part*/) { return Shape{}; },
    .enqueue = [](const Call& c) { return yaliBarrier(c.comm, c.stream); },
    .bus_factor = Whole,
    .traffic =
        [](double /*ranks*/) {
          return Traffic{0, 0};
        },
};

inline constexpr std::array kCollectives = {kAllReduce, kReduce,   kReduceScatter, kAllGather, kBroadcast, kAllToAll,
                                            kAllToAllV, kSendRecv, kGather,        kScatter,   kBarrier};

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_COLLECTIVES_H_
