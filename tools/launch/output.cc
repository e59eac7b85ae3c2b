// Makes each rank's pipes, or pseudo-terminals, and its log files.
#include "tools/launch/output.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace yali::launch {
namespace {

constexpr size_t kMaxLineBytes = size_t{1} << 20;
constexpr size_t kLineBytesOfAllRanks = size_t{32} << 20;
constexpr int kMaxRanksWithTerminals = 64;  // The whole host has only a few thousand.

struct Channel {
  Fd ours;
  Fd theirs;
};

bool SameFile(int a, int b) {
  struct stat first = {};
  struct stat second = {};
  return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

// A terminal like `model`, less the label's columns, so that a program flushes each line and draws its progress bars as
// it would without us.
std::optional<Channel> OpenTerminal(int model, size_t label_width) {
  winsize size = {};
  if (ioctl(model, TIOCGWINSZ, &size) != 0) return std::nullopt;
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  Fd ours(posix_openpt(kFlags));
  if (!ours.valid() || unlockpt(ours.get()) != 0) return std::nullopt;
  Fd theirs(ioctl(ours.get(), TIOCGPTPEER, kFlags));
  termios modes = {};
  if (tcgetattr(theirs.get(), &modes) != 0) return std::nullopt;
  cfmakeraw(&modes);
  tcsetattr(theirs.get(), TCSANOW, &modes);
  if (size.ws_col > label_width) size.ws_col = static_cast<unsigned short>(size.ws_col - label_width);
  ioctl(theirs.get(), TIOCSWINSZ, &size);
  return Channel{std::move(ours), std::move(theirs)};
}

Status MakeFolders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
      return SystemError(fmt::format("cannot make the log folder '{}'", folder), errno);
    }
  }
  return {};
}

}  // namespace

Output::Output(Loop& loop, const Options& options, const std::function<void(int)>& on_broken)
    : loop_(loop), options_(options) {
  const Callback check = [this] { CheckFinished(); };
  sinks_.emplace_back(loop, STDOUT_FILENO, on_broken, check);
  if (!SameFile(STDOUT_FILENO, STDERR_FILENO)) sinks_.emplace_back(loop, STDERR_FILENO, on_broken, check);
}

Result<std::array<Fd, 2>> Output::Connect(int rank) {
  std::array<Fd, 2> ends;
  YALI_ASSIGN(ends[0], AddStream(rank, sinks_.front(), "stdout.log"));
  YALI_ASSIGN(ends[1], AddStream(rank, sinks_.back(), "stderr.log"));
  return ends;
}

Result<Fd> Output::AddStream(int rank, Sink& sink, const char* log_name) {
  Stream::Setup setup = {};
  if (options_.label) setup.label = fmt::format("[{}] ", rank);
  setup.max_line = std::min(kMaxLineBytes, kLineBytesOfAllRanks / options_.ranks);
  if (!options_.log_dir.empty()) {
    YALI_ASSIGN(Log* const log, OpenLog(rank, log_name));
    setup.on_text = [this, log](std::string_view text) { WriteLog(*log, text); };
  }

  std::optional<Channel> channel;
  if (options_.ranks <= kMaxRanksWithTerminals) channel = OpenTerminal(sink.fd(), setup.label.size());
  if (!channel) {
    std::array<int, 2> ends = {};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe", errno);
    channel.emplace(Channel{Fd(ends[0]), Fd(ends[1])});
  }

  const int to_stderr = &sink == &sinks_.back() ? 1 : 0;
  ++open_streams_;
  open_error_streams_ += to_stderr;
  setup.on_closed = [this, to_stderr] {
    --open_streams_;
    open_error_streams_ -= to_stderr;
    CheckFinished();
  };
  streams_.emplace_back(loop_, std::move(channel->ours), sink, std::move(setup));
  return std::move(channel->theirs);
}

Result<Output::Log*> Output::OpenLog(int rank, const char* name) {
  const std::string folder = fmt::format("{}/rank-{}", options_.log_dir, rank);
  YALI_TRY(MakeFolders(folder));
  std::string path = folder + "/" + name;
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file.valid()) return SystemError(fmt::format("cannot open the log '{}'", path), errno);
  return &logs_.emplace_back(Log{std::move(path), std::move(file)});
}

void Output::WriteLog(Log& log, std::string_view text) {
  const int error = log.file.valid() ? WriteAll(log.file.get(), text) : 0;
  if (error == 0) return;
  log.file = Fd();
  log_failed_ = true;
  Say(SystemError(fmt::format("cannot write the log '{}', so the job goes on without it", log.path), error).message());
}

void Output::Say(std::string_view message) { sinks_.back().Append(own_, std::string(message) + "\n"); }

void Output::Finish(std::string last_words, Callback done) {
  for (Stream& stream : streams_) stream.Finish();
  last_words_ = std::move(last_words);
  done_ = std::move(done);
  CheckFinished();
}

void Output::CheckFinished() {
  if (open_error_streams_ == 0 && !last_words_.empty()) Say(std::exchange(last_words_, {}));
  if (open_streams_ == 0 && idle() && done_) done_();
}

}  // namespace yali::launch
