// What /proc says about this process's descendants.
#ifndef YALI_TOOLS_LAUNCH_PROCESS_TABLE_H_
#define YALI_TOOLS_LAUNCH_PROCESS_TABLE_H_

#include <sys/types.h>

#include <string>
#include <vector>

namespace yali::launch {

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  std::string name;      // At most 15 characters.
  bool exiting = false;  // The kernel is taking it apart, or has.
};

// Empty where /proc is missing or belongs to another pid namespace.
std::vector<Process> Descendants();

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_PROCESS_TABLE_H_
