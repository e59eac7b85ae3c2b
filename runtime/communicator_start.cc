// A communicator's beginning and end.
#include "base/log.h"
#include "runtime/communicator.h"

namespace yali {
namespace {

Result<RankFacts> LookAround(const Options& options, int rank) {
  YALI_TRY(options.settings.fault);
  RankFacts facts = OwnFacts(options.settings);
  YALI_TRY(ChooseDevice(options.settings.device, options.local_rank.value_or(rank), facts));
  if (options.hooks.edit_facts) options.hooks.edit_facts(facts);
  return facts;
}

}  // namespace

Result<std::unique_ptr<Communicator>> Communicator::Create(std::unique_ptr<Links> links, Options options,
                                                           const Deadline& deadline) {
  std::unique_ptr<Communicator> communicator(new Communicator(std::move(links), std::move(options)));
  YALI_TRY(communicator->Start(deadline));
  return communicator;
}

Communicator::Communicator(std::unique_ptr<Links> links, Options options)
    : links_(std::move(links)), options_(std::move(options)) {}

Status Communicator::Start(const Deadline& deadline) {
  const Exchange exchange{"init", deadline};
  YALI_ASSIGN(facts_, GatherFacts(*links_, exchange, LookAround(options_, rank())));
  if (!links_->OneHost()) {
    return Error(Code::kUnsupported,
                 "the ranks cannot all share memory, and a communicator cannot span several hosts yet; for containers "
                 "on one host, set YALI_ROOT=unix:/a/shared/path");
  }
  YALI_ASSIGN(placement_, ChoosePlacement(facts_));
  tuning_ = ChooseTuning(placement_, size(), options_.settings.algorithm, options_.scratch_bytes);
  YALI_TRY(control_.Open(*links_, exchange));
  health_.emplace(*links_, control_, facts_, [this](bool failed) { engine_->Wake(failed); });
  const bool on_host = placement_.kind == PlacementKind::kHost;
  if (on_host && !placement_.fallback.empty()) Log(LogLevel::kWarn, "rank {}: {}", rank(), placement_.fallback);
  YALI_ASSIGN(engine_, on_host ? StartHostEngine(parts(), exchange) : StartGpuEngine(parts(), exchange, placement_));
  buffers_.emplace(parts(), *engine_);
  description_ = DescribeAsJson(rank(), facts_, placement_);
  Log(LogLevel::kInfo, "rank {} of {} is ready: {}", rank(), size(), placement_.reason);
  Observe();
  return {};
}

void Communicator::Observe() {
  Links::Observer observer;
  observer.on_gone = [this](int rank, bool goodbye) {
    health_->MarkGone(rank, goodbye ? Presence::kLeft : Presence::kDied);
  };
  observer.on_failure = [this](int /*rank*/, const Status& status) { health_->Notice(status); };
  observer.tick_seconds = engine_->tick_seconds();
  if (observer.tick_seconds != 0) {
    observer.on_tick = [this] {
      health_->Poll();
      engine_->Tick();
    };
  }
  links_->Observe(std::move(observer));
}

Communicator::~Communicator() {
  if (!engine_) return;
  // The service thread still times these calls, and ends them if they fail.
  (void)engine_->Drain();
  links_->Observe({});
  health_->Poll();
  health_->MarkGone(rank(), Presence::kLeft);
}

}  // namespace yali
