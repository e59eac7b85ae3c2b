// A communicator's table is fixed at init. So the search goes in rounds: each makes a communicator whose table has one
// candidate for every collective and size, and times them all. Every rank gets the same times, and so makes the same
// choices. Only rank 0 knows the rules of the table that was in use, and only its tables count.
#include "tools/bench/tuner.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "tools/bench/measure.h"
#include "tools/bench/table_file.h"
#include "tools/common/failure.h"
#include "tools/common/output.h"

namespace yali::tools {
namespace {

constexpr double kNotTimed = std::numeric_limits<double>::infinity();
// Each search around the best rule so far changes one parameter.
constexpr size_t kRefinements = 2;
// This many of the best rules are compared with the present rule and the built-in one in the last stage.
constexpr size_t kBestRules = 2;
constexpr size_t kLastStageRounds = kBestRules + 2;
// A rule replaces an earlier one of the last stage only if its time is below this fraction, since a smaller gain may be
// noise.
constexpr double kMustBeat = 0.97;

struct Timed {
  Rule rule;
  double seconds = kNotTimed;
};

// The search for one collective at one size.
struct Search {
  const Collective* collective;
  size_t bytes;
  std::vector<Timed> tried{};  // From the fastest to the slowest, between stages.
  // The rules that the present stage times. In the last stage, the first is the present rule, and the second the
  // built-in one.
  std::vector<Timed> stage{};

  const Timed& Winner() const {
    const Timed* winner = stage.data();
    for (const Timed& timed : stage) {
      if (timed.seconds < kMustBeat * winner->seconds) winner = &timed;
    }
    return *winner;
  }
};

class Tuner {
 public:
  Tuner(const BenchOptions& options, const HostComm& host_comm, Description job)
      : options_(options), host_comm_(host_comm), job_(std::move(job)), on_gpu_(job_.placement != "host") {
    for (const Collective& collective : options.collectives) {
      for (const size_t bytes : options.sizes) searches_.push_back({&collective, bytes});
    }
  }

  // Returns the table of the winners.
  Table Run(const Table& present) {
    for (Search& search : searches_) {
      for (const Rule& rule : FirstCandidates(search.bytes, on_gpu_)) search.stage.push_back({rule});
    }
    // A host's times vary far more than a GPU's.
    const size_t last_stage_passes = on_gpu_ ? 2 : 10;
    rounds_ = StageRounds() + kRefinements * kMaxVariations + last_stage_passes * kLastStageRounds;
    RunStage(StageRounds(), false);
    for (size_t refinement = 0; refinement < kRefinements; ++refinement) {
      for (Search& search : searches_) {
        EndStage(search);
        for (const Rule& rule : VariationsOf(search.tried[0].rule)) {
          if (std::ranges::count(search.tried, rule, &Timed::rule) == 0) search.stage.push_back({rule});
        }
      }
      RunStage(kMaxVariations, false);
    }
    for (Search& search : searches_) {
      EndStage(search);
      search.stage.push_back({RuleFor(present, search.collective->name, search.bytes)});
      search.stage.push_back({Rule()});
      for (size_t index = 0; index < std::min(kBestRules, search.tried.size()); ++index)
        search.stage.push_back({search.tried[index].rule});
    }
    for (size_t pass = 0; pass < last_stage_passes; ++pass) RunStage(kLastStageRounds, true);
    return TableOf([](const Search& search) { return search.Winner().rule; });
  }

  const std::vector<Search>& searches() const { return searches_; }

 private:
  size_t StageRounds() const {
    size_t rounds = 0;
    for (const Search& search : searches_) rounds = std::max(rounds, search.stage.size());
    return rounds;
  }

  static void EndStage(Search& search) {
    search.tried.insert(search.tried.end(), search.stage.begin(), search.stage.end());
    search.stage.clear();
    std::ranges::stable_sort(search.tried, {}, &Timed::seconds);
  }

  // A size's rule reaches half way to the next size, on a logarithmic scale. Calls that are far outside the measured
  // sizes keep the built-in choice, unless the sizes reach from latency-bound calls to bandwidth-bound ones.
  template <typename RuleOf>
  Table TableOf(const RuleOf& rule_of) const {
    constexpr size_t kLatencyBound = size_t{1} << 10;
    constexpr size_t kBandwidthBound = size_t{64} << 20;
    Table table;
    for (const Search& search : searches_) {
      std::vector<SizeRule>& rules = table[search.collective->name];
      if (rules.empty() && search.bytes > kLatencyBound) rules.push_back({search.bytes / 2, {}});
      const auto next = std::ranges::upper_bound(options_.sizes, search.bytes);
      std::optional<size_t> max_bytes;
      if (next != options_.sizes.end()) {
        max_bytes = static_cast<size_t>(std::sqrt(static_cast<double>(search.bytes) * static_cast<double>(*next)));
      } else if (search.bytes < kBandwidthBound) {
        max_bytes = 2 * search.bytes;
      }
      const Rule rule = rule_of(search);
      if (!rules.empty() && rules.back().rule == rule) rules.pop_back();
      rules.push_back({max_bytes, rule});
    }
    return table;
  }

  // The table reaches the library through a file in memory, so that a killed tuner leaves nothing behind.
  Communicator InitWith(const Table& table) const {
    const std::unique_ptr<FILE, int (*)(FILE*)> file(fdopen(memfd_create("yali-tuning", MFD_CLOEXEC), "w"), fclose);
    if (file == nullptr || fputs(FileText(job_, table).c_str(), file.get()) < 0 || fflush(file.get()) != 0)
      Fail("cannot make a file in memory");
    return Communicator(YALI_DEVICE_AUTO, 0, fmt::format("/proc/self/fd/{}", fileno(file.get())).c_str());
  }

  // A timing lasts about a millisecond, or one call if that is longer.
  BenchOptions TimingOf(size_t bytes, bool last_stage) const {
    BenchOptions timing;
    timing.calls = static_cast<int>(std::clamp<size_t>((on_gpu_ ? 64 << 20 : 4 << 20) / bytes, 1, on_gpu_ ? 32 : 512));
    timing.calls_per_graph = on_gpu_ ? timing.calls : 0;
    timing.warmup_calls = timing.calls;
    timing.repeats = last_stage ? 7 : 3;
    return timing;
  }

  void RunStage(size_t rounds, bool last_stage) {
    for (size_t round = 0; round < rounds; ++round) {
      if (round < StageRounds()) RunRound(round, last_stage);
      ShowProgress(++rounds_done_);
    }
  }

  // In the last stage, every rule's result is also checked bit for bit.
  void RunRound(size_t round, bool last_stage) {
    const Communicator comm = InitWith(
        TableOf([&](const Search& search) { return round < search.stage.size() ? search.stage[round].rule : Rule(); }));
    const Workload workload(comm, options_.buffers, options_.types[0], options_.ops[0].id, options_.sizes.back());
    CheckedCall(workload, kAllReduce, options_.sizes.back(), false).Prepare();
    for (Search& search : searches_) {
      if (round >= search.stage.size()) continue;
      Timed& timed = search.stage[round];
      const CheckedCall call(workload, *search.collective, search.bytes, false, *options_.root);
      if (last_stage) call.Prepare();
      timed.seconds = std::min(timed.seconds, TimeCall(TimingOf(search.bytes, last_stage), host_comm_, comm, call));
      if (last_stage && host_comm_.Sum(call.CountWrong()) != 0) {
        Fail("{} of {} gave a wrong result with {}", search.collective->name, FormatBytes(search.bytes),
             Describe(timed.rule));
      }
    }
  }

  void ShowProgress(size_t done) const {
    constexpr size_t kWidth = 40;
    if (host_comm_.rank() != 0) return;
    fmt::print(stderr, "\rtuning [{:<{}}] {:3}%{}", std::string(kWidth * done / rounds_, '#'), kWidth,
               100 * done / rounds_, done == rounds_ ? "\n" : "");
  }

  const BenchOptions& options_;
  const HostComm& host_comm_;
  const Description job_;
  const bool on_gpu_;
  std::vector<Search> searches_;
  size_t rounds_ = 0;
  size_t rounds_done_ = 0;
};

std::string SearchesAsText(const std::vector<Search>& searches) {
  std::string text =
      fmt::format("# {:<14} {:>9} {:>11} {:>11}  rule\n", "collective", "size", "before (us)", "after (us)");
  for (const Search& search : searches) {
    text += fmt::format("  {:<14} {:>9} {:>11.2f} {:>11.2f}  {}\n", search.collective->name, FormatBytes(search.bytes),
                        search.stage[0].seconds * 1e6, search.Winner().seconds * 1e6, Describe(search.Winner().rule));
  }
  return text;
}

std::string SearchesAsJson(const std::vector<Search>& searches) {
  using Object = nlohmann::ordered_json;
  const auto timing = [](const Timed& one) {
    return Object{{"rule", Describe(one.rule)}, {"time_us", one.seconds * 1e6}};
  };
  Object results = Object::array();
  for (const Search& search : searches) {
    Object tried = Object::array();
    for (const Timed& one : search.tried) tried.push_back(timing(one));
    results.push_back({{"collective", search.collective->name},
                       {"bytes", search.bytes},
                       {"before", timing(search.stage[0])},
                       {"after", timing(search.Winner())},
                       {"tried", tried}});
  }
  return Object{{"results", results}}.dump() + "\n";
}

// Returns why this job cannot be tuned, or an empty string.
std::string ObstacleToTuning(const BenchOptions& options, const Description& job) {
  if (job.ranks.size() == 1) return "--tune needs at least 2 ranks: start it with yali-launch -n";
  if (std::ranges::any_of(job.ranks, &RankInfo::node_index)) return "--tune needs all ranks on one host";
  if (job.executor == "leader")
    return "time-sliced ranks have only one algorithm: start the job with yali-launch --mps";
  if (*options.root >= std::ssize(job.ranks))
    return fmt::format("-r is {}, and this job has no such rank", *options.root);
  const char* forced = std::getenv("YALI_ALGO");
  if (forced != nullptr && *forced != '\0' && strcasecmp(forced, "auto") != 0)
    return "YALI_ALGO overrides every table: unset it";
  return "";
}

}  // namespace

int RunTuner(const BenchOptions& options) {
  const HostComm host_comm;
  const bool first = host_comm.rank() == 0;
  const Description job = Communicator(YALI_DEVICE_AUTO).Describe();
  if (const std::string obstacle = ObstacleToTuning(options, job); !obstacle.empty()) {
    if (first) PrintError(kBenchName, obstacle.c_str());
    host_comm.Barrier();
    return kExitUsage;
  }
  // The library refuses a file that is not one of tables, so the tuner never overwrites anything else.
  Communicator(YALI_DEVICE_AUTO, 0, first && HasContent(options.tune) ? options.tune.c_str() : "").Synchronize();
  if (first) CheckWritable(options.tune);

  Tuner tuner(options, host_comm, job);
  const Table table = tuner.Run(first ? TableInUse(job) : Table());
  if (first) {
    SaveTable(options.tune, job, table);
    Print(options.json
              ? SearchesAsJson(tuner.searches())
              : SearchesAsText(tuner.searches()) + fmt::format("# Use it with YALI_TUNING={}\n", options.tune));
  }
  host_comm.Barrier();
  return 0;
}

}  // namespace yali::tools
