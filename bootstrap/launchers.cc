#include "bootstrap/launchers.h"

#include <array>
#include <initializer_list>

#include "bootstrap/join.h"

namespace yali {
namespace {

constexpr int kMaxPort = 65535;
// Slurm numbers the steps that are not srun's (batch, extern, interactive) from here up.
constexpr std::string_view kSpecialStepPrefix = "42949672";

struct Convention {
  Launcher launcher;
  const char* name;
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
};

// In order of precedence: a launcher comes before those that usually start it.
constexpr std::array<Convention, 6> kConventions{{
    {Launcher::kYali, "", "YALI_RANK", "YALI_WORLD_SIZE", "YALI_LOCAL_RANK", nullptr},
    {Launcher::kTorchrun, "torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {Launcher::kOpenMpi, "mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {Launcher::kMpich, "mpiexec", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {Launcher::kBare, "MASTER_ADDR", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {Launcher::kSlurm, "srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", nullptr},
}};

bool Has(const Environment& environment, const char* name) { return !ReadText(environment, name).empty(); }

// Whether the variables are there, and mean that this process is a rank.
bool Applies(const Convention& convention, const Environment& environment) {
  const auto has = [&](const char* name) { return Has(environment, name); };
  const bool both = has(convention.rank) && has(convention.size);
  switch (convention.launcher) {
    case Launcher::kYali:
      return has(convention.rank) || has(convention.size);
    case Launcher::kTorchrun:
      return both && has("TORCHELASTIC_RUN_ID");
    case Launcher::kMpich:  // Slurm's and Flux's PMI set the first two as well.
      return both && has(convention.local_size);
    case Launcher::kSlurm: {  // sbatch and salloc set SLURM_PROCID=0 for a script that is no rank.
      const std::string step = ReadText(environment, "SLURM_STEP_ID");
      const bool special = step.empty() || step[0] < '0' || step[0] > '9' ||
                           (step.size() == kSpecialStepPrefix.size() + 2 && step.starts_with(kSpecialStepPrefix));
      // `srun --pty bash` gives one task a shell, and the others nothing to run.
      return both && !special && !has("SLURM_PTY_PORT");
    }
    default:
      return both;
  }
}

// The values that tell one job from another, or nothing if the launcher has set none of them.
std::string JobName(Launcher launcher, const Environment& environment) {
  const auto join = [&](std::initializer_list<const char*> names) {
    std::string text;
    for (const char* name : names) {
      if (Has(environment, name)) text += fmt::format("{}={}\n", name, ReadText(environment, name));
    }
    return text;
  };
  switch (launcher) {
    case Launcher::kTorchrun:  // Not the restart count, which can differ between hosts.
      return join({"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"});
    case Launcher::kOpenMpi:
      return join({"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"});
    case Launcher::kBare:
      return Has(environment, "MASTER_PORT") ? join({"MASTER_ADDR", "MASTER_PORT"}) : "";
    case Launcher::kSlurm:
      return join({"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID"});
    default:
      return {};
  }
}

// Whether the launcher says that some rank is on another host.
Result<bool> SpansHosts(const Convention& convention, int size, const Environment& environment) {
  if (convention.launcher == Launcher::kSlurm) {
    YALI_ASSIGN(const std::optional<int> nodes, ReadInteger(environment, "SLURM_STEP_NUM_NODES", 1, kMaxRanks));
    return nodes.value_or(1) > 1;
  }
  if (convention.local_size == nullptr) return false;
  YALI_ASSIGN(const std::optional<int> local_size, ReadInteger(environment, convention.local_size, 1, kMaxRanks));
  if (local_size) return *local_size < size;
  const std::string master = ReadText(environment, "MASTER_ADDR");
  return convention.launcher == Launcher::kBare && !master.empty() && !IsLoopbackName(master);
}

Result<RootName> RootBetweenHosts(const Convention& convention, const Environment& environment) {
  std::string host = ReadText(environment, "MASTER_ADDR");
  const bool torch = convention.launcher == Launcher::kTorchrun || convention.launcher == Launcher::kBare;
  if (!torch || host.empty() || !Has(environment, "MASTER_PORT")) {
    return Error(Code::kUnsupported,
                 "this {} job spans several hosts, and its ranks have no address to meet at; set YALI_ROOT=host:port",
                 convention.name);
  }
  YALI_ASSIGN(const std::optional<int> port, ReadInteger(environment, "MASTER_PORT", 1, kMaxPort));
  if (host.find(':') != std::string::npos && host[0] != '[') host = "[" + host + "]";
  Result<RootName> root = RootName::Parse(fmt::format("{}:{}", host, DerivedPort(*port)));
  if (root.ok() && root->kind == RootName::Kind::kTcp) return root;
  return Status(Code::kInvalidArgument, "MASTER_ADDR is not valid: expected a host's name or address");
}

const Convention* FindConvention(const Environment& environment) {
  for (const Convention& convention : kConventions) {
    if (Applies(convention, environment)) return &convention;
  }
  return nullptr;
}

}  // namespace

int DerivedPort(int master_port) {
  // Never MASTER_PORT's neighbour, which the next job may have; and below the ports that Linux hands out itself.
  constexpr int kFirst = 20000;
  constexpr int kCount = 9000;
  return kFirst + master_port % kCount;
}

Result<Launch> ReadLaunch(const Settings& settings, const Environment& environment) {
  Launch launch;
  const Convention* convention = FindConvention(environment);
  if (convention == nullptr) return launch;
  launch.launcher = convention->launcher;
  YALI_ASSIGN(const std::optional<int> size, ReadInteger(environment, convention->size, 1, kMaxRanks));
  YALI_ASSIGN(const std::optional<int> rank, ReadInteger(environment, convention->rank, 0, kMaxRanks - 1));
  if (!rank || !size) {
    return Error(Code::kInvalidArgument, "{} is set, but {} is not", rank ? convention->rank : convention->size,
                 rank ? convention->size : convention->rank);
  }
  launch.rank = *rank;
  launch.size = *size;
  if (launch.size == 1) return launch;

  if (!settings.root.empty()) {
    YALI_ASSIGN(launch.root, ParseRootVariable(settings.root));
  } else {
    YALI_ASSIGN(const bool spans, SpansHosts(*convention, launch.size, environment));
    if (spans) {
      YALI_ASSIGN(launch.root, RootBetweenHosts(*convention, environment));
    }
  }
  const std::string job = JobName(launch.launcher, environment);
  launch.guessable_id = settings.unique_id.empty();
  launch.id = settings.unique_id + "\n" + job;
  return launch;
}

Launcher FindMpiLauncher(const Environment& environment) {
  if (Has(environment, "OMPI_COMM_WORLD_SIZE")) return Launcher::kOpenMpi;
  if (Has(environment, "PMI_SIZE")) return Launcher::kMpich;
  return Has(environment, "PMIX_RANK") ? Launcher::kOpenMpi : Launcher::kNone;
}

std::optional<int> LocalRankFromEnvironment(const Environment& environment) {
  const Convention* convention = FindConvention(environment);
  for (const char* name : {"YALI_LOCAL_RANK", convention == nullptr ? nullptr : convention->local_rank}) {
    if (name == nullptr) continue;
    const Result<std::optional<int>> value = ReadInteger(environment, name, 0, kMaxRanks - 1);
    if (value.ok() && *value) return *value;
  }
  return std::nullopt;
}

}  // namespace yali
