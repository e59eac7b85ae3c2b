// The examination: join the job, try its path, then look at the machine.
#include "tools/doctor/doctor.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "tools/common/failure.h"
#include "tools/common/output.h"
#include "tools/common/trial.h"
#include "tools/doctor/report.h"

namespace yali::tools {
namespace {

// Far enough apart to take different algorithms.
constexpr std::array<size_t, 3> kProofBytes = {size_t{1} << 10, size_t{1} << 20, size_t{16} << 20};

// Nobody waits the library's default of ten minutes to hear that a rank is missing. 0 leaves it to YALI_TIMEOUT.
double TimeoutSeconds() {
  const char* chosen = std::getenv("YALI_TIMEOUT");
  return chosen != nullptr && *chosen != '\0' ? 0 : 60;
}

int CountJobCores(const Team& team) {
  std::vector<uint8_t> cores = UsableCores();
  team.AllReduce(cores.data(), cores.size(), yaliUint8, yaliMax);
  return static_cast<int>(std::count(cores.begin(), cores.end(), 1));
}

void ExamineJob(const Team& team, const Collective& collective, Findings& findings) {
  findings.job_cores = CountJobCores(team);
  const Communicator comm(YALI_DEVICE_AUTO, TimeoutSeconds());
  findings.job = comm.Describe();
  const ElementType& type = kElementTypes[yaliFloat32];
  for (const BufferKind buffers : {BufferKind::kOrdinary, BufferKind::kShared}) {
    const Workload workload(comm, buffers, type, yaliSum, kProofBytes.back());
    for (const size_t bytes : kProofBytes) {
      const Trial trial(workload, collective, bytes, /*in_place=*/false);
      trial.Prepare();
      trial.Enqueue();
      const uint64_t wrong = team.Sum(trial.CountWrong());
      findings.proofs.push_back({bytes, buffers, wrong});
      if (wrong == 0) continue;
      findings.faults.push_back(fmt::format("an all-reduce of {} on {} buffers gave {}", FormatBytes(bytes),
                                            Name(buffers), Counted(wrong, "wrong element")));
    }
  }
}

// A launcher ends the job when one rank exits with an error, so none does until rank 0 has printed.
void AwaitReport(const Team& team) {
  try {
    team.Barrier();
  } catch (const std::runtime_error&) {
    return;  // The fault has broken the team too, and is already reported.
  }
}

}  // namespace

int RunDoctor(bool json, const Collective& collective) {
  Findings findings;
  // The ranks meet on the host first, so that they know which of them reports even if the GPUs then fail.
  std::optional<Team> team;
  try {
    team.emplace(TimeoutSeconds());
    ExamineJob(*team, collective, findings);
  } catch (const std::runtime_error& error) {
    findings.faults.emplace_back(error.what());
  }

  if (!team || team->rank() == 0) {
    // Only now, so that nothing the survey does to CUDA can sway the library's choice of device.
    findings.machine = SurveyMachine();
    const std::string& memfd_problem = findings.machine.memfd_problem;
    if (!memfd_problem.empty()) findings.faults.push_back("memfd_create: " + memfd_problem);
    Print(json ? FindingsAsJson(findings) : FindingsAsText(findings));
  } else {
    // Rank 0 may be gone, or know only that this rank left.
    for (const std::string& fault : findings.faults) {
      PrintError(kDoctorName, fmt::format("rank {}: {}", team->rank(), fault).c_str());
    }
  }
  if (team && !findings.faults.empty()) AwaitReport(*team);
  return findings.faults.empty() ? 0 : kExitFailure;
}

}  // namespace yali::tools
