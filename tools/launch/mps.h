// A private CUDA MPS: its control daemon as a foreground child, and the commands that we give it.
#ifndef YALI_TOOLS_LAUNCH_MPS_H_
#define YALI_TOOLS_LAUNCH_MPS_H_

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "tools/launch/children.h"
#include "tools/launch/process_table.h"
#include "tools/launch/variables.h"

namespace yali::launch {

// Holds the daemon's sockets and logs. Both halves of the launcher own a copy, so whichever survives removes it.
class MpsFolder {
 public:
  MpsFolder() = default;
  MpsFolder(const MpsFolder&) = delete;
  MpsFolder& operator=(const MpsFolder&) = delete;
  ~MpsFolder() { Remove(); }

  Status Make();
  void Remove() const;
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// One of Start, Drain and Stop runs at a time; a later one abandons an earlier.
class Mps {
 public:
  using Done = std::function<void(const Status&)>;

  static Result<std::string> FindControl();

  // `on_lost` runs if the daemon ends before Stop.
  Mps(Loop& loop, Children& children, Command control, Done on_lost);

  // Starts the daemon, and waits until it answers.
  void Start(const Done& done);
  // Ends every client's GPU work. NVIDIA prescribes this before a client is signalled, since killing one with work in
  // flight leaves the server and its other clients in an undefined state.
  void Drain(const Done& done);
  // Asks the daemon to quit, and waits for a while until it has.
  void Stop(const Callback& done);

  bool Owns(const Process& process) const;

 private:
  using Reply = std::function<void(const Result<std::vector<int>>& numbers)>;

  void AwaitDaemon(double seconds_left, const Done& done);
  void DaemonEnded(int wait_status);
  void Ask(const std::string& request, const Reply& reply);
  void Abandon();
  void DrainServers(std::vector<int> servers, const Done& done);

  Children& children_;
  Command control_;
  Done on_lost_;
  Callback on_stopped_;
  Timer timer_;
  Fd daemon_output_;
  pid_t daemon_ = 0;  // Also its process group, which outlives it.
  bool running_ = false;
  pid_t asker_ = 0;
  std::set<int> drained_;
};

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_MPS_H_
