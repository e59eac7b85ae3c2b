// Tests yali-bench and the demo by running them as a user would.
#include "tools/bench/bench.h"

#include <gtest/gtest.h>
#include <yali/version.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>

#include "tests/tools/run_program.h"

namespace yali::tools {
namespace {

using Json = nlohmann::ordered_json;

Words Bench(const std::string& flags) { return SplitAtBlanks("tools/bench/yali-bench " + flags); }

BenchOptions Parse(const std::string& flags) {
  const Words words = Bench(flags);
  std::vector<const char*> arguments;
  for (const std::string& word : words) arguments.push_back(word.c_str());
  BenchOptions options;
  EXPECT_EQ(ParseBenchOptions(static_cast<int>(arguments.size()), arguments.data(), options), std::nullopt) << flags;
  return options;
}

std::vector<Words> TableRows(const std::string& table) {
  std::vector<Words> rows;
  for (const std::string& line : Lines(table)) {
    if (!line.starts_with('#')) rows.push_back(SplitAtBlanks(line));
  }
  return rows;
}

// Expects a successful run with `row_count` rows, whose times and bandwidths are consistent with each other.
void ExpectConsistentResults(const Outcome& run, int ranks, size_t row_count) {
  ASSERT_EQ(run.exit_code, 0) << run;
  const Json json = Json::parse(run.out);
  EXPECT_EQ(json.at("ranks").get<int>(), ranks);
  EXPECT_EQ(json.at("wrong").get<int>(), 0);
  EXPECT_EQ(json.at("results").size(), row_count);
  for (const Json& row : json.at("results")) {
    for (const Json& result : {row.at("out_of_place"), row.at("in_place")}) {
      EXPECT_EQ(result.at("wrong").get<int>(), 0) << row.dump();
      ASSERT_GT(result.at("time_us").get<double>(), 0);
      const double algbw = row.at("bytes").get<double>() / result.at("time_us").get<double>() / 1000;
      const double share = 2 * ranks * algbw / json.at("copy").at("gbps").get<double>();
      EXPECT_NEAR(result.at("algbw_gbps").get<double>(), algbw, algbw * 1e-9);
      EXPECT_NEAR(result.at("busbw_gbps").get<double>(), algbw * 2 * (ranks - 1) / ranks, algbw * 1e-9);
      EXPECT_NEAR(result.at("copy_share").get<double>(), share, share * 1e-9);
    }
  }
}

TEST(BenchFlags, ListTheSizes) {
  using Sizes = std::vector<size_t>;
  EXPECT_EQ(Parse("-b 8 -e 100").sizes, (Sizes{8, 16, 32, 64}));
  EXPECT_EQ(Parse("-b 1k -e 1MiB -f 32 -g 1").sizes, (Sizes{1 << 10, 1 << 15, 1 << 20}));
  EXPECT_EQ(Parse("-b 1K -e 2K -i 0.5K").sizes, (Sizes{1024, 1536, 2048}));
  EXPECT_EQ(Parse("-b 1M -e 2MB -f 1").sizes, (Sizes{1 << 20, 2 << 20}));
  EXPECT_EQ(Parse("-b 0 -e 4 -i 3 -f 2").sizes, (Sizes{0, 1, 2, 4}));
  EXPECT_EQ(Parse("-b 1 -b 8G").sizes, (Sizes{size_t{8} << 30}));
  EXPECT_EQ(Parse("-e 4").sizes, (Sizes{4}));
}

TEST(BenchFlags, TakeNcclTestsNamesAndWholeGraphs) {
  EXPECT_EQ(Parse("-d half").types.at(0).id, yaliFloat16);
  EXPECT_EQ(Parse("--datatype=BFloat16").types.at(0).id, yaliBfloat16);
  EXPECT_EQ(Parse("-o avg").ops.at(0).id, yaliAvg);
  EXPECT_STREQ(Parse("--collective AllToAll").collectives.at(0).name, "all_to_all");
  EXPECT_EQ(Parse("-n 20 -G 8").calls, 24);
}

TEST(Bench, RefusesBadFlagsAndSaysWhy) {
  const std::pair<const char*, const char*> cases[] = {
      {"-b 12Q", "'12Q' is not a size"},
      {"-b=-1", "is not a size"},
      {"-e nan", "'nan' is not a size"},
      {"-e 2T", "limit of 1 TiB"},
      {"-b 2M -e 1M", "-b (2 MiB) is larger than -e (1 MiB)"},
      {"-i 0", "-i must be at least 1"},
      {"-e 1G -i 1", "more than 10000 sizes"},
      {"-n 0", "--iters"},
      {"-w 99999999999", "--warmup_iters"},
      {"-d float128", "bfloat16"},
      {"-o xor", "sum, prod, max, min, avg, tree_sum, all"},
      {"--buffers pinned", "ordinary, shared"},
      {"--collective scan",
       "all_to_all, all_to_all_v, send_recv, gather, scatter, barrier, all_reduce_rms_norm, all_to_all_device_counts, "
       "all"},
      {"-r first", "--root"},
      {"--collective gather -r 1", "-r is 1, and this job has 1 rank"},
      {"-g 8", "yali-launch"},
      {"--frobnicate", "--frobnicate"},
      {"-G 4", "-G needs a GPU"},
  };
  for (const auto& [flags, reason] : cases) {
    const Outcome run = RunProgram(Bench(flags), {kOnHost});
    EXPECT_EQ(run.exit_code, 2) << flags << ": " << run;
    EXPECT_PRED2(Contains, run.err, reason);
    EXPECT_EQ(run.out, "");
  }
}

TEST(Bench, HasHelpAndAVersion) {
  const Outcome help = RunProgram(Bench("--help"));
  EXPECT_EQ(help.exit_code, 0);
  EXPECT_PRED2(Contains, help.out, "--minbytes");
  EXPECT_EQ(RunProgram(Bench("--version")).out, "yali-bench " YALI_VERSION_STRING "\n");
}

TEST(Bench, PrintsOneTableInNcclTestsColumns) {
  const Outcome run = RunJob(2, Bench("-b 0 -e 1M -i 349525 -n 2 -w 1 --repeats 2"), {kOnHost});
  ASSERT_EQ(run.exit_code, 0) << run;
  EXPECT_PRED2(Contains, run.out, "2 ranks, ordinary buffers");
  EXPECT_PRED2(Contains, run.out, "placement: host");
  EXPECT_PRED2(Contains, run.out, ": 0 OK");
  const std::vector<Words> rows = TableRows(run.out);
  ASSERT_EQ(rows.size(), 4U) << run;
  for (const Words& row : rows) {
    ASSERT_EQ(row.size(), 15U) << run;
    EXPECT_EQ(row[8], "0");
    EXPECT_EQ(row[12], "0");
  }
  EXPECT_EQ(Words(rows[1].begin(), rows[1].begin() + 5), (Words{"349524", "87381", "float32", "sum", "-1"}));
}

TEST(Bench, AgreesWithTheLibraryOnEveryTypeAndOp) {
  const Outcome run =
      RunJob(3, Bench("-b 4K -e 4K -d all -o all -n 1 -w 0 --repeats 1 --buffers shared --json"), {kOnHost});
  ASSERT_NO_FATAL_FAILURE(ExpectConsistentResults(run, 3, 72));
  std::set<std::string> pairs;
  const Json json = Json::parse(run.out);
  for (const Json& row : json.at("results"))
    pairs.insert(row.at("type").get<std::string>() + row.at("op").get<std::string>());
  EXPECT_EQ(pairs.size(), 72U);
}

TEST(Bench, MeasuresTheCallsOnRowsInTheFormsThatTheyHave) {
  for (const auto& [name, rows, absent] :
       {std::tuple{"all_reduce_rms_norm", 12U, 5}, {"all_to_all_device_counts", 24U, 9}}) {
    const Outcome run = RunJob(
        3,
        Bench(std::string("-b 1K -e 64K -f 64 -d all -o all -n 1 -w 0 --repeats 1 --width 100 --collective ") + name),
        {kOnHost});
    ASSERT_EQ(run.exit_code, 0) << run;
    EXPECT_PRED2(Contains, run.out, "0 OK");
    ASSERT_EQ(TableRows(run.out).size(), rows) << run;
    EXPECT_EQ(TableRows(run.out).back().at(absent), "N/A") << run;
  }
  const Outcome run = RunProgram(Bench("--collective all_reduce_rms_norm -d int8"), {kOnHost});
  EXPECT_EQ(run.exit_code, 2) << run;
  EXPECT_PRED2(Contains, run.err, "takes the types bfloat16");
}

TEST(Bench, ClaimsNothingThatItDidNotCheck) {
  const Outcome run = RunProgram(Bench("-e 8 -c 0 --json"), {kOnHost});
  ASSERT_EQ(run.exit_code, 0) << run;
  EXPECT_TRUE(Json::parse(run.out).at("wrong").is_null());
}

TEST(Bench, FailsWithTheLibrarysMessageWhenRanksDiffer) {
  const Outcome run =
      RunJob(2, {"/bin/sh", "-c", "exec tools/bench/yali-bench -b $((8 << YALI_RANK)) -e 16"}, {kOnHost});
  EXPECT_EQ(run.exit_code, 1) << run;
  EXPECT_PRED2(Contains, run.err, yaliGetErrorString(yaliMismatch));
  EXPECT_FALSE(Contains(run.out, "OK")) << run;
}

TEST(Bench, FailsWhenItsOutputIsLost) {
  const Outcome run = RunProgram({"/bin/sh", "-c", "exec tools/bench/yali-bench -e 8 >/dev/full"}, {kOnHost});
  EXPECT_EQ(run.exit_code, 1) << run;
  EXPECT_PRED2(Contains, run.err, "cannot write");
}

// Runs the benchmark in this process, as a single rank, on 256 elements of a faulty collective. Returns the result row.
Json RunFaulty(yaliResult_t (*enqueue)(const Call&), const Collective& collective = kAllReduce) {
  setenv("YALI_DEVICE", "host", 1);
  BenchOptions options = Parse("-b 1K -e 1K --width 64 -n 4 -w 0 --repeats 1 --json");
  options.collectives = {collective};
  options.collectives[0].enqueue = enqueue;
  testing::internal::CaptureStdout();
  const int exit_code = RunBench(options);
  const std::string out = testing::internal::GetCapturedStdout();
  EXPECT_EQ(exit_code, 1);
  return Json::parse(out).at("results").at(0);
}

TEST(Bench, CatchesOneWrongBit) {
  static const Collective* correct = nullptr;
  const auto faulty = [](const Call& call) {
    const yaliResult_t result = correct->enqueue(call);
    static_cast<uint32_t*>(call.recv)[call.count - 1] ^= 1;
    return result;
  };
  for (const Collective& collective : kCollectives) {
    if (collective.size_kind == SizeKind::kNoData) continue;
    correct = &collective;
    const Json row = RunFaulty(faulty, collective);
    for (const bool in_place : {false, true}) {
      const Json& result = row.at(in_place ? "in_place" : "out_of_place");
      EXPECT_EQ(result.is_null() ? Json() : result.at("wrong"), collective.Runs(in_place) ? Json(1) : Json())
          << collective.name;
    }
  }
}

TEST(Bench, CatchesCallsThatWriteNothingWhileTheyAreTimed) {
  const Json row = RunFaulty([](const Call& call) {
    static int calls = 0;
    return calls++ == 0 ? kAllReduce.enqueue(call) : yaliSuccess;
  });
  EXPECT_EQ(row.at("out_of_place").at("wrong").get<int>(), 256);
}

void ExpectDemo(const Outcome& run, bool on_host) {
  ASSERT_EQ(run.exit_code, 0) << run;
  EXPECT_PRED2(Contains, run.out, "4 ranks");
  EXPECT_EQ(Contains(run.out, "placement: host"), on_host) << run;
  EXPECT_EQ(TableRows(run.out).size(), 6U) << run;
  EXPECT_PRED2(Contains, run.out, ": 0 OK");
}

TEST(Demo, RunsOnTheHostWhereThereIsNoGpu) {
  // Make only a few calls, because large calls are slow under a sanitizer.
  ExpectDemo(RunProgram({"tools/demo/demo", "-n", "1", "-w", "0", "--repeats", "1"}, {kHideGpus}), /*on_host=*/true);
}

TEST(Bench, WarnsOnceIfItRunsOnCpusThoughGpusWereNamed) {
  const auto count_warnings = [](const Words& variables) {
    const Outcome run = RunJob(3, Bench("-b 8 -e 8 -n 1 -w 0 --repeats 1"), variables);
    EXPECT_EQ(run.exit_code, 0) << run;
    return std::ranges::count_if(Lines(run.err), [](const auto& line) { return Contains(line, "runs on CPUs"); });
  };
  EXPECT_EQ(count_warnings({"CUDA_VISIBLE_DEVICES=99"}), 1);
  EXPECT_EQ(count_warnings({"CUDA_VISIBLE_DEVICES=GPU-ffffffff-ffff"}), 1);
  EXPECT_EQ(count_warnings({"CUDA_VISIBLE_DEVICES=99", kOnHost}), 0);
  EXPECT_EQ(count_warnings({"CUDA_VISIBLE_DEVICES=-1"}), 0);
  EXPECT_EQ(count_warnings({kHideGpus}), 0);
}

TEST(Demo, RunsOnTheGpu) {
  if (!ShouldTestGpu()) GTEST_SKIP() << "no GPU";
  ExpectDemo(RunProgram({"tools/demo/demo"}), /*on_host=*/false);
}

TEST(Bench, ReplaysGraphsOfEveryTypeAndOpOnTheGpu) {
  if (!ShouldTestGpu()) GTEST_SKIP() << "no GPU";
  const Outcome run = RunJob(2, Bench("-b 1K -e 1M -f 1024 -d all -o all -G 2 -n 4 -w 0 --repeats 1 --json"));
  ASSERT_NO_FATAL_FAILURE(ExpectConsistentResults(run, 2, 144));
  EXPECT_NE(Json::parse(run.out).at("job").at("placement").get<std::string>(), "host");
}

}  // namespace
}  // namespace yali::tools
