// The launchers on the job's other hosts. They meet before any rank starts, and none ends until all have or one fails.
#ifndef YALI_TOOLS_LAUNCH_PARTNERS_H_
#define YALI_TOOLS_LAUNCH_PARTNERS_H_

#include <memory>
#include <thread>

#include "tools/launch/loop.h"
#include "tools/launch/plan.h"

namespace yali::launch {

// A launcher that cannot start its ranks tells the others why, if they come soon.
void TellPartners(const Options& options, const Verdict& refusal);

class Partners {
 public:
  // Each runs at most once, on the loop.
  struct Events {
    std::function<void(const Place& place)> on_met;
    std::function<void(const Verdict& verdict)> on_failure;
    Callback on_all_done;
  };

  Partners(Loop& loop, const Plan& plan, Events events);
  ~Partners();

  Status Start();
  // Only the first counts.
  void Fail(const Verdict& verdict);
  // All ranks of this host have succeeded.
  void Finish();
  // The meeting cannot be called off, so until it is over, the process must exit without destroying this.
  bool meeting() const;

 private:
  class Line;
  void Deliver();

  Loop& loop_;
  Events events_;
  std::unique_ptr<Line> line_;
  std::optional<ReadWatch> watch_;
  std::thread thread_;
};

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_PARTNERS_H_
