#include "runtime/topology/peer_info.h"

#include <pthread.h>
#include <sodium.h>
#include <unistd.h>

#include <climits>
#include <fstream>
#include <set>

#include "base/log.h"
#include "ipc/memory/memory.h"
#include "proto/init.pb.h"

namespace yali {
namespace {

uint64_t process_token = 0;

// A fork handler may call only async-signal-safe functions, so the child derives its token from its parent's.
void DeriveToken() { process_token = (process_token + getpid()) * 0x9e3779b97f4a7c15U; }

// A protobuf string must be valid UTF-8, and these names also appear in log lines. A name from the system is any bytes.
std::string Printable(std::string text) {
  for (char& byte : text) {
    if (byte < ' ' || byte > '~') byte = '?';
  }
  return text;
}

// Only the first processor's entry is read, since the kernel is slow to write them all. Arm's entries have no name.
std::string CpuName() {
  constexpr std::string_view kKey = "model name\t: ";
  std::ifstream entries("/proc/cpuinfo");
  entries.exceptions(std::ios::badbit);
  for (std::string line; std::getline(entries, line) && !line.empty();) {
    if (line.starts_with(kKey)) return line.substr(kKey.size());
  }
  return "CPU";
}

std::string Encode(const PeerInfo& info) {
  setup::PeerInfo message;
  message.set_host(Printable(info.host));
  message.set_pid(info.pid);
  message.set_process(info.process);
  message.set_token(info.token);
  message.set_first_epoch(info.first_epoch);
  message.set_timeout_seconds(info.timeout_seconds);
  message.set_algorithm(static_cast<int>(info.algorithm));
  message.set_disable_ipc(info.disable_ipc);
  message.set_exit_on_failure(info.exit_on_failure);
  message.set_hold_seconds(info.hold_seconds);
  message.set_config_flags(info.config_flags);
  message.set_memory_bytes(info.memory_bytes);
  message.set_spare_address_bytes(info.spare_address_bytes);
  message.set_cpu_cores(info.cpu.cores);
  message.set_cpu_quota(info.cpu.quota);
  message.set_cpu_cgroup(info.cpu.cgroup);
  message.set_cpu_name(Printable(info.cpu_name));
  message.set_has_tuning_file(info.has_tuning_file);
  message.set_job_rank(info.job_rank);
  message.set_rank_id(info.rank_id);
  message.set_comm_name(Printable(info.comm_name));
  message.set_device(info.device);
  message.set_gpu_uuid(info.gpu_uuid);
  message.set_pci_address(info.pci_address);
  message.set_gpu_name(Printable(info.gpu_name));
  message.set_mps(info.mps);
  message.set_multiprocessors(info.multiprocessors);
  message.set_work_queues(info.work_queues);
  return message.SerializeAsString();
}

PeerInfo Decode(const setup::PeerInfo& message) {
  return {.host = message.host(),
          .pid = message.pid(),
          .process = message.process(),
          .token = message.token(),
          .first_epoch = message.first_epoch(),
          .timeout_seconds = message.timeout_seconds(),
          .algorithm = static_cast<ForcedAlgorithm>(message.algorithm()),
          .disable_ipc = message.disable_ipc(),
          .exit_on_failure = message.exit_on_failure(),
          .hold_seconds = message.hold_seconds(),
          .config_flags = message.config_flags(),
          .memory_bytes = message.memory_bytes(),
          .spare_address_bytes = message.spare_address_bytes(),
          .cpu = {message.cpu_cores(), message.cpu_quota(), message.cpu_cgroup()},
          .cpu_name = message.cpu_name(),
          .has_tuning_file = message.has_tuning_file(),
          .job_rank = message.job_rank(),
          .rank_id = message.rank_id(),
          .comm_name = message.comm_name(),
          .device = message.device(),
          .gpu_uuid = message.gpu_uuid(),
          .pci_address = message.pci_address(),
          .gpu_name = message.gpu_name(),
          .mps = message.mps(),
          .multiprocessors = message.multiprocessors(),
          .work_queues = message.work_queues()};
}

}  // namespace

uint64_t ProcessToken() {
  [[maybe_unused]] static const int watching = [] {
    randombytes_buf(&process_token, sizeof process_token);
    return pthread_atfork(nullptr, nullptr, DeriveToken);
  }();
  return process_token;
}

PeerInfo QueryHostInfo(const Settings& settings) {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, sizeof host - 1);
  PeerInfo info;
  info.host = host;
  info.pid = getpid();
  info.process = ProcessToken();
  randombytes_buf(&info.token, sizeof info.token);
  info.timeout_seconds = settings.timeout_seconds;
  info.algorithm = settings.algorithm;
  info.disable_ipc = settings.disable_ipc;
  info.exit_on_failure = settings.exit_on_failure;
  info.hold_seconds = settings.hold_seconds;
  info.config_flags = settings.config_flags;
  info.memory_bytes = HostMemoryBytes();
  info.cpu = ReadCpuLimits();
  info.cpu_name = CpuName();
  return info;
}

void WarnIfNamedGpusAreUnused(const Settings& settings, const PeerInfo& info) {
  static std::atomic<bool> warned = false;
  const char* variable = ProcessEnvironment()("CUDA_VISIBLE_DEVICES");
  if (settings.device != kAutoDevice || info.device != kHostDevice || variable == nullptr) return;
  const std::string_view list = variable;
  // A value that starts with neither an ordinal nor a UUID, such as -1 or Slurm's NoDevFiles, hides GPUs on purpose.
  const bool names_gpu = list.find_first_of("0123456789") == 0 || list.starts_with("GPU-") || list.starts_with("MIG-");
  if (!names_gpu || warned.exchange(true)) return;
  Log(LogLevel::kWarn,
      "the job runs on CPUs: Yali can use none of the GPUs that --gpus or CUDA_VISIBLE_DEVICES names ({:.100}). "
      "yali-doctor says why, and YALI_DEVICE=host turns this warning off",
      list);
}

void NumberInJob(PeerInfos& peers) {
  std::set<int> claims;
  std::multiset<uint64_t> processes;
  for (const PeerInfo& peer : peers) {
    if (peer.job_rank >= 0) claims.insert(peer.job_rank);
    processes.insert(peer.process);
  }
  bool needs_name = peers[0].rank_id != 0;  // Only a child's ranks come with ids.
  for (int rank = 0; rank < std::ssize(peers); ++rank) {
    PeerInfo& peer = peers[rank];
    if (claims.size() != peers.size()) peer.job_rank = rank;
    if (peer.rank_id == 0) peer.rank_id = processes.count(peer.process) == 1 ? peer.process : peer.token;
    needs_name |= peer.job_rank != rank;
  }
  const std::string fallback = needs_name ? fmt::format("communicator {:06x}", peers[0].token >> 40U) : "";
  for (PeerInfo& peer : peers) peer.comm_name = peer.comm_name.empty() ? fallback : '"' + peer.comm_name + '"';
}

Result<std::vector<GpuConnections>> GatherConnections(Bootstrap& bootstrap, const Exchange& exchange,
                                                      const GpuConnections& mine) {
  setup::GpuConnections message;
  message.set_pci_address(mine.pci_address);
  message.set_pci_path(Printable(mine.pci_path));
  message.set_nvswitch(mine.nvswitch);
  for (const std::string& peer : mine.nvlink_peers) message.add_nvlink_peers(peer);
  message.set_problem(mine.problem);
  YALI_ASSIGN(const std::vector<std::string> all, bootstrap.AllGather(exchange, message.SerializeAsString()));
  std::vector<GpuConnections> gpus;
  for (const std::string& bytes : all) {
    if (!message.ParseFromString(bytes)) {
      return Error(Code::kSystemError, "{}: rank {} sent a garbled message", exchange.name, gpus.size());
    }
    gpus.push_back({message.pci_address(),
                    message.pci_path(),
                    message.nvswitch(),
                    {message.nvlink_peers().begin(), message.nvlink_peers().end()},
                    message.problem()});
  }
  return gpus;
}

Result<PeerInfos> GatherPeerInfo(Bootstrap& bootstrap, const Exchange& exchange, const Result<PeerInfo>& mine) {
  YALI_ASSIGN(const std::vector<std::string> all,
              bootstrap.AllGatherResults(exchange, mine.ok() ? Result<std::string>(Encode(*mine)) : mine.status()));
  PeerInfos peers;
  for (const std::string& bytes : all) {
    setup::PeerInfo message;
    if (!message.ParseFromString(bytes)) {
      return Error(Code::kSystemError, "{}: rank {} sent a garbled message", exchange.name, peers.size());
    }
    peers.push_back(Decode(message));
  }
  return peers;
}

}  // namespace yali
