// The environment variables that a job's processes get.
#ifndef YALI_TOOLS_LAUNCH_VARIABLES_H_
#define YALI_TOOLS_LAUNCH_VARIABLES_H_

#include <map>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/status.h"
#include "tools/launch/options.h"

namespace yali::launch {

using Variables = std::map<std::string, std::string>;

// This process's variables, less those that would tie a rank to an outer job.
Variables InheritedVariables();

// A TCP port that stays ours while `socket` is open. It is bound but does not listen, so the kernel gives it to nobody
// else, yet a rank that sets SO_REUSEADDR, as PyTorch's store does, can listen on it.
struct ReservedPort {
  Fd socket;
  int number = 0;
};
Result<ReservedPort> ReservePort();

// This host's part of a job, and what all its hosts share.
struct Place {
  int first_rank = 0;
  int size = 0;
  std::string id;  // The job's secret.
  std::string run_id;
  std::string master_address = "127.0.0.1";
  int master_port = 0;
};
// Of a new job on this host alone.
Result<Place> PlaceAlone(int ranks, int master_port);

// Adds what all of this host's ranks share: the job's size and id, and torchrun's variables.
void AddJobVariables(const Options& options, const Place& place, Variables& variables);

// Makes the ranks load the libnccl.so.2 that was installed with this launcher, in place of any other.
Status AddNcclVariables(Variables& variables);

// NAME=value words.
std::vector<std::string> Flatten(const Variables& variables);
std::vector<std::string> RankVariables(int rank, int local_rank);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_VARIABLES_H_
