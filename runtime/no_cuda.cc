// Takes the place of cuda/ in a host-only build.
#include "runtime/engine.h"

namespace yali {
namespace {

Status NoCuda() { return Error(Code::kUnsupported, "this build of Yali is host-only; build it with a CUDA Toolkit"); }

}  // namespace

Status ChooseDevice(int device, int /*local_rank*/, RankFacts& /*facts*/) { return device < 0 ? Status() : NoCuda(); }

std::function<void()> LendContext() {
  return [] {};
}

Result<std::unique_ptr<Engine>> StartGpuEngine(const EngineParts& /*parts*/, const Exchange& /*exchange*/,
                                               Placement& /*placement*/) {
  return NoCuda();
}

}  // namespace yali
