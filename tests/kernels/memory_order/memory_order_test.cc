// Runs random jobs on the real kernels in weakly ordered memory, and again with each fence, acquire and release removed
// or narrowed in turn. YALI_SIMULATION_SCHEDULES and YALI_SIMULATION_SEED say how many jobs of each kind, and which.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <regex>
#include <set>

#include "base/settings.h"
#include "tests/kernels/memory_order/random_job.h"

namespace yali::test {
namespace {

// A site's label is its file and the text of its line. Lines with the same text get a "+" for each earlier one.
std::map<Site, std::string> SitesInSources() {
  const std::regex orders(
      R"(^ *([^/ ][^/]*)?(\bFence|[^.:]\bAcquire|yali::Acquire|AcquirePair|\bRelease|__threadfence\w*)\()");
  // ptx.cuh defines the operations. The other three need a switch, a network or nothing but a stream's end.
  const std::set<std::string> left_out = {"ptx.cuh", "multicast.cu", "multinode.cu", "probe.cu"};
  std::map<Site, std::string> sites;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("kernels/cuda")) {
    const std::string file = entry.path().filename();
    if (!entry.is_regular_file() || left_out.contains(file)) continue;
    std::ifstream source(entry.path());
    std::map<std::string, size_t> seen;
    uint32_t number = 1;
    for (std::string line; std::getline(source, line); ++number) {
      if (!std::regex_search(line, orders)) continue;
      line.erase(0, line.find_first_not_of(' '));
      sites[{file, number}] = fmt::format("{}: {}{}", file, std::string(seen[line]++, '+'), line);
    }
  }
  return sites;
}

// An ordering that no job needs beyond `reach`, and why.
struct Unneeded {
  const char* label;
  Reach reach;
  const char* reason;
};

constexpr Unneeded kUnneeded[] = {
    // Another ordering does the work of these.
    {"sendrecv.cu: Release(&wakeups", Reach::kNone, "the fence at the top of WakePeers precedes the store"},
    {"sendrecv.cu: __threadfence_system();  // Releases", Reach::kGpu, "the fence in WakePeers is cumulative"},
    {"sendrecv.cu: __threadfence_system();  // Acquires", Reach::kNone, "the fence in WakePeers acquires as much"},
    // These guard no data, and decide only when a failed kernel ends.
    {"wait.cuh: if (!HoldStream", Reach::kNone, "nothing is read after it"},
    {"wait.cuh: const uint64_t flags", Reach::kNone, "a wait polls for 5 ms more before it blames a rank that is gone"},
    // These guard against what the model does not do.
    {"sendrecv.cu: Acquire(&own.wanted", Reach::kNone,
     "a stream's write to host memory may be late for its own kernel"},
    {"sendrecv.cu: +__threadfence_system();", Reach::kNone, "it completes the acquire before it"},
    {"leader.cu: if (!last) Fence", Reach::kNone, "a kernel's write to host memory may be late for its own stream"},
    {"leader.cu: Fence(Scope::kGpu);", Reach::kNone, "loads of headers may be overtaken by that of the abort flag"},
    {"report.cuh: return __any_sync(kWholeWarp, Acquire(&view.abort_flags", Reach::kNone,
     "the abort flag may be loaded before a stream's wait has passed"},
    {"wait.cuh: if (Acquire(reinterpret_cast", Reach::kNone, "the host's loads of a report may be overtaken by stores"},
};

// Few jobs fail without these orderings. The search for one starts here, which only saves time.
struct Hint {
  const char* label;
  JobKind kind;
  uint64_t seed;
};

constexpr Hint kHints[] = {
    {"sendrecv.cu: __threadfence_system();  // Releases", JobKind::kSteppedTransfers, 140},
    {"sendrecv.cu: __threadfence_system();", JobKind::kSteppedTransfers, 242},
    {"report.cuh: return __any_sync(kWholeWarp, Acquire(view.gave_up", JobKind::kAbort, 0},
    {"eager_sendrecv.cu: uint64_t reached", JobKind::kSpinning, 60},
    {"report.cuh: Fence", JobKind::kAbort, 0},
    {"report.cuh: if (IsFirstInWarp()) Release", JobKind::kMismatch, 0},
};

template <typename Row, size_t kRows>
const Row* RowFor(const Row (&rows)[kRows], const std::string& label) {
  const Row* row = std::ranges::find_if(rows, [&](const Row& one) { return label.starts_with(one.label); });
  return row == std::end(rows) ? nullptr : row;
}

// A kernel that reads a stale pointer may crash, so the job runs in a child.
bool FailsWhenWeakened(JobKind kind, uint64_t seed, const Reaches& weakened) {
  const pid_t child = fork();
  if (child == 0) _exit(RunRandomJob(kind, seed, weakened).failure.empty() ? 0 : 1);
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  return status != 0;
}

class MemoryOrderTest : public testing::Test {
 protected:
  struct Job {
    JobKind kind;
    uint64_t seed;
    JobOutcome outcome;
  };

  static std::vector<Job> RunJobs(int default_count, const Reaches& weakened) {
    constexpr int kMost = 1'000'000'000;
    const int first = ReadInteger(ProcessEnvironment(), "YALI_SIMULATION_SEED", 0, kMost)->value_or(0);
    const int count = ReadInteger(ProcessEnvironment(), "YALI_SIMULATION_SCHEDULES", 1, kMost)->value_or(default_count);
    std::vector<Job> jobs;
    for (uint64_t seed = first; seed < static_cast<uint64_t>(first) + count; ++seed) {
      for (int number = 0; number < kJobKinds; ++number) {
        const auto kind = static_cast<JobKind>(number);
        jobs.push_back({kind, seed, RunRandomJob(kind, seed, weakened)});
      }
    }
    return jobs;
  }

  static const std::vector<Job>& SoundJobs() {
    static const std::vector<Job> jobs = RunJobs(60, {});
    return jobs;
  }

  static void ExpectNoFailure(const std::vector<Job>& jobs) {
    for (const Job& job : jobs) {
      EXPECT_EQ(job.outcome.failure, "") << "in job " << job.seed << " of kind " << static_cast<int>(job.kind);
    }
  }

  // Returns the widest reach that a job has asked of `site`.
  static Reach ReachOf(const Job& job, const Site& site) {
    const auto found = job.outcome.sites.find(site);
    return found == job.outcome.sites.end() ? Reach::kNone : found->second;
  }

  // Returns whether some job succeeds as it is, and fails if `site` reaches only as far as `reach`.
  static bool IsNeeded(const Site& site, const std::string& label, Reach reach) {
    constexpr uint64_t kLongestSearch = 3000;
    if (const Hint* hint = RowFor(kHints, label)) {
      for (uint64_t seed = hint->seed; seed < hint->seed + kLongestSearch; ++seed) {
        if (FailsWhenWeakened(hint->kind, seed, {{site, reach}})) return !FailsWhenWeakened(hint->kind, seed, {});
      }
    }
    return std::ranges::any_of(SoundJobs(), [&](const Job& job) {
      return job.outcome.failure.empty() && ReachOf(job, site) > reach &&
             FailsWhenWeakened(job.kind, job.seed, {{site, reach}});
    });
  }
};

TEST_F(MemoryOrderTest, EveryResultIsRight) { ExpectNoFailure(SoundJobs()); }

TEST_F(MemoryOrderTest, SomeJobFailsForEachOrderingThatIsRemovedOrNarrowed) {
  const std::map<Site, std::string> sites = SitesInSources();
  for (const Job& job : SoundJobs()) {
    for (const auto& [site, reach] : job.outcome.sites) {
      ASSERT_TRUE(sites.contains(site)) << site.first << ":" << site.second << " was not found in the sources";
    }
  }
  for (const auto& [site, label] : sites) {
    Reach widest = Reach::kNone;
    for (const Job& job : SoundJobs()) widest = std::max(widest, ReachOf(job, site));
    EXPECT_NE(widest, Reach::kNone) << "no job runs " << label;
    const Unneeded* unneeded = RowFor(kUnneeded, label);
    for (const Reach reach : {Reach::kNone, Reach::kGpu}) {
      if (reach >= widest || (unneeded != nullptr && reach >= unneeded->reach)) continue;
      EXPECT_TRUE(IsNeeded(site, label, reach)) << (reach == Reach::kNone ? "removed: " : "narrowed: ") << label;
    }
  }
}

TEST_F(MemoryOrderTest, NoJobFailsWithoutTheOtherOrderings) {
  Reaches weakened;
  for (const auto& [site, label] : SitesInSources()) {
    if (const Unneeded* unneeded = RowFor(kUnneeded, label)) weakened[site] = unneeded->reach;
  }
  ASSERT_EQ(weakened.size(), std::size(kUnneeded));
  ExpectNoFailure(RunJobs(15, weakened));
}

// The second half of a pair may arrive first. This is why an LL packet's flag is XORed with its data.
TEST_F(MemoryOrderTest, SixteenBytesTear) {
  int torn = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SimulatedGpus gpus(seed, {});
    auto* pair = reinterpret_cast<uint64_t*>(gpus.Allocate(2 * sizeof(uint64_t)));
    gpus.NewStream(0, 0).Enqueue([&] {
      for (const int half : {0, 1}) gpus.Store(pair + half, sizeof *pair, 1, Reach::kNone);
    });
    gpus.NewStream(1, 1).Enqueue([&] {
      while (gpus.Load(pair + 1, sizeof *pair, Reach::kSystem) == 0) gpus.Yield();
      torn += gpus.Load(pair, sizeof *pair, Reach::kNone) == 0 ? 1 : 0;
    });
    ASSERT_EQ(gpus.Run(), "");
  }
  EXPECT_GT(torn, 0);
}

}  // namespace
}  // namespace yali::test
