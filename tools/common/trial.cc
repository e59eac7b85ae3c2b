// Lays a collective's shape over a workload's buffers.
#include "tools/common/trial.h"

namespace yali::tools {

Workload::Workload(const Communicator& communicator, BufferKind kind, const ElementType& element_type,
                   yaliRedOp_t reduction, size_t most_bytes)
    : comm(communicator),
      type(element_type),
      op(reduction),
      most_elements(most_bytes / type.bytes),
      send(comm.Allocate(kind, most_bytes)),
      recv(comm.Allocate(kind, most_bytes)),
      input(Pattern::Input(type, op, comm.rank(), most_elements)),
      reduced(Pattern::Reduced(type, op, comm.size(), most_elements)) {}

Trial::Trial(const Workload& workload, const Collective& collective, size_t elements, bool in_place)
    : workload_(workload), collective_(collective) {
  const Communicator& comm = workload.comm;
  const ElementType& type = workload.type;
  const Shape shape = collective.shape(elements, comm.rank(), comm.size());
  send_ = in_place ? workload.recv.get() + shape.send_offset * type.bytes : workload.send.get();
  send_count_ = shape.send_count;
  std::byte* recv = workload.recv.get() + (in_place ? shape.recv_offset * type.bytes : 0);
  call_ = {send_, recv, shape.count, type.id, workload.op, comm.handle(), comm.device().stream()};
  for (const Piece& piece : shape.result) {
    const Pattern source =
        piece.source ? Pattern::Input(type, workload.op, *piece.source, workload.most_elements) : workload.reduced;
    expected_.push_back({recv, piece.count, source.From(piece.first)});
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
