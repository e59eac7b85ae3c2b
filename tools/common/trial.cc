// Lays a collective's shape over a workload's buffers.
#include "tools/common/trial.h"

namespace yali::tools {
namespace {

size_t BlockBytes(Extent extent, size_t most_bytes, size_t ranks, size_t element_bytes) {
  // As in nccl-tests, every block of a buffer starts on such a boundary.
  constexpr size_t kBlockAlignment = 16;
  if (extent == Extent::kBlockForEachRank) return most_bytes / ranks / kBlockAlignment * kBlockAlignment;
  return extent == Extent::kOneBlock ? most_bytes / element_bytes * element_bytes : 0;
}

std::vector<int> HostsOf(const Description& description) {
  std::vector<int> hosts;
  hosts.reserve(description.ranks.size());
  for (const RankPlace& place : description.ranks) hosts.push_back(place.host_index);
  return hosts;
}

}  // namespace

Workload::Workload(const Communicator& communicator, BufferKind kind, const ElementType& element_type,
                   yaliRedOp_t reduction, size_t most_bytes)
    : comm(communicator),
      type(element_type),
      op(reduction),
      send(comm.Allocate(kind, most_bytes)),
      recv(comm.Allocate(kind, most_bytes)),
      input(Pattern::Input(type, op, comm.rank(), most_bytes / type.bytes)),
      reduced(Pattern::Reduced(type, op, HostsOf(comm.Describe()), most_bytes / type.bytes)) {}

Trial::Trial(const Workload& workload, const Collective& collective, size_t most_bytes, bool in_place, int root)
    : workload_(workload), collective_(collective) {
  const Communicator& comm = workload.comm;
  const ElementType& type = workload.type;
  const auto ranks = static_cast<size_t>(comm.size());
  const size_t block_bytes = BlockBytes(collective.extent, most_bytes, ranks, type.bytes);
  const size_t count = block_bytes / type.bytes;
  bytes_ = collective.extent == Extent::kBlockForEachRank ? ranks * block_bytes : block_bytes;
  const Shape shape = collective.shape({count, comm.rank(), comm.size(), root});
  send_ = in_place ? workload.recv.get() + shape.send_offset * type.bytes : workload.send.get();
  send_count_ = shape.send_count;
  std::byte* recv = workload.recv.get() + (in_place ? shape.recv_offset * type.bytes : 0);
  call_ = {send_, recv, count, type.id, workload.op, root, comm.handle(), comm.device().stream()};
  for (const Piece& piece : shape.result) {
    expected_.push_back({recv, piece.count,
                         piece.source ? Pattern::Input(type, workload.op, *piece.source, piece.count, piece.first)
                                      : workload.reduced.From(piece.first)});
    recv += piece.count * type.bytes;
  }
}

void Trial::Prepare() const {
  Device& device = workload_.comm.device();
  for (const Expected& piece : expected_) piece.pattern.Inverted().Fill(device, piece.start, piece.count);
  workload_.input.Fill(device, send_, send_count_);
}

uint64_t Trial::CountWrong() const {
  workload_.comm.Synchronize();
  uint64_t wrong = 0;
  for (const Expected& piece : expected_) {
    wrong += piece.pattern.CountWrong(workload_.comm.device(), piece.start, piece.count);
  }
  return wrong;
}

}  // namespace yali::tools
