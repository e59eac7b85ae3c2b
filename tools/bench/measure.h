// Timing: of a collective, and of the plain copy that it is compared with. Every rank makes these calls together.
#ifndef YALI_TOOLS_BENCH_MEASURE_H_
#define YALI_TOOLS_BENCH_MEASURE_H_

#include <optional>

#include "tools/bench/options.h"
#include "tools/common/trial.h"

namespace yali::tools {

struct Measurement {
  double seconds = 0;             // For one call.
  std::optional<uint64_t> wrong;  // Elements, over all ranks. Empty if nothing was checked.
};

struct Row {
  size_t bytes = 0;
  size_t count = 0;
  const char* type = "";
  const char* op = "";
  std::optional<int> root;
  Measurement out_of_place;
  Measurement in_place;
};

Row MeasureRow(const BenchOptions& options, const Team& team, const Workload& workload, const Collective& collective,
               std::optional<int> root, size_t bytes);

// Bytes read plus bytes written, a second, by rank 0 copying the largest size while the others leave the device idle.
double MeasureCopyBandwidth(const BenchOptions& options, const Team& team, const Communicator& comm);

}  // namespace yali::tools

#endif  // YALI_TOOLS_BENCH_MEASURE_H_
