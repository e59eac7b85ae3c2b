// Merges many writers' text into one stream, so that no line holds the text of two.
#ifndef YALI_TOOLS_LAUNCH_LINES_H_
#define YALI_TOOLS_LAUNCH_LINES_H_

#include <string>
#include <string_view>

namespace yali::launch {

struct Writer {
  std::string label;         // Goes before each line, and again after a carriage return.
  bool interrupted = false;  // Another writer has ended this one's unfinished line.
};

class LineMerger {
 public:
  // Appends `text` to `out`. It may start and end anywhere in a line.
  void Append(Writer& writer, std::string_view text, std::string& out);
  // Ends the line that `writer` has left unfinished, if it is the last one so far.
  void EndLine(const Writer& writer, std::string& out);

 private:
  Writer* unfinished_ = nullptr;
  bool label_due_ = true;
};

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_LINES_H_
