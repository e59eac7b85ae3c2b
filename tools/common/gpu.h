// All that the tools ask of CUDA. It links and runs with no driver, and in a build with no CUDA Toolkit.
#ifndef YALI_TOOLS_COMMON_GPU_H_
#define YALI_TOOLS_COMMON_GPU_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/device.h"

namespace yali::tools {

std::unique_ptr<Device> OpenGpu(int ordinal);

struct GpuFacts {
  int ordinal = 0;
  std::string name;
  std::string uuid;
  std::string pci_address;
  std::string capability;  // "9.0"
  size_t memory_bytes = 0;
  bool exclusive = false;  // Its compute mode admits one process, or none.
  // Each is empty where the driver cannot tell.
  std::optional<bool> mps;
  std::optional<bool> shareable_memory;  // Virtual memory that can travel as a descriptor.
  std::optional<bool> multicast;
  std::vector<int> peers;  // The other GPUs that the driver says this one can access.
};

struct CudaFacts {
  // CUDA's version numbers, 1000 * major + 10 * minor.
  int runtime_version = 0;  // 0: built without CUDA.
  int driver_version = 0;   // 0: no driver.
  std::vector<GpuFacts> gpus;
  std::string problem;  // Why a driver that is there does not work.
};

// Never throws: what goes wrong is one of the facts.
CudaFacts SurveyCuda();

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_GPU_H_
