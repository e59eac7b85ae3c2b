// All that is settled, and may be refused, before any process starts.
#ifndef YALI_TOOLS_LAUNCH_PLAN_H_
#define YALI_TOOLS_LAUNCH_PLAN_H_

#include <optional>
#include <vector>

#include "tools/launch/mps.h"
#include "tools/launch/options.h"
#include "tools/launch/placement.h"
#include "tools/launch/spawn.h"
#include "tools/launch/variables.h"

namespace yali::launch {

struct Plan {
  Options options;
  Variables variables;
  int first_rank = 0;
  Command rank;                // What every rank's command starts from.
  std::vector<CpuList> cpus;   // By local rank; empty if ranks are not bound.
  std::optional<Command> mps;  // The control program.
  MpsFolder mps_folder;
  ReservedPort master_port;
  Fd no_input;
  Fd terminal;
  bool pass_stdin = true;
  bool tripwires = false;  // See Children::Start.
};

struct Verdict {
  int exit_code = 0;
  std::string message;
};

// The exit code and message for a failure of FindProgram or Spawn, or of the launcher itself.
Verdict CannotStart(const Status& status);

// Fills in `plan` from its options, and readies this process for the job. The exit code is 0 if it can go ahead.
Verdict Prepare(Plan& plan);
// Completes the plan. Prepare does this itself for a job on one host.
void Settle(Plan& plan, const Place& place);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_PLAN_H_
