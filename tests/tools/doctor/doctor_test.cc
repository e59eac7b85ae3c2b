// Tests yali-doctor by running it as a user would, and tests its advice on made-up findings.
#include "tools/doctor/doctor.h"

#include <gtest/gtest.h>
#include <yali/version.h>

#include <chrono>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>

#include "tests/tools/run_program.h"
#include "tools/doctor/advice.h"
#include "tools/doctor/report.h"

namespace yali::tools {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kDoctor = "tools/doctor/yali-doctor";

void ExpectCheckedJob(const Json& report, size_t ranks) {
  EXPECT_TRUE(report.at("ok").get<bool>());
  std::set<int> pids;
  for (const Json& rank : report.at("job").at("ranks")) pids.insert(rank.at("pid").get<int>());
  EXPECT_EQ(pids.size(), ranks);
  EXPECT_NE(report.at("job").at("reason").get<std::string>(), "");
  std::set<std::string> kinds;
  for (const Json& check : report.at("checks")) {
    EXPECT_EQ(check.at("wrong").get<int>(), 0);
    kinds.insert(check.at("buffers").get<std::string>());
  }
  EXPECT_EQ(kinds, (std::set<std::string>{"ordinary", "shared"}));
}

TEST(Doctor, HasHelpAndAVersion) {
  EXPECT_PRED2(Contains, RunProgram({kDoctor, "--help"}).out, "--json");
  EXPECT_EQ(RunProgram({kDoctor, "--version"}).out, "yali-doctor " YALI_VERSION_STRING "\n");
  EXPECT_EQ(RunProgram({kDoctor, "--cure"}).exit_code, 2);
}

TEST(Doctor, AloneReportsTheLimitsAndNoGpuIsNoFault) {
  const Outcome run = RunProgram({"/bin/sh", "-c", std::string("ulimit -Sn 123 && exec ") + kDoctor}, {kHideGpus});
  ASSERT_EQ(run.exit_code, 0) << run;
  for (const char* part : {"GPUs              none", "descriptors       123", "ulimit -n", "No fault found"}) {
    EXPECT_PRED2(Contains, run.out, part);
  }
}

TEST(Doctor, ChecksAJobInOneReport) {
  const Outcome run = RunJob(3, {kDoctor, "--json"}, {kOnHost, "YALI_BAZEL_FLAGS=--config=host"});
  ASSERT_EQ(run.exit_code, 0) << run;
  const Json report = Json::parse(run.out);
  ExpectCheckedJob(report, 3);
  EXPECT_EQ(report.at("job").at("placement").get<std::string>(), "host");
  EXPECT_FALSE(Contains(report.at("advice").dump(), "spelling"))
      << "a variable of the launcher or the build is not known";
}

TEST(Doctor, NamesAMissingRankAndNeverShowsTheSecret) {
  const std::string secret = "secret-" + std::to_string(std::chrono::steady_clock::now().time_since_epoch().count());
  const Words variables = {kOnHost,
                           "YALI_RANK=0",
                           "YALI_WORLD_SIZE=2",
                           "YALI_TIMEOUT=0.2",
                           "YALI_UNIQUE_ID=" + secret,
                           "YALI_UNIQUEID=" + secret};
  for (const Words& command : {Words{kDoctor}, Words{kDoctor, "--json"}}) {
    const Outcome run = RunProgram(command, variables);
    EXPECT_EQ(run.exit_code, 1) << run;
    EXPECT_PRED2(Contains, run.out, "rank 1");
    EXPECT_PRED2(Contains, run.out, "does not read YALI_UNIQUEID");
    EXPECT_FALSE(Contains(run.out + run.err, secret)) << run;
  }
}

TEST(Doctor, NamesABadVariableEvenIfItIsNotUtf8) {
  const Outcome run = RunProgram({kDoctor, "--json"}, {kOnHost, "YALI_TIMEOUT=\xff"});
  ASSERT_EQ(run.exit_code, 1) << run;
  const Json report = Json::parse(run.out);
  EXPECT_FALSE(report.at("ok").get<bool>());
  EXPECT_PRED2(Contains, report.at("faults").dump(), "YALI_TIMEOUT");
}

TEST(Doctor, ReportsOnceWhenOneRanksDeviceIsMissing) {
  const std::string script = std::string("[ $YALI_RANK = 1 ] && export YALI_DEVICE=7; exec ") + kDoctor + " --json";
  const Outcome run = RunJob(2, {"/bin/sh", "-c", script}, {kHideGpus});
  ASSERT_EQ(run.exit_code, 1) << run;
  EXPECT_PRED2(Contains, Json::parse(run.out).at("faults").dump(), "rank 1");
}

TEST(Doctor, AWrongResultIsAFault) {
  Collective faulty = kAllReduce;
  faulty.enqueue = [](const Call& call) {
    const yaliResult_t result = kAllReduce.enqueue(call);
    if (call.count > 1000) *static_cast<uint32_t*>(call.recv) ^= 1;
    return result;
  };
  setenv("YALI_DEVICE", "host", 1);
  testing::internal::CaptureStdout();
  const int exit_code = RunDoctor(/*json=*/false, faulty);
  EXPECT_PRED2(Contains, testing::internal::GetCapturedStdout(), "16 MiB on shared buffers gave 1 wrong element");
  EXPECT_EQ(exit_code, 1);
}

TEST(Doctor, ChecksAJobOnTheGpu) {
  if (!ShouldTestGpu()) GTEST_SKIP() << "no GPU";
  const Outcome run = RunJob(2, {kDoctor, "--json"});
  ASSERT_EQ(run.exit_code, 0) << run;
  const Json report = Json::parse(run.out);
  ExpectCheckedJob(report, 2);
  const Json& first = report.at("job").at("ranks").at(0);
  ASSERT_GE(first.at("device").get<int>(), 0) << run;
  // The doctor and the library query the driver independently, so their answers must agree.
  const Json& gpu = report.at("cuda").at("gpus").at(static_cast<size_t>(first.at("device").get<int>()));
  EXPECT_EQ(gpu.at("uuid").get<std::string>(), first.at("gpu").get<std::string>());
  EXPECT_EQ(gpu.at("mps").get<bool>(), first.at("mps").get<bool>());
  EXPECT_FALSE(gpu.at("multicast").is_null());
  EXPECT_EQ(Contains(report.at("advice").dump(), "--mps"),
            report.at("job").at("placement").get<std::string>() == "time-sliced")
      << run;
}

// Returns findings for two ranks with a GPU each, which call for no advice.
Findings TwoGpus() {
  Findings findings;
  findings.job_cores = 8;
  findings.node.has_gpu_device_file = true;
  findings.node.cuda.runtime_version = 13000;
  findings.node.cuda.driver_version = 13020;
  findings.node.variables = {{"YALI_ALGO", true, " Auto"}, {"YALI_DISABLE_IPC", true, "false"}};
  Description& job = findings.job.emplace();
  job.placement = "own-gpus";
  job.link = "peer-access";
  for (int i = 0; i < 2; ++i) {
    GpuInfo& gpu = findings.node.cuda.gpus.emplace_back();
    gpu.ordinal = i;
    gpu.uuid = "GPU-" + std::to_string(i);
    gpu.multicast = true;
    gpu.peers = {1 - i};
    job.ranks.push_back({i, 100 + i, "node", i, gpu.uuid, "Model", false});
  }
  return findings;
}

void RemoveGpus(Findings& findings) {
  findings.node.cuda.gpus.clear();
  findings.job->placement = "host";
}

TEST(Doctor, ShowsSeveralGpus) {
  const std::string text = FindingsAsText(TwoGpus());
  for (const char* part : {"driver            13.2", "peer access: GPU 1", "MPS: unknown; multicast: yes",
                           "rank 1: pid 101 on node, GPU 1 (Model, GPU-1)"}) {
    EXPECT_PRED2(Contains, text, part);
  }
  EXPECT_FALSE(Contains(text, "Advice")) << text;
  EXPECT_EQ(Json::parse(FindingsAsJson(TwoGpus())).at("cuda").at("gpus").at(1).at("peer_access").dump(), "[0]");
}

TEST(Doctor, ShowsHowEachPairOfGpusIsJoined) {
  Findings findings = TwoGpus();
  findings.node.cuda.gpus.emplace_back().ordinal = 2;
  findings.node.connections = {{"a", "/pci0/port/x/a", false, {"b"}, ""},
                               {"b", "/pci1/port/b", false, {"a"}, ""},
                               {"c", "/pci0/port/y/c", false, {}, "NVML does not start"}};
  EXPECT_PRED2(Contains, FindingsAsText(findings),
               "                    GPU 0   GPU 1   GPU 2\n"
               "  GPU 0             -       NVLink  switch\n"
               "  GPU 1             NVLink  -       bridge\n"
               "  GPU 2             switch  bridge  -\n");
  EXPECT_PRED2(Contains, FindingsAsText(findings), "treated as PCIe, because NVML does not start.");
  EXPECT_EQ(Json::parse(FindingsAsJson(findings)).at("cuda").at("gpus").at(2).at("connections").at("links").dump(),
            R"(["pcie-switch","host-bridge","same-gpu"])");
}

TEST(Doctor, GivesOnePieceOfAdviceForEachProblem) {
  const std::pair<void (*)(Findings&), const char*> cases[] = {
      {[](Findings& f) { f.job->placement = "time-sliced"; }, "yali-launch --mps"},
      {[](Findings& f) { f.job->ranks[1].gpu_uuid = "GPU-0"; }, "only 1 of this machine's 2 GPUs"},
      {[](Findings& f) { f.job->link = "pinned-host-memory"; }, "nvidia-smi topo"},
      {[](Findings& f) {
         f.job->link = "pinned-host-memory";
         f.node.variables = {{"YALI_DISABLE_IPC", true, "1"}};
       },
       "Unset YALI_DISABLE_IPC"},
      {[](Findings& f) { f.job->placement = "host"; }, "Unset YALI_DEVICE"},
      {[](Findings& f) { f.node.cuda.driver_version = 12080; }, "Install one for CUDA 13"},
      {[](Findings& f) { f.node.cuda.driver_version = 0; }, "libcuda.so.1"},
      {[](Findings& f) { f.node.cuda.runtime_version = 0; }, "built without CUDA"},
      {[](Findings& f) { f.node.cuda.problem = "it fell off the bus"; }, "nvidia-smi"},
      {[](Findings& f) { f.node.cuda.gpus[1].exclusive = true; }, "GPU 1's compute mode"},
      {[](Findings& f) {
         RemoveGpus(f);
         f.node.visible_devices = "9";
       },
       "CUDA_VISIBLE_DEVICES"},
      {[](Findings& f) {
         RemoveGpus(f);
         f.job_cores = 1;
       },
       "2 ranks take turns on 1 core"},
      {[](Findings& f) { f.node.address_space_bytes = 1 << 30; }, "ulimit -v"},
      {[](Findings& f) { f.node.memfd_problem = "Operation not permitted"; }, "seccomp"},
      {[](Findings& f) {
         f.node.variables = {{"YALI_ALGO", true, "ring"}};
       },
       "YALI_ALGO"},
  };
  for (const auto& [change, expected] : cases) {
    Findings findings = TwoGpus();
    change(findings);
    const std::vector<std::string> advice = Advise(findings);
    ASSERT_EQ(advice.size(), 1U) << expected;
    EXPECT_PRED2(Contains, advice.front(), expected);
  }
}

}  // namespace
}  // namespace yali::tools
