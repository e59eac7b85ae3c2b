// Says with whom a rank exchanges data in the one-shot protocol, which is for small calls.
//
// Each rank publishes its whole input together with its header, and computes its own result from its peers' inputs.
// That takes a single trip, at the price of every rank repeating the reduction.
//
//   this rank                                 each peer
//   header and input ---------------------->
//                    <----------------------  header and input
//   compares the signatures
//   reduces the inputs in rank order
//
// No rank touches a peer's user buffers, so nothing has to be acknowledged. Calls alternate between two copies of the
// exchange memory: a rank can be one call ahead of a peer but never two, since it needs that peer's next header.
// On a GPU the memory for the end of a long call exists only once, so a rank writes there only after the reader's
// header has arrived: see LLLayout. host/primitives.cc and cuda/primitives/one_shot_exchange.cuh implement the
// protocol.
#ifndef YALI_KERNELS_PROTOCOL_ONE_SHOT_H_
#define YALI_KERNELS_PROTOCOL_ONE_SHOT_H_

#include "kernels/plan/plan.h"

namespace yali {

// Names consecutive ranks, with each of which this rank exchanges one block.
struct PeerRange {
  int first;
  int count;
  uint64_t stride;  // The distance between their blocks in this rank's buffer. It is 0 if all share one block.
};

struct OneShotPeers {
  PeerRange readers;  // These ranks read this rank's input.
  PeerRange writers;  // These ranks' inputs make up this rank's result.
};

// `plan` must have been made with one slice.
YALI_PORTABLE OneShotPeers OneShotPeersOf(const Plan& plan, int rank) {
  const auto range = [&](Pattern own, Pattern theirs) {
    const bool absent = own.ranks == Pick::kRoot && rank != plan.root;
    const bool rooted = theirs.ranks == Pick::kRoot;
    const int count = rooted ? 1 : plan.ranks;
    return PeerRange{rooted ? plan.root : 0, absent || plan.block_bytes == 0 ? 0 : count,
                     own.block == Pick::kFirst || plan.rows == 1 ? 0 : plan.block_bytes};
  };
  return {range(plan.from, plan.to), range(plan.to, plan.from)};
}

}  // namespace yali

#endif  // YALI_KERNELS_PROTOCOL_ONE_SHOT_H_
