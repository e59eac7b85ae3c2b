#include "tools/doctor/node_info.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <string_view>
#include <system_error>

#include "ipc/interconnect/connections.h"

namespace yali::tools {
namespace {

constexpr std::string_view kSecretVariable = "YALI_UNIQUE_ID";
constexpr std::array kKnownVariables = {"YALI_ALGO", "YALI_BOOTSTRAP", "YALI_DEVICE", "YALI_DISABLE_IPC",
                                        "YALI_LOCAL_RANK", "YALI_LOG", "YALI_ON_FAILURE", "YALI_RANK", "YALI_ROOT",
                                        "YALI_TIMEOUT", "YALI_UNIQUE_ID", "YALI_WORLD_SIZE", "YALI_NCCL_LIBRARY",
                                        "YALI_TUNING", "YALI_REPLACEMENT",
                                        // The build reads these.
                                        "YALI_BAZEL_FLAGS", "YALI_CACHE", "YALI_FETCH_CUDA", "YALI_SOURCES"};

std::vector<Variable> ReadVariables() {
  std::vector<Variable> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (!text.starts_with("YALI_") || equals == std::string_view::npos || equals + 1 == text.size()) continue;
    Variable& variable = variables.emplace_back();
    variable.name = text.substr(0, equals);
    variable.known = std::find(kKnownVariables.begin(), kKnownVariables.end(), variable.name) != kKnownVariables.end();
    // Withhold the values of unknown variables too, because one of them may be a misspelling of the secret's name.
    if (variable.known && variable.name != kSecretVariable) variable.value = text.substr(equals + 1);
  }
  std::sort(variables.begin(), variables.end(), [](const Variable& a, const Variable& b) { return a.name < b.name; });
  return variables;
}

std::optional<uint64_t> Limit(int resource, rlim_t rlimit::*which = &rlimit::rlim_cur) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.*which == RLIM_INFINITY) return std::nullopt;
  return limit.*which;
}

std::string TryMemfd() {
  const int descriptor = memfd_create("yali-doctor", MFD_CLOEXEC);
  if (descriptor < 0) return std::generic_category().message(errno);
  close(descriptor);
  return "";
}

}  // namespace

std::vector<uint8_t> UsableCores() {
  cpu_set_t set{};
  const bool known = sched_getaffinity(0, sizeof(set), &set) == 0;
  std::vector<uint8_t> cores(CPU_SETSIZE);
  // sched_getaffinity fails on a node with more cores than cpu_set_t can hold. All cores then count as usable.
  for (size_t core = 0; core < cores.size(); ++core) cores[core] = !known || CPU_ISSET(core, &set) ? 1 : 0;
  return cores;
}

NodeInfo QueryNode() {
  NodeInfo node;
  if (utsname system{}; uname(&system) == 0) node.hostname = system.nodename;
  node.cuda = QueryCuda();
  for (const GpuInfo& gpu : node.cuda.gpus) node.connections.push_back(QueryGpuConnections(gpu.pci_address));
  node.has_gpu_device_file = access("/dev/nvidiactl", F_OK) == 0;
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) node.visible_devices = visible;
  node.descriptors = Limit(RLIMIT_NOFILE);
  node.descriptors_hard = Limit(RLIMIT_NOFILE, &rlimit::rlim_max);
  node.locked_bytes = Limit(RLIMIT_MEMLOCK);
  node.address_space_bytes = Limit(RLIMIT_AS);
  node.memfd_problem = TryMemfd();
  const std::vector<uint8_t> cores = UsableCores();
  node.usable_cores = static_cast<int>(std::count(cores.begin(), cores.end(), 1));
  node.online_cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  node.variables = ReadVariables();
  return node;
}

}  // namespace yali::tools
