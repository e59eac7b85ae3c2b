// A condition variable whose timed waits do not change when someone sets the system's clock. Use it for every timed
// wait. std::condition_variable waits by the system's clock if it was built for a glibc older than 2.30, as in the
// portable wheel, so setting that clock back by an hour would lengthen a wait by an hour.
#ifndef YALI_BASE_CONDITION_VARIABLE_H_
#define YALI_BASE_CONDITION_VARIABLE_H_

#include <pthread.h>

#include <chrono>
#include <mutex>

namespace yali {

// The methods mean what those of std::condition_variable do, and have the same threading and lifetime rules.
class ConditionVariable {
 public:
  using Lock = std::unique_lock<std::mutex>;
  using Seconds = std::chrono::duration<double>;

  ConditionVariable();
  ConditionVariable(const ConditionVariable&) = delete;
  ConditionVariable& operator=(const ConditionVariable&) = delete;
  ~ConditionVariable() { pthread_cond_destroy(&condition_); }

  void notify_one() { pthread_cond_signal(&condition_); }
  void notify_all() { pthread_cond_broadcast(&condition_); }

  template <typename Predicate>
  void wait(Lock& lock, const Predicate& done) {
    while (!done()) pthread_cond_wait(&condition_, lock.mutex()->native_handle());
  }

  void wait_for(Lock& lock, Seconds limit) { WaitUntil(lock, TimeAfter(limit)); }

  template <typename Predicate>
  bool wait_for(Lock& lock, Seconds limit, const Predicate& done) {
    const timespec end = TimeAfter(limit);
    while (!done()) {
      if (!WaitUntil(lock, end)) return done();
    }
    return true;
  }

 private:
  static timespec TimeAfter(Seconds limit);
  // Returns false if `end` has passed.
  bool WaitUntil(Lock& lock, const timespec& end) {
    return pthread_cond_timedwait(&condition_, lock.mutex()->native_handle(), &end) == 0;
  }

  pthread_cond_t condition_{};
};

}  // namespace yali

#endif  // YALI_BASE_CONDITION_VARIABLE_H_
