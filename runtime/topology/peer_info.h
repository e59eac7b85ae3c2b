// What each rank tells the others at init. Every rank derives the placement and the tuning from the gathered records
// with the same pure functions, so all ranks make the same choices without exchanging them.
#ifndef YALI_RUNTIME_TOPOLOGY_PEER_INFO_H_
#define YALI_RUNTIME_TOPOLOGY_PEER_INFO_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "base/settings.h"
#include "bootstrap/exchange/bootstrap.h"
#include "ipc/interconnect/gpu_link.h"
#include "runtime/topology/cpu_limits.h"

namespace yali {

struct PeerInfo {
  std::string host;  // The node's host name.
  int pid = 0;
  // A random number that threads of one process share. Pids cannot serve, since they repeat across containers.
  uint64_t process = 0;
  // A random number that is new for each communicator. Rank 0's identifies the communicator in every process.
  uint64_t token = 0;
  // The epoch from which the engines count the communicator's calls. All ranks use rank 0's.
  uint64_t first_epoch = 0;
  double timeout_seconds = 0;  // After init, use timeout() and SetTimeout.
  ForcedAlgorithm algorithm = ForcedAlgorithm::kNone;
  bool disable_ipc = false;
  bool exit_on_failure = false;
  double hold_seconds = 0;
  uint32_t config_flags = 0;
  uint64_t memory_bytes = 0;                  // The size of the rank's GPU memory, or of its node's memory.
  uint64_t spare_address_bytes = UINT64_MAX;  // See SpareAddressBytes.
  CpuLimits cpu{};
  std::string cpu_name{};
  bool has_tuning_file = false;  // Only that of rank 0 counts.

  // NumberInJob settles these three. Before that they are the rank's own claims, and the first two may be unset.
  int job_rank = -1;  // The number by which messages name the rank.
  // Identifies the rank of the job in all its communicators. It is `process`, unless ranks are threads of one process.
  // Then it is the `token` from their init, which only splits and shrinks pass on.
  uint64_t rank_id = 0;
  // The communicator's name as messages give it. It is empty for an unnamed one that is numbered like the job.
  std::string comm_name{};

  int device = kHostDevice;  // A CUDA ordinal as this rank counts them. The fields below are set only for a GPU.
  std::string gpu_uuid;
  std::string pci_address;
  std::string gpu_name;
  bool mps = false;
  uint32_t multiprocessors = 0;
  uint32_t work_queues = 0;  // The hardware queues that the process has on the GPU.

  // Any thread may change this rank's own time-out while others read it. Peers are not told.
  double timeout() const { return std::atomic_ref(const_cast<double&>(timeout_seconds)).load(); }
  void SetTimeout(double seconds) { std::atomic_ref(timeout_seconds).store(seconds); }
  // Returns whether the rank's program treats a drained stream as a success. After a failure, such a rank's streams
  // are held: they do not drain until the program aborts the communicator or the process exits.
  bool HoldsStreams() const { return exit_on_failure || hold_seconds > 0; }
};

// Indexed by rank.
using PeerInfos = std::vector<PeerInfo>;

// Describes the calling rank. A communicator queries its source once, on the thread that creates it, and passes the
// source on to its children. Tests supply sources that describe machines which they do not have.
class PeerInfoSource {
 public:
  virtual ~PeerInfoSource() = default;

  // `local_rank` selects the GPU if the settings name none.
  virtual Result<PeerInfo> Query(const Settings& settings, int local_rank) const = 0;
};

// Describes a rank whose buffers are in host memory.
PeerInfo QueryHostInfo(const Settings& settings);

// Warns if YALI_DEVICE=auto has fallen back to the host although CUDA_VISIBLE_DEVICES names a GPU. A process warns only
// once.
void WarnIfNamedGpusAreUnused(const Settings& settings, const PeerInfo& info);

// Collective. Fails on every rank if `mine` is a failure on any rank.
Result<PeerInfos> GatherPeerInfo(Bootstrap& bootstrap, const Exchange& exchange, const Result<PeerInfo>& mine);

// Collective. Returns the connections of each rank's GPU. They take time to find, and so are not part of PeerInfo.
Result<std::vector<GpuConnections>> GatherConnections(Bootstrap& bootstrap, const Exchange& exchange,
                                                      const GpuConnections& mine);

// Keeps the claimed ranks in the job if all ranks have one and no two are equal. Otherwise the communicator is a job of
// its own. It also gives each rank an id, and the communicator a name if it needs one.
void NumberInJob(PeerInfos& peers);

// Returns this process's value of PeerInfo::process. The value changes in the child of a fork.
uint64_t ProcessToken();

}  // namespace yali

#endif  // YALI_RUNTIME_TOPOLOGY_PEER_INFO_H_
