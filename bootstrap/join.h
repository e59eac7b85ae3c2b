// The ways for a rank to meet its peers. Each ends in the same links.
#ifndef YALI_BOOTSTRAP_JOIN_H_
#define YALI_BOOTSTRAP_JOIN_H_

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "base/settings.h"
#include "bootstrap/links.h"

namespace yali {

using UniqueId = std::array<char, 128>;
using AllGatherCallback = std::function<int(const void* mine, void* all, size_t bytes)>;

// Under whichever launcher started this process, or as rank 0 of 1.
Result<std::unique_ptr<Links>> JoinFromEnvironment(const Settings& settings, const Environment& environment,
                                                   const Deadline& deadline);

// This process's place among its host's ranks, if a launcher has said. Bad values count as unset.
std::optional<int> LocalRankFromEnvironment(const Environment& environment);

// Makes a fresh id, and serves its rendezvous from this process: over TCP, if the job is on several hosts.
Result<UniqueId> CreateUniqueId(const Settings& settings, const Environment& environment = ProcessEnvironment());
Result<std::unique_ptr<Links>> JoinWithId(const UniqueId& id, int rank, int size, const Deadline& deadline,
                                          const std::string& host_id = {});

Result<std::unique_ptr<Links>> JoinWithCallback(const AllGatherCallback& all_gather, int rank, int size,
                                                const Deadline& deadline);

// `mpi_comm` points to the caller's MPI_Comm.
Result<std::unique_ptr<Links>> JoinWithMpi(const void* mpi_comm, const Deadline& deadline);

}  // namespace yali

#endif  // YALI_BOOTSTRAP_JOIN_H_
