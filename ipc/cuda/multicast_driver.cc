#include "ipc/cuda/multicast_driver.h"

namespace yali {
namespace {

Status Find(const char* name, int version, void* function) {
  cudaDriverEntryPointQueryResult found{};
  YALI_TRY(Check(
      cudaGetDriverEntryPointByVersion(name, static_cast<void**>(function), version, cudaEnableLegacyStream, &found),
      "load the CUDA driver's multicast functions"));
  if (found == cudaDriverEntryPointSuccess) return {};
  return Error(Code::kUnsupported, "the CUDA driver has no {}, and so no multicast support", name);
}

Result<MulticastDriver> FindAll() {
  MulticastDriver driver;
#define YALI_FIND(name, version) YALI_TRY(Find("cu" #name, version, &driver.name));
  YALI_MULTICAST_FUNCTIONS(YALI_FIND)
#undef YALI_FIND
  return driver;
}

}  // namespace

Result<MulticastDevice> LoadMulticastDevice(int ordinal) {
  static const auto& loaded = *new Result<MulticastDriver>(FindAll());
  YALI_TRY(loaded.status());
  return MulticastDevice{&*loaded, ordinal};
}

}  // namespace yali
