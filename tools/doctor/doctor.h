// One rank's part in a run of yali-doctor.
#ifndef YALI_TOOLS_DOCTOR_DOCTOR_H_
#define YALI_TOOLS_DOCTOR_DOCTOR_H_

#include "tools/common/collectives.h"

namespace yali::tools {

// Joins the job, proves its path with `collective`, and reports if this is rank 0. Gives the exit code.
int RunDoctor(bool json, const Collective& collective = kAllReduce);

}  // namespace yali::tools

#endif  // YALI_TOOLS_DOCTOR_DOCTOR_H_
