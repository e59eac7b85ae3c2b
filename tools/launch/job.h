// Runs a job from its first process to its last line of output.
#ifndef YALI_TOOLS_LAUNCH_JOB_H_
#define YALI_TOOLS_LAUNCH_JOB_H_

#include "tools/launch/plan.h"

namespace yali::launch {

// The supervisor's work. Expects all signals blocked, and returns the exit code.
int RunJob(Plan& plan);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_JOB_H_
