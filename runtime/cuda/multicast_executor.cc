#include "runtime/cuda/multicast_executor.h"

namespace yali {

Result<std::unique_ptr<MulticastExecutor>> StartMulticast(const EngineParts& /*parts*/, const GpuScratch& /*scratch*/,
                                                          const SpinView* /*spin*/, const Exchange& /*exchange*/,
                                                          Placement& /*placement*/) {
  return Error(Code::kUnsupported, "this version has no multicast");
}

}  // namespace yali
