// The sweep over types, ops and sizes.
#include "tools/bench/bench.h"

#include "tools/bench/measure.h"
#include "tools/bench/report.h"
#include "tools/common/failure.h"
#include "tools/common/output.h"

namespace yali::tools {

int RunBench(const BenchOptions& options) {
  const Communicator comm(YALI_DEVICE_AUTO);
  const Team team;
  if (options.calls_per_graph > 0 && yaliCommDevice(comm.handle()) == YALI_DEVICE_HOST) {
    if (comm.rank() == 0) PrintError(kBenchName, "-G needs a GPU, and this job runs on the host");
    team.Barrier();
    return kExitUsage;
  }

  BenchResults results = {options, comm.Describe(), MeasureCopyBandwidth(options, team, comm), {}};
  const bool prints_table = comm.rank() == 0 && !options.json;
  if (prints_table) Print(TableHeader(results));
  for (const ElementType& type : options.types) {
    for (const Op& op : options.ops) {
      const Workload workload(comm, options.buffers, type, op.id, options.sizes.back());
      for (const size_t bytes : options.sizes) {
        results.rows.push_back(MeasureRow(options, team, workload, bytes));
        if (prints_table) Print(TableRow(results, results.rows.back()));
      }
    }
  }
  if (comm.rank() == 0) Print(options.json ? ResultsAsJson(results) : TableFooter(results));
  // A launcher ends the job when one rank exits with an error, so none does until rank 0 has printed.
  team.Barrier();
  return TotalWrong(results) == 0 ? 0 : kExitFailure;
}

}  // namespace yali::tools
