// Printing, and the wording that the tools share.
#ifndef YALI_TOOLS_COMMON_OUTPUT_H_
#define YALI_TOOLS_COMMON_OUTPUT_H_

#include <cstddef>
#include <string>

namespace yali::tools {

// Writes to standard output at once, since a launcher may end this rank at any time. Throws if the text is lost.
void Print(const std::string& text);

// Writes "program: message" to standard error.
void PrintError(const char* program, const char* message) noexcept;

// "12 B", "64 KiB", "79.6 GiB".
std::string FormatBytes(size_t bytes);

// "1 rank", "4 ranks".
std::string Counted(size_t count, const std::string& noun);

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_OUTPUT_H_
