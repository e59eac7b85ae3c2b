// Decides when the start of a line has waited long enough for its end.
#include "tools/launch/stream.h"

#include <algorithm>
#include <array>
#include <cerrno>

namespace yali::launch {
namespace {

// Prompts and progress bars are short, and show at once to the eye. A long piece is more likely a line whose writer
// has lost the CPU halfway.
constexpr size_t kShortBytes = 1024;
constexpr double kShortPatience = 0.1;
constexpr double kLongPatience = 1;

// C's stdio cuts its output into such blocks, anywhere in a line, and keeps the rest for as long as it likes.
constexpr size_t kStdioBlock = 4096;

constexpr size_t kLargestPipe = size_t{1} << 20;

}  // namespace

Stream::Stream(Loop& loop, Fd source, Sink& sink, Setup setup)
    : source_(std::move(source)), sink_(sink), setup_(std::move(setup)), writer_{setup_.label}, patience_(loop) {
  watch_.emplace(loop, source_.get(), [this] { Read(); });
}

void Stream::Finish() {
  final_bytes_ = kLargestPipe;
  while (Read()) {
  }
}

bool Stream::Read() {
  if (!watch_ || waiting_for_room_) return false;
  if (sink_.full()) {
    // The rank's pipe fills up and it waits, as it would for the reader itself.
    waiting_for_room_ = true;
    watch_->Stop();
    sink_.WhenRoom([this] {
      waiting_for_room_ = false;
      watch_->Start();
      while (Read() && final_bytes_) {
      }
    });
    return false;
  }
  std::array<char, size_t{64} << 10> buffer;
  const ssize_t size = read(source_.get(), buffer.data(), std::min(buffer.size(), final_bytes_.value_or(SIZE_MAX)));
  if (size > 0) {
    if (final_bytes_) *final_bytes_ -= size;
    Take({buffer.data(), static_cast<size_t>(size)});
    return true;
  }
  if (size == 0 || errno != EAGAIN || final_bytes_) {
    Close();
  } else {
    ShowHeldSoon();
  }
  return false;
}

void Stream::Take(std::string_view text) {
  if (setup_.on_text) setup_.on_text(text);
  burst_ = text.back() == '\n' ? 0 : burst_ + text.size();
  if (const size_t newline = text.rfind('\n'); newline != std::string_view::npos) {
    held_ += text.substr(0, newline + 1);
    text.remove_prefix(newline + 1);
    ShowHeld();
  }
  held_ += text;
  if (held_.size() > setup_.max_line) ShowHeld();
  ShowHeldSoon();
}

void Stream::ShowHeldSoon() {
  const auto cut_by_stdio = [this] { return burst_ % kStdioBlock == 0; };
  if (held_.empty() || patience_.running() || cut_by_stdio()) return;
  const size_t since_return = held_.size() - (held_.rfind('\r') + 1);
  patience_.Start(since_return < kShortBytes ? kShortPatience : kLongPatience, [this, cut_by_stdio] {
    // The delay may have been ours, with the rest of the line in the pipe all along.
    const size_t shown = pieces_shown_;
    Read();
    if (pieces_shown_ == shown && !waiting_for_room_ && !cut_by_stdio()) ShowHeld();
  });
}

void Stream::ShowHeld() {
  patience_.Stop();
  ++pieces_shown_;
  sink_.Append(writer_, std::exchange(held_, {}));
}

void Stream::Close() {
  ShowHeld();
  if (!writer_.label.empty()) sink_.EndLine(writer_);
  watch_.reset();
  source_ = Fd();
  setup_.on_closed();
}

}  // namespace yali::launch
