// What this process can see of its machine: CUDA, its own limits, and Yali's variables.
#ifndef YALI_TOOLS_DOCTOR_MACHINE_H_
#define YALI_TOOLS_DOCTOR_MACHINE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/gpu.h"

namespace yali::tools {

struct Variable {
  std::string name;
  bool known = false;                // Whether Yali reads it.
  std::optional<std::string> value;  // Empty where it is withheld: it is the job's secret, or may be.
};

struct Machine {
  std::string host;
  CudaFacts cuda;
  bool has_gpu_device_file = false;  // NVIDIA's kernel driver is there, whether or not CUDA can use it.
  std::optional<std::string> visible_devices;
  // Each limit is empty where there is none.
  std::optional<uint64_t> descriptors;
  std::optional<uint64_t> most_descriptors;
  std::optional<uint64_t> locked_bytes;
  std::optional<uint64_t> address_space_bytes;
  std::string memfd_problem;
  int usable_cores = 0;
  int online_cores = 0;
  std::vector<Variable> variables;
};

Machine SurveyMachine();

// One byte for each core that a process can name: 1 where this one may run.
std::vector<uint8_t> UsableCores();

}  // namespace yali::tools

#endif  // YALI_TOOLS_DOCTOR_MACHINE_H_
