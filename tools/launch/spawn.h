// Finds a program and starts it, tied to the life of this process.
#ifndef YALI_TOOLS_LAUNCH_SPAWN_H_
#define YALI_TOOLS_LAUNCH_SPAWN_H_

#include <sched.h>
#include <sys/types.h>

#include <array>
#include <csignal>
#include <string>
#include <vector>

#include "base/status.h"

namespace yali::launch {

struct Command {
  std::string path;
  std::vector<std::string> arguments;    // From argv[0].
  std::vector<std::string> environment;  // NAME=value
  std::array<int, 3> stdio = {};
  const cpu_set_t* cpus = nullptr;
  // Our controlling terminal, or -1. The child gives it up: outside the foreground process group it would be stopped
  // for reading from it, whereas a terminal that is not its own can be read like any file.
  int terminal = -1;
  int tripwire = -1;  // The child keeps a copy of it above its other descriptors.
  int parent_death_signal = SIGKILL;
};

// Looks `name` up in PATH, unless it has a slash. Fails with kInvalidArgument if there is no such file.
Result<std::string> FindProgram(const std::string& name);

// Starts the command as the leader of a new process group. Fails with kInvalidArgument if the program or its
// interpreter is missing, and with kInvalidUsage if it cannot be executed. Only the main thread may call it.
Result<pid_t> Spawn(const Command& command);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_SPAWN_H_
