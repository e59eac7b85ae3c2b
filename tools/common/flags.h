// A command line as a table of flags. It keeps CLI11, which is slow to compile, in one translation unit.
#ifndef YALI_TOOLS_COMMON_FLAGS_H_
#define YALI_TOOLS_COMMON_FLAGS_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace yali::tools {

struct Flag {
  std::string names;       // "-b,--minbytes"
  std::string value_name;  // Empty for a flag that takes no value.
  std::string help;
  std::function<void(const std::string& value)> set;  // Throws to refuse the value.
};

struct CommandLine {
  std::string program;
  std::string summary;
  std::string footer;
  std::vector<Flag> flags;  // --help and --version are added. A flag that is given twice takes its last value.
};

// Gives an exit code if the program has nothing more to do: it has printed its help, its version or a usage error.
std::optional<int> ParseFlags(const CommandLine& command_line, int argc, const char* const* argv);

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_FLAGS_H_
