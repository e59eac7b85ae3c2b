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
  Strided rings() const override { return view_.rings; }

  Status Start(const Gpu& gpu, const GpuScratch& scratch) override {
    static_assert(sizeof(SpinState) <= GpuScratch::kStateBytes);
    view_ = ViewForWaits(parts_, scratch, reinterpret_cast<SpinState*>(scratch.state()));
    view_.letters = scratch.collectives();
    view_.inboxes = scratch.collectives().Plus(zeroed_bytes());
    view_.rings = scratch.collectives().Plus(RingOffset());
    view_.inbox_bytes = parts_.tuning.inbox;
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
  void Tick() override {}

 private:
  uint64_t RingOffset() const { return zeroed_bytes() + 2 * parts_.tuning.inbox * parts_.links.size(); }

  const EngineParts parts_;
  SpinView view_{};
};

}  // namespace

SpinView ViewForWaits(const EngineParts& parts, const GpuScratch& scratch, SpinState* state) {
  SpinView view{};
  view.gpu = scratch.View();
  view.timeout_nanoseconds = Nanoseconds(parts.facts[parts.links.rank()].timeout_seconds);
  view.slow_nanoseconds = Nanoseconds(kSlowWaitSeconds);
  view.state = state;
  return view;
}

uint32_t CountSpinExecutors() { return live_executors; }

std::unique_ptr<GpuExecutor> MakeSpinExecutor(const EngineParts& parts) {
  return std::make_unique<SpinExecutor>(parts);
}

}  // namespace yali
