// Runs the real yali-launch as a child of the test, and looks at what it prints and leaves behind.
#ifndef YALI_TESTS_TOOLS_LAUNCH_LAUNCHER_H_
#define YALI_TESTS_TOOLS_LAUNCH_LAUNCHER_H_

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace yali::launch {

using Words = std::vector<std::string>;

constexpr const char* kLauncher = "tools/launch/yali-launch";

// A command in a process group of its own. Every wait is bounded, and fails the test if it runs out.
class Launcher {
 public:
  struct Setup {
    Words variables = {};   // NAME=value, besides the test's own.
    Words wrapper = {};     // Goes before the launcher's path.
    bool terminal = false;  // All three descriptors are one controlling terminal, read as `out`.
  };

  Launcher(const Words& arguments, const Setup& setup);
  explicit Launcher(const Words& arguments) : Launcher(arguments, Setup{}) {}
  ~Launcher();

  // Reads until `out` holds `text` that many times.
  bool Await(const std::string& text, size_t times = 1);
  // Reads to the end, and returns the exit code, or minus the signal.
  int Finish();
  // The same, with nothing read.
  int Wait();

  void Send(const std::string& text) const;
  void CloseInput() { input_ = Fd(); }
  void CloseOutput() { output_ = Fd(); }
  pid_t pid() const { return pid_; }
  // The numbers that follow "pid=" in `out`.
  std::vector<pid_t> PrintedPids() const;

  std::string out;
  std::string err;

 private:
  bool ReadSome();

  pid_t pid_ = 0;
  Fd input_;
  Fd output_;
  Fd errors_;
};

// A fresh folder with a short path, removed with all it holds.
class Folder {
 public:
  Folder();
  ~Folder();
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// `-n ranks options... sh -c script`
Words Shell(int ranks, const std::string& script, const Words& options = {});

bool Eventually(const std::function<bool()>& condition);
// The letter that ps shows, or 0 if the process is gone or a zombie.
char StateOf(pid_t pid);
bool AllGone(const std::vector<pid_t>& pids);
size_t Count(const std::string& text, const std::string& part);
Words SortedLines(const std::string& text);
std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, const std::string& text, mode_t mode);

}  // namespace yali::launch

#define EXPECT_HAS(text, part) EXPECT_GT(::yali::launch::Count(text, part), 0U) << (text)

#endif  // YALI_TESTS_TOOLS_LAUNCH_LAUNCHER_H_
