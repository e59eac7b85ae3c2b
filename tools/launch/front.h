// Splits the launcher in two, so that one half is left to clean up when the other is killed.
//
// The front is the process that the user started: it only passes signals on, and waits. The supervisor, its child, runs
// the job from a process group of its own. Being fresh, it has no children but the job's, whereas the front may have
// inherited some, such as the tee of `> >(tee log)`.
#ifndef YALI_TOOLS_LAUNCH_FRONT_H_
#define YALI_TOOLS_LAUNCH_FRONT_H_

#include <functional>
#include <vector>

namespace yali::launch {

// The signals that the front passes on. SIGHUP is not among them under nohup.
std::vector<int> RelayedSignals();

// What the supervisor receives when the front has died.
int FrontDiedSignal();

// Runs `supervise` in the supervisor, with all signals blocked. Returns in both processes, with the code to exit with.
int RunBehindFront(const std::function<int()>& supervise);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_FRONT_H_
