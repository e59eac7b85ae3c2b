// What yaliCommDescribe says: where the ranks are, and which path joins them.
#ifndef YALI_TOOLS_COMMON_DESCRIPTION_H_
#define YALI_TOOLS_COMMON_DESCRIPTION_H_

#include <string>
#include <string_view>
#include <vector>

#include "tools/common/json.h"

namespace yali::tools {

struct RankPlace {
  int rank = 0;
  int pid = 0;
  std::string host;
  int device = -1;  // Negative on the host.
  std::string gpu_uuid;
  std::string gpu_name;
  bool mps = false;
  int host_index = 0;  // Equal for ranks that share memory, whatever the names say.
};

struct Description {
  std::string placement;
  std::string executor;
  std::string link;
  std::string reason;
  std::string fallback;  // Why a better path was not taken, or empty.
  std::vector<RankPlace> ranks;
  Json json;  // All of it, with what the tools do not read.
};

Description ParseDescription(std::string_view text);

// "rank 1: pid 4711 on node-a, GPU 0 (NVIDIA H100, GPU-1f0c...), under MPS"
std::string FormatRank(const RankPlace& place);

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_DESCRIPTION_H_
