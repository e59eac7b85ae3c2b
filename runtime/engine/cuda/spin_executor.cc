// Enqueues collectives for ranks whose kernels run concurrently and spin on each other's flags: see
// kernels/cuda/algorithms/spin.h. A kernel reports a long wait, and the watchdog times it.
//
// Each rank's scratch has these parts, of which the first three are there from the start, as zeros:
//
//   | sync slots | LL memory | two small pull buffers | staging buffer | two pull buffers |
//   P2pTuning::own_staging_bytes |
#include <array>

#include "kernels/cuda/algorithms/device_counts.h"
#include "kernels/cuda/algorithms/float_sum.h"
#include "kernels/cuda/algorithms/rms_norm.h"
#include "kernels/cuda/algorithms/spin.h"
#include "runtime/engine/cuda/gpu_executor.h"
#include "runtime/engine/gpu_lateness.h"

namespace yali {
namespace {

// Indexed by Kernel. The other kernels have executors of their own.
constexpr std::array kSpinLaunchers = {LaunchOneShot,       LaunchCoResident,     LaunchDynamicGrid,
                                       LaunchCoResident,    LaunchRmsNormOneShot, LaunchRmsNormTwoShot,
                                       LaunchCountsOneShot, LaunchCountsPull};

class SpinExecutor final : public GpuExecutor {
 public:
  SpinExecutor(const CommContext& context, const Tuning& tuning) : context_(context), tuning_(tuning) {}

  uint64_t scratch_bytes() const override {
    return zeroed_bytes() + 2 * tuning_.pull_buffer_bytes + tuning_.staging_bytes + tuning_.p2p.own_staging_bytes;
  }
  uint64_t zeroed_bytes() const override { return SmallPullOffset() + 2 * tuning_.small_pull_buffer_bytes; }
  uint64_t BytesReached(const CollectiveOp& work) const override {
    if (work.schedule.protocol == Protocol::kOneShot || work.kernel == Kernel::kMulticast || IsSmallPull(work))
      return 0;
    return work.schedule.one_shot_pull ? scratch_bytes() - zeroed_bytes() : work.schedule.StagingBytes(work.plan);
  }
  Strided staging() const override { return view_.staging; }

  Status Start(const Gpu& gpu, const GpuScratch& scratch) override {
    static_assert(sizeof(SpinState) <= GpuScratch::kStateBytes);
    view_ = ViewForWaits(scratch, reinterpret_cast<SpinState*>(scratch.state()));
    view_.sync_slots = scratch.collectives();
    view_.ll_buffers = scratch.collectives().Plus(LLBufferOffset());
    view_.staging = scratch.collectives().Plus(zeroed_bytes());
    view_.ll = LLSizes();
    view_.zero_copy_thread_blocks = tuning_.zero_copy_thread_blocks;
    view_.overlaps = true;
    for (const auto load : {LoadSpinKernel, LoadOneShotKernel, LoadFloatSumTwoShotKernel, LoadFloatSumRingKernel,
                            LoadRmsNormOneShotKernel, LoadRmsNormTwoShotKernel, LoadDeviceCountsKernels}) {
      YALI_TRY(Check(load(view_), "load Yali's kernels on this GPU"));
    }
    SpinState state{};
    state.epoch_counter = context_.peers[0].first_epoch << kEpochShift;
    state.extra_epochs = context_.peers[0].first_epoch;
    return RunOnSideStream(gpu, "set the kernels' state", [&](cudaStream_t stream) {
      return cudaMemcpyAsync(view_.state, &state, sizeof state, cudaMemcpyHostToDevice, stream);
    });
  }

  Status Enqueue(const CollectiveOp& work, uint32_t max_thread_blocks, cudaStream_t stream) override {
    view_.max_thread_blocks = max_thread_blocks;
    const bool small = IsSmallPull(work);
    view_.pull_buffers = small ? view_.sync_slots.Plus(SmallPullOffset()) : view_.staging.Plus(tuning_.staging_bytes);
    view_.pull_buffer_bytes = small ? tuning_.small_pull_buffer_bytes : tuning_.pull_buffer_bytes;
    if (work.schedule.handshake) YALI_TRY(Check(LaunchHeaderRound(view_, work, false, stream), "launch the kernel"));
    const auto launch = kSpinLaunchers[static_cast<size_t>(work.kernel)];
    return Check(launch(view_, work, stream), "launch the kernel");
  }

  const SpinView* spin_view() const override { return &view_; }

  // The kernels poll the abort flags and report their own waits, so there is nothing to wake.
  void Wake(bool /*failed*/) override {}
  void Tick() override { lateness_.ReadNotes(context_.control.Of(context_.rank()).report.arrivals); }

 private:
  LLLayout LLSizes() const {
    return {static_cast<uint32_t>(tuning_.one_shot_buffer_bytes),
            static_cast<uint32_t>(tuning_.AlternatingBytes(context_.size()))};
  }
  uint64_t LLBufferOffset() const { return SyncSlotBytes(context_.size(), tuning_.dynamic_grid_lanes); }
  uint64_t SmallPullOffset() const { return LLBufferOffset() + LLSizes().Bytes(context_.size()); }
  bool IsSmallPull(const CollectiveOp& work) const {
    return work.schedule.one_shot_pull && work.schedule.StagingBytes(work.plan) <= tuning_.small_pull_buffer_bytes;
  }

  const CommContext context_;
  const Tuning& tuning_;
  SpinView view_{};
  GpuLateness lateness_{context_};
};

}  // namespace

SpinView ViewForWaits(const GpuScratch& scratch, SpinState* state) {
  SpinView view{};
  view.gpu = scratch.View();
  view.state = state;
  view.max_thread_blocks = 1;
  return view;
}

std::unique_ptr<GpuExecutor> MakeSpinExecutor(const CommContext& context, const Tuning& tuning) {
  return std::make_unique<SpinExecutor>(context, tuning);
}

}  // namespace yali
