// Runs calls on the calling thread, and decides how it waits: spin briefly, then yield, then sleep.
#include <sched.h>

#include <algorithm>

#include "kernels/host/worker.h"
#include "runtime/engine.h"

namespace yali {
namespace {

void Relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

class HostEngine final : public Engine {
 public:
  explicit HostEngine(const EngineParts& parts)
      : parts_(parts),
        letter_bytes_(RoundUp(sizeof(Letter) + parts.tuning.inbox, kLinePair)),
        scratch_(HostMemory(), kLinePair + 2 * letter_bytes_ + parts.tuning.ring),
        crowded_(parts.links.size() > sysconf(_SC_NPROCESSORS_ONLN)) {}

  Status Start(const Exchange& exchange) {
    YALI_TRY(scratch_.GrowTo(parts_.links, exchange, scratch_.stride()));
    std::vector<HostPost> posts;
    for (int rank = 0; rank < parts_.links.size(); ++rank) {
      char* letters = scratch_.Part(rank) + kLinePair;
      posts.push_back({reinterpret_cast<Bell*>(scratch_.Part(rank)),
                       {letters, letters + letter_bytes_},
                       letters + 2 * letter_bytes_});
    }
    // The host has no regions but the heap, whose id is 1.
    regions_.resize(2 * posts.size());
    worker_.emplace(parts_.links.rank(), std::move(posts), regions_.data(), &parts_.control.halt(),
                    parts_.hooks.first_epoch);
    return {};
  }

  Status CheckBuffer(const void* /*pointer*/, uint64_t /*bytes*/) const override { return {}; }

  Status Run(const Work& work, Stream /*stream*/) override {
    ++calls_;
    worker_->Begin(work);
    Progress progress = worker_->Advance();
    while (progress == Progress::kBlocked) {
      const uint64_t waits = worker_->waits();
      const auto moved = [&] {
        progress = worker_->Advance();
        return progress != Progress::kBlocked || worker_->waits() != waits;
      };
      if (!SpinUntil(moved)) YALI_TRY(SleepUntil(moved, work));
    }
    if (progress == Progress::kDone) return {};
    if (worker_->fault() == StallKind::kNone) return parts_.health.Check();
    return parts_.health.Fail(Trouble{worker_->fault(), calls_, worker_->Signatures(), {worker_->stale_rank()}, true});
  }

  Status Synchronize(Stream /*stream*/) override { return {}; }
  Status Drain() override { return {}; }
  bool Capturing() const override { return false; }

  const Memory& heap_memory() const override { return HostMemory(); }

  Status SetRegion(uint32_t id, const std::vector<char*>& bases) override {
    for (size_t rank = 0; rank < bases.size(); ++rank) regions_.at(id * bases.size() + rank) = {bases[rank], id};
    return {};
  }

  void Wake(bool /*failed*/) override { worker_->WakeAll(); }

 private:
  // Processors fetch cache lines in pairs.
  static constexpr uint64_t kLinePair = 128;

  // Where there are more ranks than cores, the awaited rank may need this very core.
  template <typename Predicate>
  bool SpinUntil(const Predicate& moved) const {
    constexpr int kSpins = 256;
    for (int spin = 0; spin < (crowded_ ? 0 : kSpins); ++spin) {
      Relax();
      if (moved()) return true;
    }
    const Deadline yielding(crowded_ ? 100e-6 : 500e-6);
    do {
      sched_yield();
      if (moved()) return true;
    } while (!yielding.Passed());
    return false;
  }

  template <typename Predicate>
  Status SleepUntil(const Predicate& moved, const Work& work) {
    // In case the rank that should wake this one dies first.
    constexpr double kLongestSleep = 0.25;
    Health& health = parts_.health;
    const Deadline deadline(parts_.facts[parts_.links.rank()].timeout_seconds);
    for (bool warned = false;; worker_->Sleep(std::clamp(deadline.Remaining(), 0.0, kLongestSleep))) {
      // Read before the flags are: see Halt.
      const bool aborted = health.Aborted();
      const bool gone = health.AnyGone();
      const bool late = deadline.Passed();
      const bool slow = !warned && deadline.Elapsed() > kSlowWaitSeconds;
      if (moved()) return {};
      if (aborted) return health.Check();
      if (!gone && !late && !slow) continue;
      const StallKind kind = gone ? StallKind::kGone : late ? StallKind::kTimeout : StallKind::kSlow;
      const Trouble trouble{kind, calls_, {work.header.signature}, worker_->Missing(), worker_->Opened()};
      if (trouble.ranks.empty()) continue;
      if (kind != StallKind::kSlow) return health.Fail(trouble);
      health.Warn(trouble);
      warned = true;
    }
  }

  const EngineParts parts_;
  const uint64_t letter_bytes_;
  Window scratch_;
  const bool crowded_;
  std::vector<Region> regions_;
  std::optional<HostWorker> worker_;
  uint64_t calls_ = 0;
};

}  // namespace

Result<std::unique_ptr<Engine>> StartHostEngine(const EngineParts& parts, const Exchange& exchange) {
  auto engine = std::make_unique<HostEngine>(parts);
  YALI_TRY(engine->Start(exchange));
  return std::unique_ptr<Engine>(std::move(engine));
}

}  // namespace yali
