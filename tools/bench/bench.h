// One rank's part in a run of yali-bench.
#ifndef YALI_TOOLS_BENCH_BENCH_H_
#define YALI_TOOLS_BENCH_BENCH_H_

#include "tools/bench/options.h"

namespace yali::tools {

// Joins the job, measures, and prints if this is rank 0. Gives the exit code, or throws if the job fails.
int RunBench(const BenchOptions& options);

}  // namespace yali::tools

#endif  // YALI_TOOLS_BENCH_BENCH_H_
