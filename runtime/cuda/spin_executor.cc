// The host's side of the spinning kernel. The kernel times its own waits, so they end even if this process is stopped.
#include "kernels/cuda/spin.h"
#include "runtime/cuda/gpu_executor.h"

namespace yali {
namespace {

std::atomic<uint32_t> live_executors = 0;

uint64_t Nanoseconds(double seconds) { return static_cast<uint64_t>(seconds * 1e9); }

class SpinExecutor final : public GpuExecutor {
 public:
  explicit SpinExecutor(const EngineParts& parts) : parts_(parts) { ++live_executors; }
  ~SpinExecutor() override { --live_executors; }

  uint64_t scratch_bytes() const override { return RingOffset() + parts_.tuning.ring; }
  uint64_t zeroed_bytes() const override { return LetterBytes(parts_.links.size()); }

  Status Start(const Gpu& gpu, const GpuScratch& scratch) override {
    static_assert(sizeof(SpinState) <= GpuScratch::kStateBytes);
    view_ = {.gpu = scratch.View(),
             .letters = scratch.scratch(),
             .inboxes = scratch.scratch().Plus(zeroed_bytes()),
             .rings = scratch.scratch().Plus(RingOffset()),
             .inbox_bytes = parts_.tuning.inbox,
             .timeout_nanoseconds = Nanoseconds(parts_.facts[parts_.links.rank()].timeout_seconds),
             .slow_nanoseconds = Nanoseconds(kSlowWaitSeconds),
             .state = reinterpret_cast<SpinState*>(scratch.state())};
    YALI_TRY(Check(LoadSpinKernel(), "load Yali's kernels on this GPU"));
    SpinState state{};
    state.clock = parts_.hooks.first_epoch << kEpochShift;
    state.uncounted = parts_.hooks.first_epoch;
    return RunOnSideStream(gpu, "set the kernels' state", [&](cudaStream_t stream) {
      return cudaMemcpyAsync(view_.state, &state, sizeof state, cudaMemcpyHostToDevice, stream);
    });
  }

  Status Enqueue(const Work& work, cudaStream_t stream) override {
    const bool wide = work.schedule.lanes > parts_.tuning.narrow_lanes;
    return Check(wide ? LaunchWide(view_, work, stream) : LaunchNarrow(view_, work, stream), "launch the kernel");
  }

  const SpinView* spin_view() const override { return &view_; }

  // Kernels read the halt words themselves.
  void Wake(bool /*failed*/) override {}

  void Tick() override {
    Stall& slow = parts_.control.board(parts_.links.rank()).report.slow;
    if (std::atomic_ref(slow.kind).load() == StallKind::kNone) return;
    parts_.health.Warn(TroubleFrom(slow, parts_.links.size()));
    std::atomic_ref(slow.kind).store(StallKind::kNone);
  }

 private:
  uint64_t RingOffset() const { return zeroed_bytes() + 2 * parts_.tuning.inbox * parts_.links.size(); }

  const EngineParts parts_;
  SpinView view_{};
};

}  // namespace

uint32_t CountSpinExecutors() { return live_executors; }

std::unique_ptr<GpuExecutor> MakeSpinExecutor(const EngineParts& parts) {
  return std::make_unique<SpinExecutor>(parts);
}

}  // namespace yali
