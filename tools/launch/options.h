// The command line of yali-launch, and the exit codes that are its own.
#ifndef YALI_TOOLS_LAUNCH_OPTIONS_H_
#define YALI_TOOLS_LAUNCH_OPTIONS_H_

#include <string>
#include <variant>
#include <vector>

namespace yali::launch {

// From 124 on, numbered as timeout(1) and the shells number theirs.
constexpr int kExitUsage = 2;
constexpr int kExitTimeLimit = 124;
constexpr int kExitLauncherFailed = 125;
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;
constexpr int kExitSignalBase = 128;

struct Options {
  int ranks = 0;
  std::vector<std::string> command;
  bool label = true;
  std::string log_dir;
  double time_limit_seconds = 0;  // 0: none
  double kill_after_seconds = 3;
  std::string gpus;
  bool bind_to_cores = false;
  bool mps = false;
  bool nccl = false;
  int nodes = 1;
  int node_rank = -1;  // Unless it is given.
  std::string root;
};

// The options, or the code to exit with once the help, the version or an error has been printed.
std::variant<Options, int> ParseOptions(int argc, char** argv);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_OPTIONS_H_
