// One of the launcher's own outputs, written without ever holding up the loop.
#ifndef YALI_TOOLS_LAUNCH_SINK_H_
#define YALI_TOOLS_LAUNCH_SINK_H_

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "tools/launch/lines.h"
#include "tools/launch/loop.h"

namespace yali::launch {

// The descriptor is shared with the shell and others, so it must stay blocking: libuv's thread pool does the writes.
// A sink may be destroyed only when idle.
class Sink {
 public:
  // `on_broken` gets an errno, once; all text is dropped from then on. `on_written` follows each write.
  Sink(Loop& loop, int fd, std::function<void(int error)> on_broken, Callback on_written);

  void Append(Writer& writer, std::string_view text);
  void EndLine(const Writer& writer);

  int fd() const { return fd_; }
  bool idle() const { return writing_.empty(); }
  bool full() const { return queued_.size() >= kQueueBytes; }
  // Whether text has been dropped.
  bool lossy() const { return lossy_; }
  // Callers are served in turn, so that a talkative rank cannot starve the others.
  void WhenRoom(Callback then) { waiting_.push_back(std::move(then)); }

 private:
  static constexpr size_t kQueueBytes = size_t{256} << 10;

  void WatchReader();
  void Flush();
  void Written();
  void Break(int error);

  Loop& loop_;
  const int fd_;
  std::function<void(int)> on_broken_;
  Callback on_written_;
  LineMerger merger_;
  std::string queued_;
  std::string writing_;  // The pool's thread reads it, and sets write_error_, until Written().
  int write_error_ = 0;
  uv_work_t work_{};
  bool broken_ = false;
  bool lossy_ = false;
  std::deque<Callback> waiting_;
  Fd hangups_;
  std::optional<ReadWatch> hangup_watch_;
  Timer hangup_timer_;
};

// Writes all of `text`, however long that takes. Returns an errno, or 0.
int WriteAll(int fd, std::string_view text);

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_SINK_H_
