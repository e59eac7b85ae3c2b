// One rank's stdout or stderr: read as it comes, and passed to a sink in whole lines.
#ifndef YALI_TOOLS_LAUNCH_STREAM_H_
#define YALI_TOOLS_LAUNCH_STREAM_H_

#include <functional>
#include <optional>
#include <string>

#include "base/fd.h"
#include "tools/launch/sink.h"

namespace yali::launch {

class Stream {
 public:
  struct Setup {
    std::string label;
    size_t max_line;                                // A longer line is passed on in pieces.
    std::function<void(std::string_view)> on_text;  // Gets the bytes as they were written.
    Callback on_closed;
  };

  Stream(Loop& loop, Fd source, Sink& sink, Setup setup);

  // Closes the stream once it has passed on what has been written so far, whoever still holds the other end.
  void Finish();

 private:
  // Returns whether there was something to read.
  bool Read();
  void Take(std::string_view text);
  void ShowHeldSoon();
  void ShowHeld();
  void Close();

  Fd source_;
  Sink& sink_;
  Setup setup_;
  Writer writer_;
  std::string held_;  // The start of a line.
  size_t burst_ = 0;  // Bytes read since the rank last paused at the end of a line.
  size_t pieces_shown_ = 0;
  bool waiting_for_room_ = false;
  std::optional<size_t> final_bytes_;  // After Finish(): the most that can still be in the pipe.
  Timer patience_;
  std::optional<ReadWatch> watch_;
};

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_STREAM_H_
