// yali-launch: starts N ranks of a program on this host.
#include <cstdio>

#include "tools/launch/front.h"
#include "tools/launch/job.h"
#include "tools/launch/partners.h"

int main(int argc, char** argv) {
  namespace launch = yali::launch;
  auto parsed = launch::ParseOptions(argc, argv);
  auto* options = std::get_if<launch::Options>(&parsed);
  if (options == nullptr) return *std::get_if<int>(&parsed);

  launch::Plan plan;
  plan.options = std::move(*options);
  if (const launch::Verdict refusal = launch::Prepare(plan); refusal.exit_code != 0) {
    std::fprintf(stderr, "yali-launch: %s\n", refusal.message.c_str());
    if (plan.options.nodes > 1) launch::TellPartners(plan.options, refusal);
    return refusal.exit_code;
  }
  return launch::RunBehindFront([&plan] { return launch::RunJob(plan); });
}
