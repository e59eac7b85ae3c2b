// A collective call in the form that the executors run, and the header that each rank publishes when the call begins.
#ifndef YALI_KERNELS_PLAN_COLLECTIVE_OP_H_
#define YALI_KERNELS_PLAN_COLLECTIVE_OP_H_

#include <cstddef>

#include "kernels/plan/buffer_ref.h"
#include "kernels/plan/row_operands.h"

namespace yali {

// Peers compare the signature with their own, and then use the rest to address this rank's buffers.
struct Header {
  Signature signature;
  uint64_t scalar;  // The bits of this rank's factor in a pre-multiplied sum.
  RegionOffset send;
  RegionOffset recv;

  YALI_PORTABLE bool Staged() const { return send == kStaged || recv == kStaged; }
};

// The kernel that runs a collective on a GPU, and how it is launched. The host engine does not use it.
enum class Kernel : uint8_t {
  kOneShot,  // OneShotKernel.
  // The next three are SpinKernel, or a kernel of float_sum.h if that can run the call.
  kCoResident,   // One thread block for each lane. All of them must fit on the GPU at once.
  kDynamicGrid,  // HandshakeKernel, and then a grid that need not fit at once.
  kWide,         // As kCoResident, with more thread blocks.
  // The kernels that fuse an all-reduce with its norm. After any other, the norm is a kernel of its own.
  kRmsNormOneShot,
  kRmsNormTwoShot,
  kCountsOneShot,  // The kernels of an all-to-all with device counts.
  kCountsPull,
  kLeader,     // LeadKernel, on each GPU's leader.
  kMulticast,  // The kernels of the multicast executor.
};

constexpr bool FusesRmsNorm(Kernel kernel) {
  return kernel == Kernel::kRmsNormOneShot || kernel == Kernel::kRmsNormTwoShot;
}
// These kernels are co-resident, but may have more thread blocks than kCoResident: see Tuning::wide_lanes.
constexpr bool IsWide(Kernel kernel) { return kernel >= Kernel::kWide && kernel <= Kernel::kCountsPull; }

// The plan, the schedule and the kernel follow from the signature and the placement alone, so they are the same on
// every rank.
struct CollectiveOp {
  Header header;
  Plan plan;
  Schedule schedule;
  DataType type;
  RedOp op;
  const char* send;
  char* recv;
  const char* device_scalar;  // If set, the header's scalar is read from this address when the call runs.
  uint32_t scalar_bytes;
  Kernel kernel;
  RmsNorm norm = {};
  DeviceCounts counts = {};
};

// How the sources of a plan entry are reduced to its result.
struct ReduceSpec {
  DataType type;
  RedOp op;
  const uint64_t* scalars;  // One factor for each source, for a pre-multiplied sum.
};

// The two counters with which the ranks of a lane pace each other. Both restart in every call, and neither numbers
// calls: the epoch does that. kernels/protocol/lane.h has a diagram.
enum class Flag : uint8_t {
  // "Staged": the value s says that the rank has staged its chunks up to that of step s, so peers may read them and
  // write their results over them. Step 0 needs no flag, since the header follows its chunk.
  kSequence,
  // "Combined": the value n says that the rank has combined the chunks of n steps, so step s signals s + 1. Peers may
  // then unstage those results, and reuse the memory that the rank read. It is a count, so that 0 can mean none.
  kGating,
};

// Everything that one lane of one rank tells a peer during a call. Successive calls alternate between two slots,
// because a rank can be one call ahead of a peer that still reads the previous slot, but never two calls ahead.
struct alignas(64) SyncSlot {
  uint64_t epoch_flag;  // Written last. It identifies the call that the other fields belong to.
  Header header;
  uint32_t flags[2];  // Indexed by Flag.
};

// The epoch counts a communicator's exchanges of headers, of which a call has one or more. The flag is never 0, which
// is the value in a slot that was never written.
YALI_PORTABLE constexpr uint64_t EpochFlag(uint64_t epoch) { return 2 * epoch + 1; }

}  // namespace yali

#endif  // YALI_KERNELS_PLAN_COLLECTIVE_OP_H_
