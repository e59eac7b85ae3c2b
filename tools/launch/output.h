// Routes the ranks' output, and the launcher's own messages, to stdout, stderr and the log folder.
#ifndef YALI_TOOLS_LAUNCH_OUTPUT_H_
#define YALI_TOOLS_LAUNCH_OUTPUT_H_

#include <array>
#include <deque>
#include <optional>
#include <string>

#include "base/status.h"
#include "tools/launch/options.h"
#include "tools/launch/stream.h"

namespace yali::launch {

class Output {
 public:
  // `on_broken` gets the errno of a failed stdout or stderr.
  Output(Loop& loop, const Options& options, const std::function<void(int error)>& on_broken);

  // The descriptors for a rank's stdout and stderr.
  Result<std::array<Fd, 2>> Connect(int rank);
  void Say(std::string_view message);
  // Passes on all that the ranks have written, says `last_words` (unless empty) after it, and calls `done`.
  void Finish(std::string last_words, Callback done);

  bool idle() const { return sinks_.front().idle() && sinks_.back().idle(); }
  bool lossy() const { return sinks_.front().lossy() || sinks_.back().lossy(); }
  bool log_failed() const { return log_failed_; }

 private:
  struct Log {
    std::string path;
    Fd file;
  };

  Result<Fd> AddStream(int rank, Sink& sink, const char* log_name);
  Result<Log*> OpenLog(int rank, const char* name);
  void WriteLog(Log& log, std::string_view text);
  void CheckFinished();

  Loop& loop_;
  const Options& options_;
  std::deque<Sink> sinks_;  // For stdout, then for stderr unless both are one file, whose lines must not mix.
  std::deque<Log> logs_;
  std::deque<Stream> streams_;
  int open_streams_ = 0;
  int open_error_streams_ = 0;  // Those that go where stderr goes.
  Writer own_{"yali-launch: "};
  bool log_failed_ = false;
  std::string last_words_;
  Callback done_;
};

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_OUTPUT_H_
