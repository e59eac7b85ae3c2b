// The tuning table of each kind of placement, and the limits that the scratch size puts on it.
#include "runtime/tuning/tuning.h"

#include <algorithm>
#include <bit>

#include "kernels/sync/abort_flags.h"

namespace yali {
namespace {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
constexpr uint64_t kNever = ~uint64_t{0};
// The bytes that a thread block's data warps reduce in one iteration of their loop.
constexpr uint64_t kReduceIterationBytes = 15 * kKiB;

Tuning ForHost(uint64_t ranks) {
  const uint64_t chunk = ranks == 2 ? 32 * kKiB : 128 * kKiB;
  // In one-shot every rank reads all inputs. That is faster only while a wait for a flag costs more than the extra
  // reads.
  return {.one_shot_max_bytes = ranks == 2 ? 4 * kKiB : std::max<uint64_t>(16 * kKiB / ranks, 256),
          .one_shot_buffer_bytes = 64 * kKiB,
          .staging_bytes = 4 * kMiB,
          .two_shot_max_bytes = 2 * chunk * ranks,
          .ring_chunk_bytes = chunk,
          .pull_chunk_bytes = chunk,
          .zero_copy_chunk_bytes = kMiB,
          .dynamic_grid_min_bytes = kNever};
}

// For ranks that share a GPU as threads or under MPS. Co-resident launches leave most of the GPU free, so that several
// communicators fit at once. The ranks' rings together have one thread block for each multiprocessor, and chunks that
// take it one iteration. All chunks in flight then take 24 MB. They stay in the 50 MB L2 cache of an H100, even though
// both of its partitions may hold a copy of each line.
Tuning ForSharedGpu(uint64_t ranks, const Placement& placement) {
  const uint32_t thread_blocks = 2 * placement.multiprocessors / placement.most_sharing;
  const auto dynamic_grid_lanes = std::clamp<uint32_t>(thread_blocks / 2, 1U, 132U);
  // The GridBudget gives one communicator at most half of seven eighths of the GPU.
  const auto wide_lanes = std::clamp<uint32_t>(placement.multiprocessors * 7 / 8 / placement.most_sharing, 1U, 132U);
  // The LL buffers for these sizes take at most 3 MiB of GPU memory, which an idle communicator holds too.
  return {.one_shot_max_bytes = std::min(kMiB, 4 * kMiB / ranks / ranks),
          .float_sum_one_shot_max_bytes = kMiB / ranks / ranks,
          .one_shot_lane_bytes = 2 * kKiB,
          .one_shot_buffer_bytes = ranks == 2 ? 2 * kMiB : 2 * kMiB / ranks,
          .ll_packets = true,
          .pull_max_bytes = std::min(2 * kMiB, 64 * kMiB / ranks / ranks / ranks),
          .pull_buffer_bytes = 2 * kMiB + 64 * kKiB,
          .small_pull_buffer_bytes = ranks == 2 ? 0 : 256 * kKiB,
          .staging_bytes = 32 * kMiB,
          .two_shot_max_bytes = 32 * kMiB / ranks,
          .ring_chunk_bytes = 4 * kReduceIterationBytes / std::min<uint64_t>(std::bit_ceil(ranks), 8),
          .pull_chunk_bytes = 3 * kReduceIterationBytes,
          .zero_copy_chunk_bytes = kNever,
          .lane_bytes = 2 * kKiB,
          .dynamic_grid_min_bytes = std::min(8 * kMiB, 32 * kMiB / ranks) + 1,
          // With no more than 38, the GridBudget has room for the full grids of two communicators of two ranks.
          .co_resident_lanes = std::clamp<uint32_t>(thread_blocks / 4, 1U, 38U),
          .dynamic_grid_lanes = dynamic_grid_lanes,
          .wide_lanes = wide_lanes,
          .zero_copy_thread_blocks = 2 * dynamic_grid_lanes,
          // Measured on 2, 4 and 8 ranks: fusing a larger call gains nothing.
          .fused_norm_max_bytes = ranks <= 4 ? kMiB / ranks : 4 * kMiB};
}

// For GPUs that NVLink joins. These numbers come from the cost model in tests/runtime/algorithms, and have not been
// measured. A link saturates long before the GPU does, so a few thread blocks suffice. A small call uses them all, so
// that each thread has one pack to load, and the loads make a single trip.
Tuning ForNvlink(uint64_t ranks, const Placement& placement) {
  const uint32_t lanes = std::clamp(placement.multiprocessors / 4, 1U, 32U);
  return {.one_shot_max_bytes = 512 * kKiB / ranks,
          .one_shot_lane_bytes = 2 * kKiB,
          .one_shot_buffer_bytes = 2 * kMiB / ranks,
          .ll_packets = true,
          .pull_max_bytes = 2 * kMiB / ranks / ranks,
          .pull_buffer_bytes = 2 * kMiB,
          .staging_bytes = 32 * kMiB,
          .two_shot_max_bytes = 8 * kReduceIterationBytes * lanes * ranks,
          .ring_chunk_bytes = 4 * kReduceIterationBytes,
          .pull_chunk_bytes = 4 * kReduceIterationBytes,
          .zero_copy_chunk_bytes = kNever,
          .lane_bytes = kKiB,
          .dynamic_grid_min_bytes = kNever,
          .co_resident_lanes = lanes,
          .dynamic_grid_lanes = lanes,
          .wide_lanes = lanes};
}

// For GPUs of which some pair has only PCIe. These numbers have not been measured either. A read waits for a whole
// round trip, and is very slow across a host bridge, while writes are posted. All of a GPU's peers share its one link,
// so one-shot, which sends every byte to every peer, is only for the smallest calls.
Tuning ForPcie(uint64_t ranks, const Placement& placement) {
  const uint32_t lanes = std::clamp(placement.multiprocessors / 4 / placement.most_sharing, 1U, 8U);
  return {.one_shot_max_bytes = 64 * kKiB / ranks,
          .one_shot_lane_bytes = 2 * kKiB,
          .one_shot_buffer_bytes = 2 * kMiB / ranks,
          .ll_packets = true,
          .staging_bytes = 32 * kMiB,
          .two_shot_max_bytes = 4 * kReduceIterationBytes * lanes * ranks,
          .ring_chunk_bytes = 2 * kReduceIterationBytes,
          .pull_chunk_bytes = 2 * kReduceIterationBytes,
          .zero_copy_chunk_bytes = kNever,
          .lane_bytes = 4 * kKiB,
          .dynamic_grid_min_bytes = kNever,
          .co_resident_lanes = lanes,
          .dynamic_grid_lanes = lanes,
          .wide_lanes = lanes,
          .two_shot_access = PeerAccess::kWrite,
          .ring_access = PeerAccess::kWrite};
}

// For scratch in pinned host memory. Every access to any rank's scratch crosses PCIe, polls included, so the thresholds
// that multiply the traffic are low, and a large call writes each result only once.
Tuning ForPinnedMemory(uint64_t ranks, const Placement& placement) {
  const uint32_t lanes = std::clamp(2 * placement.multiprocessors / placement.most_sharing / 5, 1U, 16U);
  return {.one_shot_max_bytes = 64 * kKiB / ranks / ranks,
          .one_shot_lane_bytes = 2 * kKiB,
          .one_shot_buffer_bytes = 2 * kMiB / ranks,
          .ll_packets = true,
          .pull_max_bytes = ranks == 2 ? 256 * kKiB : 256 * kKiB / ranks / ranks,
          .pull_buffer_bytes = kMiB,
          .staging_bytes = 32 * kMiB,
          .two_shot_max_bytes = 256 * kKiB,
          .ring_chunk_bytes = kReduceIterationBytes,
          .pull_chunk_bytes = 2 * kReduceIterationBytes,
          .zero_copy_chunk_bytes = kNever,
          .lane_bytes = 4 * kKiB,
          .dynamic_grid_min_bytes = kNever,
          .co_resident_lanes = lanes,
          .dynamic_grid_lanes = lanes,
          .wide_lanes = lanes,
          .ring_access = PeerAccess::kRead};
}

// For time-sliced ranks. Every round can cost a context switch for each rank, so rounds are as large as the scratch
// allows.
Tuning ForLeaders(const Placement& placement) {
  Tuning tuning{};
  tuning.staging_bytes = kNever;
  tuning.leaders = static_cast<int>(placement.leaders.size());
  return tuning;
}

Tuning BuiltInTuning(const Placement& placement, uint64_t ranks) {
  if (placement.kind == PlacementKind::kHost) return ForHost(ranks);
  if (placement.kind == PlacementKind::kTimeSliced) return ForLeaders(placement);
  if (placement.through_host) return ForPinnedMemory(ranks, placement);
  if (placement.slowest_link > GpuLink::kNvlink) return ForPcie(ranks, placement);
  return placement.kind == PlacementKind::kOwnGpus ? ForNvlink(ranks, placement) : ForSharedGpu(ranks, placement);
}

// Returns the size of the largest call that may be one-shot.
uint64_t LargestOneShot(const Tuning& tuning) {
  uint64_t bytes = tuning.one_shot_max_bytes;
  for (const std::vector<TuningRule>& rules : tuning.table) {
    for (const TuningRule& rule : rules) {
      if (rule.algorithm == TunedAlgorithm::kOneShot) bytes = std::max(bytes, rule.max_bytes);
    }
  }
  return bytes;
}

// Divides a rank's `staging_bytes` among all the lanes on which it sends, to all peers.
P2pConfig P2pConfigFor(uint32_t depth, uint64_t ranks, uint64_t lanes, uint64_t staging_bytes,
                       uint64_t max_chunk_bytes) {
  P2pConfig config{depth, static_cast<uint32_t>(lanes), 1, kMiB};
  const uint64_t room = staging_bytes / std::max<uint64_t>(ranks - 1, 1) / lanes / config.StagingBytes();
  config.chunk_bytes = std::min(room / kGpuCacheLine * kGpuCacheLine, max_chunk_bytes);
  return config;
}

// On a GPU a rank's calls never overlap, so sends use the collectives' staging buffer. On the host a batch may run
// beside a collective, so sends have a staging buffer of their own. So do sends that are staged in the receiver's
// memory, since the receiver may still be in a collective.
P2pTuning ChooseP2pTuning(const Tuning& tuning, const Placement& placement, uint64_t ranks, uint64_t scratch_bytes) {
  if (placement.kind == PlacementKind::kHost) {
    return {P2pConfigFor(3, ranks, 1, scratch_bytes / 4, 64 * kKiB), kNever, kNever, 1};
  }
  if (placement.kind == PlacementKind::kTimeSliced) {
    const uint64_t lanes = std::clamp<uint64_t>(kMaxGpuP2pLanes / 4 / ranks, 8, 64);
    return {P2pConfigFor(1, ranks, lanes, tuning.staging_bytes, kNever), 32 * kKiB, kNever, placement.multiprocessors};
  }
  const uint32_t narrow = tuning.co_resident_lanes;
  const bool pushes = tuning.ring_access == PeerAccess::kWrite;
  if (placement.kind == PlacementKind::kOwnGpus || placement.through_host || pushes) {
    const uint64_t lanes = std::min<uint64_t>(narrow, kMaxGpuP2pLanes / 2 / ranks);
    P2pTuning p2p{P2pConfigFor(3, ranks, lanes, tuning.staging_bytes, 128 * kKiB), 32 * kKiB, kNever, narrow};
    if (!pushes) return p2p;
    p2p.config.push = true;
    p2p.staging_offset = tuning.staging_bytes + 2 * tuning.pull_buffer_bytes;
    p2p.own_staging_bytes = tuning.staging_bytes;
    return p2p;
  }
  // The ranks' wide grids together have one thread block for each multiprocessor. With two, some are kept off the GPU
  // until others give up waiting. Half of a grid can send to one peer while the other half receives.
  const uint64_t wide = std::max<uint64_t>(placement.multiprocessors / placement.most_sharing, 2);
  const uint64_t lanes = std::min<uint64_t>(std::max<uint64_t>(wide / 2, 1), kMaxGpuP2pLanes / 2 / ranks);
  return {P2pConfigFor(3, ranks, lanes, tuning.staging_bytes, 224 * kKiB),
          32 * kKiB,
          21 * kMiB / placement.most_sharing,
          narrow,
          static_cast<uint32_t>(wide),
          narrow * 512 * kKiB};
}

constexpr uint32_t kMaxFifoLanes = 8;

// Divides the buffer for each sender among up to kMaxFifoLanes lanes. A sender gets 1 to 4 MiB, or beyond 33 ranks its
// share of 32 MiB. Each FIFO has some more room, for the records' headers.
P2pConfig WithFifos(P2pConfig config, uint64_t ranks) {
  const uint64_t senders = std::max<uint64_t>(ranks - 1, 1);
  const uint64_t bytes = std::min(std::clamp(8 * kMiB / senders, kMaxBufferedSendBytes, 4 * kMiB), 32 * kMiB / senders);
  config.fifo_lanes = std::min<uint32_t>(config.lanes, kMaxFifoLanes);
  config.fifo_bytes = RoundUp(DivideUp(bytes, config.fifo_lanes), kFifoAlignment) + 4 * kKiB;
  config.fifo_chunk_bytes = 56 * kKiB;
  config.max_buffered_bytes = std::min(bytes, kMaxBufferedSendBytes);
  return config;
}

}  // namespace

uint64_t ScratchBesideFifos(int ranks, uint64_t scratch_bytes) {
  // Only the host has more ranks than a GPU may, and it has one lane.
  const P2pConfig largest = WithFifos({{}, ranks <= kMaxGpuRanks ? kMaxFifoLanes : 1, 0, 0}, ranks);
  return std::min(scratch_bytes, std::max(scratch_bytes, kDefaultScratchBytes) - largest.FifoMemoryBytes(ranks));
}

Tuning ChooseTuning(const Placement& placement, int ranks, ForcedAlgorithm forced, uint64_t scratch_bytes,
                    const TuningTable* table) {
  Tuning tuning = BuiltInTuning(placement, ranks);
  if (table != nullptr && forced == ForcedAlgorithm::kNone) tuning.table = *table;
  if (placement.buffers_sends) scratch_bytes = ScratchBesideFifos(ranks, scratch_bytes);
  // The p2p sync slots and GpuView::gave_up count against the scratch size, unless that is too small to matter.
  if (placement.kind != PlacementKind::kHost && scratch_bytes >= 2 * kMiB)
    scratch_bytes -= P2pSyncSlotBytes(kMaxGpuP2pLanes) + kGpuCacheLine;
  // LL buffers take GPU memory from the start, so they get only the room that one-shot uses. A packet is half flag.
  if (tuning.ll_packets && forced != ForcedAlgorithm::kOneShot) {
    tuning.one_shot_buffer_bytes =
        RoundUp(2 * std::min(LargestOneShot(tuning), tuning.one_shot_buffer_bytes / 2), kGpuCacheLine);
  }
  // A GPU rank needs no LL buffers for itself, and that room holds the fused norm's packets and the small pull buffers.
  const uint64_t one_shot_buffers = placement.kind == PlacementKind::kHost ? 2 : 2 * ranks;
  tuning.one_shot_buffer_bytes =
      std::min(tuning.one_shot_buffer_bytes, scratch_bytes / 4 / one_shot_buffers) / kGpuCacheLine * kGpuCacheLine;
  tuning.small_pull_buffer_bytes =
      std::min(tuning.small_pull_buffer_bytes, tuning.one_shot_buffer_bytes / 2) / kGpuCacheLine * kGpuCacheLine;
  tuning.pull_buffer_bytes = std::min(tuning.pull_buffer_bytes, scratch_bytes / 16) / kGpuCacheLine * kGpuCacheLine;
  tuning.staging_bytes =
      std::min(tuning.staging_bytes,
               scratch_bytes - one_shot_buffers * tuning.one_shot_buffer_bytes - 2 * tuning.pull_buffer_bytes) /
      (tuning.ring_access == PeerAccess::kWrite ? 2 : 1) / kGpuCacheLine * kGpuCacheLine;
  // Each lane needs room for three chunks of two slots for each rank.
  const auto max_lanes =
      static_cast<uint32_t>(std::clamp<uint64_t>(tuning.staging_bytes / (6 * kGpuCacheLine * ranks), 1, 1024));
  tuning.co_resident_lanes = std::min(tuning.co_resident_lanes, max_lanes);
  tuning.dynamic_grid_lanes = std::min(tuning.dynamic_grid_lanes, max_lanes);
  tuning.wide_lanes = std::min(tuning.wide_lanes, tuning.dynamic_grid_lanes);
  tuning.p2p = ChooseP2pTuning(tuning, placement, ranks, scratch_bytes);
  if (placement.buffers_sends) tuning.p2p.config = WithFifos(tuning.p2p.config, ranks);
  tuning.forced = forced;
  if (forced == ForcedAlgorithm::kOneShot) tuning.one_shot_max_bytes = tuning.float_sum_one_shot_max_bytes = kNever;
  if (forced == ForcedAlgorithm::kTwoShot || forced == ForcedAlgorithm::kRing) tuning.one_shot_max_bytes = 0;
  return tuning;
}

}  // namespace yali
