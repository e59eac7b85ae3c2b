// The collectives across hosts, a chunk at a time. Where one reduces, each host first does so among its own ranks, and
// the hosts' partial results are then folded in host order. No chunk's size has a say in that order.
#include "runtime/hosts/relay.h"

namespace yali {
namespace {

constexpr uint64_t kWidestElement = 8;
// Up to this size, sending a host's partial result to all hosts costs less than a second trip over the network.
constexpr uint64_t kOneTripBytes = 64 << 10;

// A buffer that the rank does not use may be null.
template <typename Byte>
Byte* Plus(Byte* pointer, uint64_t bytes) {
  return pointer == nullptr ? nullptr : pointer + bytes;
}

// The largest multiple of `unit` up to `most`, unless that would waste much.
uint64_t Trim(uint64_t most, uint64_t unit) { return most >= 4 * unit ? most / unit * unit : most; }

}  // namespace

// On the host a chunk should stay in the cache from one step to the next.
RelayScratch::RelayScratch(const Hosts& hosts, uint64_t budget, bool on_host)
    : chunk_bytes(RoundUp(std::clamp<uint64_t>(budget / 5, 64 << 10, on_host ? 2 << 20 : 16 << 20), 512)),
      partial(stage + chunk_bytes),
      result(partial + chunk_bytes),
      inbox(result + chunk_bytes),
      turns(inbox + 2 * chunk_bytes + kWidestElement * hosts.widest() * (hosts.count() + 1)) {}

// A reduction in three parts, of which only the middle one is spread over ranks. Narrow floats are float32 throughout
// that part, and so round once. Their maximum and minimum are exact as they are.
struct CollectiveRelay::Arithmetic {
  Arithmetic(const Work& call, int ranks) : work(call), ranks(ranks) {
    if (work.op == RedOp::kCopy) return;
    const bool narrow = work.type == DataType::kFloat16 || work.type >= DataType::kBfloat16;
    const bool widens = narrow && work.op != RedOp::kMax && work.op != RedOp::kMin;
    const bool scaled = work.op == RedOp::kAvg || work.op == RedOp::kPreMulSum;
    element = work.type;
    total = widens ? DataType::kFloat32 : element;
    op = scaled ? RedOp::kSum : work.op;
    changing_op = scaled ? work.op : RedOp::kSum;
    before = widens || work.op == RedOp::kPreMulSum ? Change::kToTerms : Change::kNone;
    after = widens || work.op == RedOp::kAvg ? Change::kToElements : Change::kNone;
  }

  uint64_t element_bytes() const { return ElementBytes(element); }
  uint64_t total_bytes() const { return ElementBytes(total); }
  Rows Apply(Change change, const char* from, char* to, uint64_t count) const {
    return {from, to, count, element, change, changing_op, ranks, work.header.scalar, work.device_scalar};
  }
  Call Scattering(const char* terms, char* partials, uint64_t count) const {
    return {Collective::kReduceScatter, terms, partials, count, static_cast<int64_t>(total), static_cast<int64_t>(op)};
  }

  const Work& work;
  int ranks;
  DataType element = DataType::kUint8;
  DataType total = DataType::kUint8;
  RedOp op = RedOp::kCopy;
  RedOp changing_op = RedOp::kSum;
  Change before = Change::kNone;
  Change after = Change::kNone;
};

CollectiveRelay::CollectiveRelay(const RelayParts& parts, const RelayScratch& layout, char* scratch)
    : parts_(parts),
      chunk_bytes_(layout.chunk_bytes),
      stage_(scratch + layout.stage),
      partial_(scratch + layout.partial),
      result_(scratch + layout.result),
      inbox_(scratch + layout.inbox),
      turns_(scratch + layout.turns) {}

Status CollectiveRelay::Start() {
  std::vector<uint16_t> turns(hosts_.ranks());
  for (int rank = 0; rank < hosts_.ranks(); ++rank) turns[rank] = hosts_.TurnOf(host_, rank);
  return parts_.station.Upload(turns_, turns.data(), turns.size() * sizeof(uint16_t));
}

Status CollectiveRelay::Run(const Work& work, Stream stream) {
  stream_ = stream;
  const Signature signature = work.header.signature;
  YALI_TRY(Match(signature));
  const Arithmetic math(work, hosts_.ranks());
  const Collective collective = signature.collective();
  const bool sliced =
      collective == Collective::kAllReduce || collective == Collective::kReduce || collective == Collective::kBroadcast;
  // A whole chunk gives up to 8 ranks on a host equal and aligned blocks, which need no copy.
  const uint64_t room = chunk_bytes_ / math.total_bytes();
  const uint64_t most =
      sliced ? Trim(room - hosts_.widest(), 840 * 16) : Trim(room / (hosts_.ranks() + hosts_.widest()), 16);
  const uint64_t count = signature.bytes() / math.element_bytes();
  for (uint64_t begin = 0; begin < count; begin += most) {
    const uint64_t now = Least(most, count - begin);
    YALI_TRY(sliced ? Sliced(work, math, begin, now) : Chunk(work, math, begin, now));
  }
  return parts_.station.Run(Entry{Entry::Kind::kClose}, stream_);
}

// Every call opens with the same moves, whatever it is, and goes no further unless all ranks have made the same.
Status CollectiveRelay::Match(Signature signature) {
  static_assert(kMaxSignatures == kMaxRanks);
  YALI_TRY(parts_.station.Run(Entry{Entry::Kind::kOpen, 0, 0, reinterpret_cast<Signature*>(partial_), {{signature, 0}}},
                              stream_));
  YALI_TRY(AllGather(result_, sizeof signature, sizeof signature));
  YALI_TRY(parts_.station.Run(
      Entry{Entry::Kind::kMatch, static_cast<uint32_t>(hosts_.ranks()), 0, reinterpret_cast<Signature*>(result_)},
      stream_));
  return parts_.watch.CheckMatch();
}

Status CollectiveRelay::Chunk(const Work& work, const Arithmetic& math, uint64_t begin, uint64_t count) {
  switch (work.header.signature.collective()) {
    case Collective::kReduceScatter:
      return ReduceScatter(work, math, begin, count);
    case Collective::kAllGather:
      YALI_TRY(parts_.station.Run(Rows{work.send + begin, partial_, count}, stream_));
      return AllGather(work.recv + begin, work.header.signature.bytes(), count);
    case Collective::kAllToAll:
      return AllToAll(work, begin, count);
    default:
      return GatherOrScatter(work, begin, count);
  }
}

// Each rank gets a block of its host's data. The blocks go to their owners, and the owners' results to all that want
// them. Between two hosts that is no fewer bytes than if both owned everything, which takes one trip.
Status CollectiveRelay::Sliced(const Work& work, const Arithmetic& math, uint64_t begin, uint64_t count) {
  const Collective collective = work.header.signature.collective();
  const bool reduces = collective != Collective::kBroadcast;
  const int root = work.header.signature.root();
  const auto gives = [&](int host) { return reduces || host == hosts_.HostOf(root); };
  const auto wants = [&](int host) {
    return collective == Collective::kAllReduce || (host == hosts_.HostOf(root)) == reduces;
  };
  const uint64_t element = math.element_bytes();
  const uint64_t total = math.total_bytes();
  const bool one_trip = (hosts_.count() == 2 && element == total) || count * total * hosts_.count() <= kOneTripBytes;
  const Portion share(hosts_, parts_.rank, count, one_trip);
  const bool even = share.block * width_ == count;
  const char* send = Plus(work.send, begin * element);
  char* recv = Plus(work.recv, begin * element);

  char* partial = partial_;
  if (reduces) {
    const bool staged = !even || math.before != Change::kNone;
    if (staged) YALI_TRY(parts_.station.Run(math.Apply(math.before, send, stage_, count), stream_));
    YALI_TRY(parts_.local.Run(math.Scattering(staged ? stage_ : send, partial, share.block), stream_));
  } else if (gives(host_)) {
    YALI_TRY(Locally(collective, send, recv, count, root));
    partial = recv + share.first;
  }

  const uint64_t stride = share.owned_count * total;
  for (const Portion::Piece& piece : share.taken) {
    if (!gives(piece.host) || (one_trip && !wants(host_))) continue;
    char* to = reduces ? inbox_ + piece.host * stride + piece.among_owned * total : partial + piece.begin;
    moves_.push_back({piece.peer, false, to, piece.count * total});
  }
  for (const Portion::Piece& piece : share.given) {
    if (!gives(host_) || (one_trip && !wants(piece.host))) continue;
    moves_.push_back({piece.peer, true, partial + piece.begin * total, piece.count * total});
  }
  YALI_TRY(Cross());

  char* result = math.after == Change::kNone ? partial : result_;
  for (const Portion::Piece& piece : share.owned) {
    if (!reduces || (one_trip && !wants(host_))) break;
    char* own = partial + piece.begin * total;
    YALI_TRY(Fold(math, own, inbox_ + piece.among_owned * total, stride, piece.count));
    if (result == partial) continue;
    YALI_TRY(parts_.station.Run(math.Apply(math.after, own, result + piece.begin * element, piece.count), stream_));
  }

  if (!one_trip) {
    for (const bool sends : {false, true}) {
      for (const Portion::Piece& piece : sends ? share.taken : share.given) {
        if (!wants(sends ? piece.host : host_)) continue;
        moves_.push_back({piece.peer, sends, result + piece.begin * element, piece.count * element});
      }
    }
    YALI_TRY(Cross());
  }

  if (!wants(host_)) return {};
  const bool rooted = collective == Collective::kReduce;
  YALI_TRY(Locally(rooted ? Collective::kGather : Collective::kAllGather, result, even ? recv : stage_,
                   share.block * element, rooted ? root : kNoRoot));
  if (even || (rooted && root != parts_.rank)) return {};
  return parts_.station.Run(Rows{stage_, recv, count * element}, stream_);
}

// A rank gets its host's partial results for the ranks that it carries, and sends each to its rank.
Status CollectiveRelay::ReduceScatter(const Work& work, const Arithmetic& math, uint64_t begin, uint64_t count) {
  const uint64_t bytes = count * math.total_bytes();
  const uint64_t offset = begin * math.element_bytes();
  const Rows terms = math.Apply(math.before, work.send + offset, stage_, count);
  YALI_TRY(parts_.station.Run(Dealt(terms, work.header.signature.bytes(), bytes, width_), stream_));
  YALI_TRY(parts_.local.Run(math.Scattering(stage_, partial_, hosts_.depth(host_) * count), stream_));
  for (int host = 0; host < hosts_.count(); ++host) {
    if (host != host_) moves_.push_back({hosts_.CarrierOf(host, parts_.rank), false, inbox_ + host * bytes, bytes});
  }
  for (int turn = lane_ + width_; turn < hosts_.ranks(); turn += width_) {
    moves_.push_back({hosts_.RankAt(host_, turn), true, partial_ + turn / width_ * bytes, bytes});
  }
  YALI_TRY(Cross());
  YALI_TRY(Fold(math, partial_, inbox_, bytes, count));
  return parts_.station.Run(math.Apply(math.after, partial_, work.recv + offset, count), stream_);
}

// The reverse of the above. This rank's block is at the start of `partial_`.
Status CollectiveRelay::AllGather(char* recv, uint64_t stride, uint64_t count) {
  for (int turn = lane_ + width_; turn < hosts_.ranks(); turn += width_) {
    moves_.push_back({hosts_.RankAt(host_, turn), false, partial_ + turn / width_ * count, count});
  }
  for (int host = 0; host < hosts_.count(); ++host) {
    if (host != host_) moves_.push_back({hosts_.CarrierOf(host, parts_.rank), true, partial_, count});
  }
  YALI_TRY(Cross());
  YALI_TRY(Locally(Collective::kAllGather, partial_, stage_, hosts_.depth(host_) * count));
  return parts_.station.Run(Dealt(Rows{stage_, recv, count}, stride, count, width_), stream_);
}

// No two ranks need the same bytes, so here and below they go straight to their ranks.
Status CollectiveRelay::AllToAll(const Work& work, uint64_t begin, uint64_t count) {
  const uint64_t stride = work.header.signature.bytes();
  YALI_TRY(parts_.station.Run(Dealt(Rows{work.send + begin, stage_, count}, stride, count, 1), stream_));
  YALI_TRY(Locally(Collective::kAllToAll, stage_, inbox_, count));
  for (int turn = width_; turn < hosts_.ranks(); ++turn) {
    moves_.push_back({hosts_.RankAt(host_, turn), false, inbox_ + turn * count, count});
    moves_.push_back({hosts_.RankAt(host_, turn), true, stage_ + turn * count, count});
  }
  YALI_TRY(Cross());
  return parts_.station.Run(Dealt(Rows{inbox_, work.recv + begin, count}, stride, count, 1), stream_);
}

Status CollectiveRelay::GatherOrScatter(const Work& work, uint64_t begin, uint64_t count) {
  const Signature signature = work.header.signature;
  const bool gathers = signature.collective() == Collective::kGather;
  const int root = signature.root();
  char* own = (gathers ? const_cast<char*>(work.send) : work.recv) + begin;
  if (hosts_.HostOf(root) != host_) {
    moves_.push_back({root, gathers, own, count});
    return Cross();
  }
  const bool leads = root == parts_.rank;
  if (leads && !gathers) {
    YALI_TRY(parts_.station.Run(Dealt(Rows{work.send + begin, stage_, count}, signature.bytes(), count, 1), stream_));
  }
  YALI_TRY(Locally(signature.collective(), gathers ? own : stage_, gathers ? stage_ : own, count, root));
  for (int turn = width_; leads && turn < hosts_.ranks(); ++turn) {
    moves_.push_back({hosts_.RankAt(host_, turn), !gathers, stage_ + turn * count, count});
  }
  YALI_TRY(Cross());
  if (!leads || !gathers) return {};
  return parts_.station.Run(Dealt(Rows{stage_, work.recv + begin, count}, signature.bytes(), count, 1), stream_);
}

Rows CollectiveRelay::Dealt(Rows rows, uint64_t stride, uint64_t scratch_row_bytes, int lanes) const {
  rows.into_scratch = rows.to == stage_;
  rows.rows = hosts_.ranks();
  rows.stride = stride;
  rows.scratch_row_bytes = scratch_row_bytes;
  rows.turns = reinterpret_cast<const uint16_t*>(turns_);
  rows.lanes = lanes;
  rows.depth = hosts_.depth(host_);
  return rows;
}

Status CollectiveRelay::Locally(Collective collective, const char* send, char* recv, uint64_t bytes, int root) {
  const int local_root = root == kNoRoot ? 0 : hosts_.LocalRankOf(root);
  return parts_.local.Run(
      Call{collective, send, recv, bytes, static_cast<int64_t>(DataType::kUint8), std::nullopt, local_root}, stream_);
}

Status CollectiveRelay::Fold(const Arithmetic& math, char* own, const char* others, uint64_t stride, uint64_t count) {
  return parts_.station.Run(Partials{own, host_, others, stride, hosts_.count(), count, math.total, math.op}, stream_);
}

Status CollectiveRelay::Cross() {
  const Cleanup forget([this] { moves_.clear(); });
  YALI_TRY(parts_.station.Run(Entry{Entry::Kind::kStep}, stream_));
  const Status moved = parts_.fabric.Run(moves_, stream_, {});
  return moved.ok() ? moved : parts_.watch.Fail(moved, false);
}

}  // namespace yali
