// What to change, as a pure function of the findings, so that tests can feed it machines that they do not run on.
#ifndef YALI_TOOLS_DOCTOR_ADVICE_H_
#define YALI_TOOLS_DOCTOR_ADVICE_H_

#include <string>
#include <vector>

#include "tools/doctor/findings.h"

namespace yali::tools {

std::vector<std::string> Advise(const Findings& findings);

}  // namespace yali::tools

#endif  // YALI_TOOLS_DOCTOR_ADVICE_H_
