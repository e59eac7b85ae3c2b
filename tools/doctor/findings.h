// All that yali-doctor finds out, as plain data.
#ifndef YALI_TOOLS_DOCTOR_FINDINGS_H_
#define YALI_TOOLS_DOCTOR_FINDINGS_H_

#include <optional>
#include <string>
#include <vector>

#include "tools/common/communicator.h"
#include "tools/common/description.h"
#include "tools/doctor/machine.h"

namespace yali::tools {

inline constexpr const char* kDoctorName = "yali-doctor";

// A checked all-reduce.
struct Proof {
  size_t bytes = 0;
  BufferKind buffers = BufferKind::kOrdinary;
  uint64_t wrong = 0;  // Elements, over all ranks.
};

struct Findings {
  Machine machine;
  std::optional<Description> job;  // Empty if the communicator could not be made.
  int job_cores = 0;               // The cores that at least one rank may use.
  std::vector<Proof> proofs;
  std::vector<std::string> faults;
};

}  // namespace yali::tools

#endif  // YALI_TOOLS_DOCTOR_FINDINGS_H_
