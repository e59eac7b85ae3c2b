// Checks the options against this machine, and gathers what the job needs.
#include "tools/launch/plan.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include "base/settings.h"

namespace yali::launch {
namespace {

constexpr const char* kVisibleGpus = "CUDA_VISIBLE_DEVICES";

// Otherwise a pipe or socket of ours would get the number of a closed one, and be taken for it.
void FillClosedStdio() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

// The ranks inherit the raised limit, which suits them: in a large job they hold a socket for each peer.
Status RaiseDescriptorLimit(const Plan& plan) {
  const Options& options = plan.options;
  const rlim_t per_rank = 3 + (plan.tripwires ? 1 : 0) + (options.log_dir.empty() ? 0 : 2);  // 3: two pipes, a pidfd.
  const rlim_t needed = per_rank * options.ranks + 32;
  constexpr rlim_t kRoomForInherited = 256;
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < needed) {
    return Error(Code::kSystemError, "{} ranks need {} open files, but the hard limit is {}; raise it (ulimit -Hn)",
                 options.ranks, needed, limit.rlim_max);
  }
  // Across hosts, a communicator has a connection to every rank of the others.
  const rlim_t for_peers = options.nodes > 1 ? 8 * kMaxRanks : 0;
  limit.rlim_cur = std::clamp(needed + kRoomForInherited + for_peers, limit.rlim_cur, limit.rlim_max);
  return setrlimit(RLIMIT_NOFILE, &limit) == 0 ? Status() : SystemError("cannot raise the limit on open files", errno);
}

Status PrepareMps(Plan& plan, Variables& variables) {
  Command& control = plan.mps.emplace();
  YALI_ASSIGN(control.path, Mps::FindControl());
  YALI_TRY(plan.mps_folder.Make());
  variables["CUDA_MPS_PIPE_DIRECTORY"] = plan.mps_folder.path();
  variables.emplace("CUDA_MPS_LOG_DIRECTORY", plan.mps_folder.path());
  control.environment = Flatten(variables);
  control.terminal = plan.terminal.get();
  // A client gets two hardware queues by default, so a stream that waits for a peer blocks half of its others. The
  // clients draw on one pool, which leaves room for the usual eight only where there are few.
  constexpr int kMostRanksWithUsualQueues = 8;
  if (plan.options.ranks <= kMostRanksWithUsualQueues) variables.emplace("CUDA_DEVICE_MAX_CONNECTIONS", "8");
  if (variables.contains(kVisibleGpus)) variables[kVisibleGpus] = GpusBehindMps(variables[kVisibleGpus]);
  return {};
}

Status PrepareResources(Plan& plan, Variables& variables) {
  const Options& options = plan.options;
  // With them, the largest jobs would not fit the common hard limit of 4,096 descriptors.
  constexpr int kMaxRanksWithTripwires = 512;
  plan.tripwires = options.ranks > 1 && options.ranks <= kMaxRanksWithTripwires;
  YALI_TRY(RaiseDescriptorLimit(plan));
  plan.no_input = Fd(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!plan.no_input.valid()) return SystemError("cannot open /dev/null", errno);
  plan.terminal = Fd(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  // What is typed while a job runs in the background is meant for the shell.
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  plan.pass_stdin = foreground < 0 || foreground == getpgrp();

  if (options.bind_to_cores) {
    const std::vector<CpuList> cores = AllowedCores();
    if (cores.empty()) return Error(Code::kUnsupported, "--bind-to core handles hosts of up to {} CPUs", CPU_SETSIZE);
    plan.cpus = ShareCores(cores, options.ranks);
  }
  if (options.mps) YALI_TRY(PrepareMps(plan, variables));
  if (options.nccl) YALI_TRY(AddNcclVariables(variables));  // After the above, since MPS's daemon needs none of it.
  YALI_ASSIGN(plan.master_port, ReservePort());
  if (options.nodes > 1) return {};
  YALI_ASSIGN(const Place place, PlaceAlone(options.ranks, plan.master_port.number));
  Settle(plan, place);
  return {};
}

}  // namespace

Verdict CannotStart(const Status& status) {
  if (status.code() == Code::kInvalidArgument) return {kExitNotFound, status.message()};
  return {status.code() == Code::kInvalidUsage ? kExitCannotRun : kExitLauncherFailed, status.message()};
}

void Settle(Plan& plan, const Place& place) {
  AddJobVariables(plan.options, place, plan.variables);
  plan.rank.environment = Flatten(plan.variables);
  plan.first_rank = place.first_rank;
}

Verdict Prepare(Plan& plan) {
  FillClosedStdio();
  const Options& options = plan.options;
  Variables& variables = plan.variables = InheritedVariables();
  if (!options.gpus.empty()) {
    const char* inherited = variables.contains(kVisibleGpus) ? variables[kVisibleGpus].c_str() : nullptr;
    const Result<std::string> gpus = ChooseGpus(options.gpus, inherited);
    if (!gpus.ok()) return {kExitUsage, gpus.status().message()};
    if (gpus->empty() && options.mps) return {kExitUsage, "--mps needs a GPU, but --gpus is none"};
    variables[kVisibleGpus] = *gpus;
  }
  const Result<std::string> program = FindProgram(options.command.front());
  if (!program.ok()) return CannotStart(program.status());
  if (const Status status = PrepareResources(plan, variables); !status.ok()) {
    return {kExitLauncherFailed, status.message()};
  }
  plan.rank.path = *program;
  plan.rank.arguments = options.command;
  plan.rank.terminal = plan.terminal.get();
  return {};
}

}  // namespace yali::launch
