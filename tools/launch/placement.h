// Decides which GPUs the job sees, and which cores each rank runs on.
#ifndef YALI_TOOLS_LAUNCH_PLACEMENT_H_
#define YALI_TOOLS_LAUNCH_PLACEMENT_H_

#include <sched.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace yali::launch {

// CUDA_VISIBLE_DEVICES for `--gpus list`. Ordinals count within `inherited` (null if unset), as a CUDA program's do, so
// that they stay inside what a scheduler has granted.
Result<std::string> ChooseGpus(std::string_view list, const char* inherited);

// CUDA_VISIBLE_DEVICES for the clients of an MPS daemon that was given `visible`: MPS numbers those GPUs afresh from 0.
std::string GpusBehindMps(std::string_view visible);

using CpuList = std::vector<int>;

// The cores that this process may use, socket by socket, each as its hardware threads.
std::vector<CpuList> AllowedCores();

// A run of neighbouring cores for each rank. Where ranks outnumber cores, they take single hardware threads in turn.
std::vector<CpuList> ShareCores(const std::vector<CpuList>& cores, int ranks);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_PLACEMENT_H_
