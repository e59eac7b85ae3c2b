// Times calls by the wall clock, from a barrier until the slowest rank has synchronised.
#include "tools/bench/measure.h"

#include <algorithm>
#include <chrono>

namespace yali::tools {
namespace {

// The median time of `run`, which has finished its work when it returns.
double MedianSeconds(const Team& team, int repeats, const Work& run) {
  std::vector<double> times;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    // The first barrier wakes the ranks that fell asleep, so that all leave the second close together.
    team.Barrier();
    team.Barrier();
    const auto start = std::chrono::steady_clock::now();
    run();
    times.push_back(team.Max(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()));
  }
  std::sort(times.begin(), times.end());
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

// Enqueues `calls` calls: as they are, or as one graph.
Work Batch(const Trial& trial, Device& device, int calls, bool as_graph) {
  const Work enqueue = [&trial, calls] {
    for (int call = 0; call < calls; ++call) trial.Enqueue();
  };
  return as_graph ? device.Capture(enqueue) : enqueue;
}

Measurement Measure(const BenchOptions& options, const Team& team, const Communicator& comm, const Trial& trial,
                    bool checked, bool in_place) {
  const bool as_graph = options.calls_per_graph > 0;
  uint64_t wrong = 0;
  if (checked) {
    const Work one_call = Batch(trial, comm.device(), 1, as_graph);
    for (int check = 0; check < options.checks; ++check) {
      trial.Prepare();
      one_call();
      wrong = std::max(wrong, trial.CountWrong());
    }
  }

  const int calls_per_batch = std::max(options.calls_per_graph, 1);
  const Work batch = Batch(trial, comm.device(), calls_per_batch, as_graph);
  const auto run = [&](int calls) {
    for (int made = 0; made < calls; made += calls_per_batch) batch();
    comm.Synchronize();
  };
  // From here to the last timing the device sees only the calls: between time-sliced ranks, any other work would add
  // a switch of process to them.
  trial.Prepare();
  run(options.warmup_calls);
  const double seconds = MedianSeconds(team, options.repeats, [&] { run(options.calls); }) / options.calls;
  if (!checked) return {seconds, std::nullopt};

  // Calls made back to back can go wrong where a lone one does not. In place, they have overwritten their input.
  if (!in_place) wrong = std::max(wrong, trial.CountWrong());
  return {seconds, team.Sum(wrong)};
}

}  // namespace

Row MeasureRow(const BenchOptions& options, const Team& team, const Workload& workload, const Collective& collective,
               std::optional<int> root, size_t bytes) {
  const bool checked = IsChecked(options, collective);
  const Trial out_of_place(workload, collective, bytes, /*in_place=*/false, root.value_or(0));
  const Trial in_place(workload, collective, bytes, /*in_place=*/true, root.value_or(0));
  return {.bytes = out_of_place.bytes(),
          .count = out_of_place.count(),
          .type = collective.extent == Extent::kNothing ? "none" : workload.type.name,
          .op = collective.has_op ? kOps[workload.op].name : "none",
          .root = root,
          .out_of_place = Measure(options, team, workload.comm, out_of_place, checked, /*in_place=*/false),
          .in_place = Measure(options, team, workload.comm, in_place, checked, /*in_place=*/true)};
}

double MeasureCopyBandwidth(const BenchOptions& options, const Team& team, const Communicator& comm) {
  // Enough to hide the cost of one synchronisation, however few calls the flags ask for.
  constexpr int kCopies = 20;
  const size_t bytes = std::max<size_t>(options.sizes.back(), 1);
  Device& device = comm.device();
  Memory from;
  Memory to;
  Work copy = [] {};
  if (comm.rank() == 0) {
    from = device.Allocate(bytes);
    to = device.Allocate(bytes);
    const Pattern random = Pattern::Input(kElementTypes[yaliUint8], yaliSum, 0, bytes);
    random.Fill(device, from.get(), bytes);
    random.Fill(device, to.get(), bytes);
    copy = [&] {
      for (int made = 0; made < kCopies; ++made) device.Copy(to.get(), from.get(), bytes);
      device.Synchronize();
    };
  }
  copy();  // Raises the clocks of a GPU that was idle.
  return 2.0 * static_cast<double>(bytes) * kCopies / MedianSeconds(team, options.repeats, copy);
}

}  // namespace yali::tools
