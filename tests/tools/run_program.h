// Runs a real program, alone or as a job, and keeps what it prints.
#ifndef YALI_TESTS_TOOLS_RUN_PROGRAM_H_
#define YALI_TESTS_TOOLS_RUN_PROGRAM_H_

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace yali::tools {

using Words = std::vector<std::string>;

inline constexpr const char* kOnHost = "YALI_DEVICE=host";
inline constexpr const char* kHideGpus = "CUDA_VISIBLE_DEVICES=";

struct Outcome {
  int exit_code = -1;  // 128 + the signal, if one ended it.
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// `variables` ("NAME=value") are added to this process's, less those of Yali. A program that hangs is killed.
Outcome RunProgram(const Words& command, const Words& variables = {});
// The same, under yali-launch.
Outcome RunJob(int ranks, const Words& command, const Words& variables = {});

// Whether a GPU case should run: there is a GPU, or YALI_TEST_GPU=1 says that there must be.
bool ShouldTestGpu();

inline bool Contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
Words Lines(const std::string& text);
Words SplitAtBlanks(const std::string& text);

}  // namespace yali::tools

#endif  // YALI_TESTS_TOOLS_RUN_PROGRAM_H_
