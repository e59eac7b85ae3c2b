#include "runtime/engine/cuda/gpu_scratch.h"

#include "base/log.h"
#include "ipc/interconnect/connections.h"

namespace yali {
namespace {

// At least this much of the staging buffer is backed from the start.
constexpr uint64_t kFirstStagingBytes = uint64_t{256} << 10U;

// Collective. Returns the message of the lowest rank that could not use GPU memory, or an empty string if all could.
// Only a rank that failed knows why, so the messages are gathered and every rank records the same reason.
Result<std::string> FirstFallbackReason(ControlPlane& control_plane, const Exchange& exchange, const Status& mine) {
  const bool own = !mine.ok() && mine.code() != Code::kPeerFailed;
  YALI_ASSIGN(const std::vector<std::string> all, control_plane.AllGather(exchange, own ? mine.message() : ""));
  for (size_t rank = 0; rank < all.size(); ++rank) {
    if (!all[rank].empty()) return fmt::format("on rank {}, {}", rank, all[rank]);
  }
  YALI_TRY(mine);
  return std::string();
}

}  // namespace

Status GpuScratch::Start(const Exchange& exchange, uint64_t bytes, uint64_t zeroed, const PeerProber& prober) {
  std::string& fallback = placement_.fallback;
  ControlPlane& control_plane = context_.control_plane;
  bytes += kFifoOffset + fifo_bytes_;
  zeroed_bytes_ = kFifoOffset + fifo_bytes_ + zeroed;
  YALI_TRY(control_plane.Agree(exchange, MapOwn()));
  if (placement_.through_host) return UseHostMemory(exchange, bytes);
  Status tried = TryGpuMemory(exchange, bytes, prober);
  if (tried.code() == Code::kTimeout) return tried;
  // Running out of GPU memory fails the init. A fallback to host memory would only hide that the GPU is full.
  YALI_TRY(control_plane.Agree(exchange, tried.code() == Code::kOutOfMemory ? tried : Status()));
  YALI_ASSIGN(fallback, FirstFallbackReason(control_plane, exchange, tried));
  if (!fallback.empty()) {
    Log(LogLevel::kWarn, "rank {}: all ranks go through pinned host memory, which is slower: {}", control_plane.rank(),
        fallback);
    placement_.through_host = true;
    placement_.link_reason.clear();
    window_.reset();
    return {};
  }
  on_gpu_ = true;
  if (const Parts rest = window_->Unmapped(); rest.bytes != 0)
    lazy_segment_ = std::make_unique<LazySegment>(context_, shared_memory_, rest);
  return Initialize(exchange);
}

Status GpuScratch::Initialize(const Exchange& exchange) {
  const auto fill = [&](cudaStream_t stream) {
    const cudaError_t cleared = cudaMemsetAsync(scratch_.At(context_.rank()), 0, zeroed_bytes_, stream);
    if (cleared != cudaSuccess || saved_fifos_.empty()) return cleared;
    return cudaMemcpyAsync(fifos().At(context_.rank()), saved_fifos_.data(), saved_fifos_.size(),
                           cudaMemcpyHostToDevice, stream);
  };
  return context_.control_plane.Agree(exchange, RunOnSideStream(gpu_, "clear the scratch", fill));
}

// The kernels' epochs are in the private memory and go on counting. A zeroed sync slot or LL packet matches no epoch.
Status GpuScratch::Release() {
  if (!on_gpu_) return {};
  saved_fifos_.resize(fifo_bytes_);
  YALI_TRY(RunOnSideStream(gpu_, "save the buffered sends", [&](cudaStream_t stream) {
    return cudaMemcpyAsync(saved_fifos_.data(), fifos().At(context_.rank()), fifo_bytes_, cudaMemcpyDeviceToHost,
                           stream);
  }));
  window_->UnmapFirstSegment();
  if (lazy_segment_) lazy_segment_->Release();
  released_ = true;
  return {};
}

Status GpuScratch::Restore(const Exchange& exchange) {
  if (!released_) return {};
  YALI_TRY(window_->RemapFirstSegment(context_.control_plane, exchange));
  if (lazy_segment_) YALI_TRY(lazy_segment_->Restore(exchange));
  YALI_TRY(Initialize(exchange));
  saved_fifos_ = std::vector<char>();
  released_ = false;
  return {};
}

EngineMemory GpuScratch::memory() const {
  const uint64_t scratch = on_gpu_ ? window_->bytes() + (lazy_segment_ ? lazy_segment_->bytes() : 0) : 0;
  return {private_memory_.granularity() + scratch, scratch};
}

Status GpuScratch::MapOwn() {
  const uint64_t bytes = private_memory_.granularity();
  static_assert(kGpuCacheLine + kStateBytes + kSendRecvStateBytes + sizeof(Region) * kRegionRows * kMaxGpuRanks <=
                2U << 20U);
  YALI_ASSIGN(own_, private_memory_.Reserve(bytes));
  YALI_TRY(private_memory_.MapNew(own_.base, bytes, own_mappings_).status());
  const Window& control = context_.control.window();
  YALI_ASSIGN(control_, Pin(gpu_, control.Part(0), control.stride() * context_.size()));
  return RunOnSideStream(gpu_, "clear the kernels' state",
                         [&](cudaStream_t stream) { return cudaMemsetAsync(own_.base, 0, bytes, stream); });
}

Status GpuScratch::TryGpuMemory(const Exchange& exchange, uint64_t bytes, const PeerProber& prober) {
  const uint64_t first_bytes = zeroed_bytes_ + kFirstStagingBytes;
  window_.emplace(shared_memory_, bytes);
  YALI_TRY(window_->GrowTo(context_.control_plane, exchange,
                           first_bytes + kMinLazyScratchBytes <= bytes ? first_bytes : bytes));
  scratch_ = {window_->Part(0), window_->stride()};
  return Probe(exchange, prober);
}

Status GpuScratch::Probe(const Exchange& exchange, const PeerProber& prober) const {
  ControlPlane& control_plane = context_.control_plane;
  const int rank = context_.rank();
  // New memory may still hold the probe values of an earlier communicator, so it is cleared first.
  YALI_TRY(control_plane.Agree(exchange, RunOnSideStream(gpu_, "try the peers' GPU memory", [&](cudaStream_t stream) {
                                 return cudaMemsetAsync(scratch_.At(rank), 0, sizeof(uint64_t) * kMaxGpuRanks, stream);
                               })));
  YALI_TRY(control_plane.Agree(exchange, prober.WriteMarks(gpu_, scratch_, rank, context_.size())));
  YALI_TRY(
      prober.ReadMarks(gpu_, scratch_, rank, context_.size(), &rank_controls().At<RankControl>(rank)->unreachable));
  const std::vector<int> unreachable_ranks = RanksIn(context_.control.Of(control_plane.rank()).unreachable);
  if (unreachable_ranks.empty()) return {};
  return Error(Code::kCudaError, "a write to or from the GPU memory of {} did not arrive",
               NameRanks(unreachable_ranks));
}

Status GpuScratch::UseHostMemory(const Exchange& exchange, uint64_t bytes) {
  window_.emplace(HostMemory(), bytes);
  YALI_TRY(window_->GrowTo(context_.control_plane, exchange, bytes));
  // Pinning touches every rank's pages, so each rank must first have said where its own are to be.
  PreferNumaNode(window_->Part(context_.rank()), window_->bytes(), NumaNodeOf(context_.own_info().pci_address));
  YALI_TRY(context_.control_plane.Barrier(exchange));
  Result<Pinned> pinned = Pin(gpu_, window_->Part(0), window_->stride() * context_.size());
  YALI_TRY(context_.control_plane.Agree(exchange, pinned.status()));
  pinned_window_ = std::move(*pinned);
  scratch_ = {pinned_window_.on_gpu, window_->stride()};
  return {};
}

GpuView GpuScratch::View() const {
  const int rank = context_.rank();
  return {.rank = rank,
          .size = context_.size(),
          .regions = regions(),
          .abort_flags = &rank_controls().At<RankControl>(0)->abort_flags,
          .report = &rank_controls().At<RankControl>(rank)->report,
          .fault_claimed = reinterpret_cast<uint32_t*>(own_.base),
          .gave_up = scratch_.Plus(kP2pSyncSlotBytes),
          .one_gpu = on_gpu_ && placement_.gpus == 1,
          .holds_streams = placement_.holds_streams};
}

Status GpuScratch::SetRegion(uint32_t id, const std::vector<char*>& bases) const {
  std::vector<Region> row(context_.size());
  for (size_t rank = 0; rank < bases.size(); ++rank) row[rank] = {bases[rank], id};
  return RunOnSideStream(gpu_, "tell the kernels of new memory", [&](cudaStream_t stream) {
    return cudaMemcpyAsync(regions() + id % kRegionRows * row.size(), row.data(), row.size() * sizeof(Region),
                           cudaMemcpyHostToDevice, stream);
  });
}

Status GpuScratch::SetRegionEntry(uint32_t id, int rank, char* base) const {
  const Region entry{base, base != nullptr ? id : 0};
  Region* row = regions() + size_t{id % kRegionRows} * context_.size();
  return RunOnSideStream(gpu_, "tell the kernels of a registered buffer", [&](cudaStream_t stream) {
    return cudaMemcpyAsync(row + rank, &entry, sizeof entry, cudaMemcpyHostToDevice, stream);
  });
}

}  // namespace yali
