// What a new communicator takes from Yali's variables, the thread and NCCL's config.
#ifndef YALI_NCCL_SETTINGS_H_
#define YALI_NCCL_SETTINGS_H_

#include <cstddef>

#include "base/settings.h"
#include "nccl/errors.h"
#include "nccl/gpu.h"

namespace yali::nccl {

// The time in which the program must read a failure.
constexpr double kHoldSeconds = 10;

// Whether YALI_DEVICE=host. It also applies YALI_LOG. A bad variable is left for Yali's init to report to all ranks.
inline bool ReadOnHost() {
  const Result<Settings> settings = ReadSettings(ProcessEnvironment());
  if (settings.ok()) SetLogLevel(settings->log_level);
  return settings.ok() && settings->device == kHostDevice;
}

inline Result<int> CurrentDevice() { return ReadOnHost() ? Result<int>(YALI_DEVICE_HOST) : CurrentGpu(); }

inline yaliConfig ConfigFor(int device) { return {sizeof(yaliConfig), device, 0, kHoldSeconds}; }

inline Result<bool> ReadBlocking(const char* function, const Config* config, bool otherwise) {
  if (config == nullptr) return otherwise;
  if (config->size < offsetof(Config, blocking) + sizeof(int) || config->magic != kConfigMagic) {
    return Refuse(Code::kInvalidArgument, "{}: the config must start from NCCL_CONFIG_INITIALIZER", function);
  }
  if (config->blocking == kUnset) return otherwise;
  if (config->blocking == 0 || config->blocking == 1) return config->blocking == 1;
  return Refuse(Code::kInvalidArgument, "{}: the config's `blocking` is {}, not 0 or 1", function, config->blocking);
}

}  // namespace yali::nccl

#endif  // YALI_NCCL_SETTINGS_H_
