// The one thread of a process that runs the callbacks of requests, in the order in which the requests were done.
#ifndef YALI_RUNTIME_REQUESTS_CALLBACK_THREAD_H_
#define YALI_RUNTIME_REQUESTS_CALLBACK_THREAD_H_

#include <functional>
#include <list>
#include <mutex>

#include "base/condition_variable.h"
#include "base/status.h"

namespace yali {

// The thread ends once it has expected no callback for a second. Nothing joins it, so a callback may destroy its own
// communicator. Any thread may call any method.
class CallbackThread {
 public:
  using Callbacks = std::list<std::function<void()>>;

  // The object is never destroyed. The child of a fork gets a new one.
  static CallbackThread& OfProcess();

  // Announces one callback, and starts the thread if necessary.
  Status Expect();
  // Takes callbacks that have been announced. It cannot fail.
  void Submit(Callbacks& callbacks) noexcept;

 private:
  CallbackThread(uint64_t process, const CallbackThread* inherited) : process_(process), inherited_(inherited) {}

  void Run();

  const uint64_t process_;
  [[maybe_unused]] const CallbackThread* const inherited_;  // Keeps the parent's object reachable for leak checkers.
  std::mutex mutex_;
  ConditionVariable submitted_;
  Callbacks ready_;
  size_t expected_ = 0;  // The callbacks that have been announced and have not begun.
  bool running_ = false;
};

}  // namespace yali

#endif  // YALI_RUNTIME_REQUESTS_CALLBACK_THREAD_H_
