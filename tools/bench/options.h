// yali-bench's command line. Its flags have the names that nccl-tests gives them.
#ifndef YALI_TOOLS_BENCH_OPTIONS_H_
#define YALI_TOOLS_BENCH_OPTIONS_H_

#include <optional>
#include <string>
#include <vector>

#include "tools/common/collectives.h"
#include "tools/common/communicator.h"
#include "tools/common/elements.h"

namespace yali::tools {

inline constexpr const char* kBenchName = "yali-bench";

struct BenchOptions {
  std::vector<Collective> collectives = {kAllReduce};
  std::optional<int> root = 0;  // Empty: each rank in turn.
  std::vector<size_t> sizes;    // In bytes, ascending, and never empty.
  std::vector<ElementType> types = {kElementTypes[yaliFloat32]};
  std::vector<Op> ops = {kOps[yaliSum]};
  BufferKind buffers = BufferKind::kOrdinary;
  int calls = 20;  // In one timing: a whole number of graphs.
  int warmup_calls = 5;
  int repeats = 5;
  int checks = 1;
  int calls_per_graph = 0;  // 0: no graph.
  bool json = false;
};

// A barrier has no result to check.
inline bool IsChecked(const BenchOptions& options, const Collective& collective) {
  return options.checks > 0 && collective.extent != Extent::kNothing;
}

// Gives an exit code if there is nothing to run.
std::optional<int> ParseBenchOptions(int argc, const char* const* argv, BenchOptions& options);

// "4096", "64K", "1.5GiB": the suffixes are powers of 1024. Throws if it is no size, or over 1 TiB.
size_t ParseSize(const std::string& text);

}  // namespace yali::tools

#endif  // YALI_TOOLS_BENCH_OPTIONS_H_
