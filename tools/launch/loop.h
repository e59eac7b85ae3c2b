// Owners of a libuv loop and of the three kinds of handle that the launcher needs.
#ifndef YALI_TOOLS_LAUNCH_LOOP_H_
#define YALI_TOOLS_LAUNCH_LOOP_H_

#include <uv.h>

#include <functional>

namespace yali::launch {

using Callback = std::function<void()>;

// Must outlive its handles, which it frees.
class Loop {
 public:
  Loop() : error_(uv_loop_init(&loop_)) {}
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  int error() const { return -error_; }  // An errno, or 0.
  uv_loop_t* get() { return &loop_; }

 private:
  uv_loop_t loop_{};
  int error_;
};

// libuv frees a handle a turn of the loop after it is closed, so the handle and its callback live apart from their
// owner. A callback may therefore destroy the owner.
class Handle {
 public:
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

 protected:
  struct State {
    uv_any_handle uv;
    Callback callback;
  };

  explicit Handle(Callback callback);
  ~Handle();
  static Callback& CallbackOf(void* data) { return static_cast<State*>(data)->callback; }

  State* state_;
};

class Timer : Handle {
 public:
  explicit Timer(Loop& loop);
  // Calls `then` once, in place of whatever was set before.
  void Start(double seconds, Callback then);
  void Stop();
  bool running() const;
};

class SignalWatch : Handle {
 public:
  SignalWatch(Loop& loop, int signal, Callback on_signal);
};

// Makes `fd` non-blocking, and must be destroyed before `fd` is closed.
class ReadWatch : Handle {
 public:
  ReadWatch(Loop& loop, int fd, Callback on_readable);
  void Start();
  void Stop();
};

}  // namespace yali::launch

#endif  // YALI_TOOLS_LAUNCH_LOOP_H_
