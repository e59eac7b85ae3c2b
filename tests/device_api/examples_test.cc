// Runs the device API's examples under yali-launch, and under OpenMPI with its bootstrap.
#include <gtest/gtest.h>

#include "tests/support/device.h"
#include "tests/tools/run_program.h"

namespace yali::tools {
namespace {

constexpr const char* kTimeout = "YALI_TIMEOUT=20";
constexpr const char* kBench = "examples/device_api/put_bench";

Outcome Shell(const std::string& command) {
  return RunProgram({"/bin/sh", "-c", command}, {kTimeout, "YALI_BOOTSTRAP=mpi", "HOME=/tmp"});
}

void ExpectRight(const Outcome& run, int size) {
  EXPECT_EQ(run.exit_code, 0) << run;
  for (int rank = 0; rank < size; ++rank) {
    EXPECT_TRUE(Contains(run.out, "rank " + std::to_string(rank) + " of " + std::to_string(size) + " is right")) << run;
  }
}

class DeviceExample : public testing::TestWithParam<std::string> {
 protected:
  static std::string Path() { return "examples/device_api/" + GetParam(); }
};

TEST_P(DeviceExample, SaysThatItNeedsAGpu) {
  const Outcome run = RunJob(2, {Path()}, {kHideGpus});
  EXPECT_EQ(run.exit_code, 1) << run;
  EXPECT_PRED2(Contains, run.err, "needs a GPU");
}

TEST_P(DeviceExample, IsRightUnderYaliLaunch) {
  if (!HaveGpu()) GTEST_SKIP() << "there is no GPU";
  for (const int size : {2, 4}) ExpectRight(RunJob(size, {Path()}, {kTimeout}), size);
}

TEST_P(DeviceExample, IsRightUnderMpirun) {
  if (!HaveGpu()) GTEST_SKIP() << "there is no GPU";
  if (YALI_WITH_OPENMPI == 0) GTEST_SKIP() << "built without OpenMPI";
  for (const std::string mpirun : {"mpirun.openmpi", "mpirun"}) {
    if (Shell(mpirun + " --version 2>&1 | grep -qE 'Open ?(MPI|RTE)'").exit_code != 0) continue;
    // With a session folder of its own, since two mpiruns that start together race to make a shared one.
    const std::string start = "d=$(mktemp -d /tmp/yali-test-XXXXXX); trap 'rm -rf $d' EXIT; TMPDIR=$d " + mpirun +
                              " --allow-run-as-root --oversubscribe --bind-to none -n ";
    for (const int size : {2, 4}) ExpectRight(Shell(start + std::to_string(size) + " " + Path()), size);
    return;
  }
  GTEST_SKIP() << "there is no mpirun of OpenMPI";
}

INSTANTIATE_TEST_SUITE_P(, DeviceExample, testing::Values("halo_exchange", "all_reduce_rms_norm"),
                         [](const auto& test) { return test.param; });

TEST(PutBench, ChecksWhatItPutsAndPrintsItsFigures) {
  if (!HaveGpu()) GTEST_SKIP() << "there is no GPU";
  const Outcome run = RunJob(2, {kBench}, {kTimeout});
  EXPECT_EQ(run.exit_code, 0) << run;
  EXPECT_TRUE(Contains(run.out, "% of the copy") && Contains(run.out, "barrier among 2 ranks")) << run;
}

}  // namespace
}  // namespace yali::tools
