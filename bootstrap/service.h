// The process's one libuv thread. All socket state belongs to it, and so needs no locks.
#ifndef YALI_BOOTSTRAP_SERVICE_H_
#define YALI_BOOTSTRAP_SERVICE_H_

#include <functional>
#include <memory>
#include <thread>

#include "base/status.h"
#include "base/thread.h"
#include "bootstrap/fork_guard.h"

struct uv_loop_s;  // NOLINT(readability-identifier-naming)

namespace yali {

// The thread starts with its first user and ends with its last.
class Service {
 public:
  static Result<std::shared_ptr<Service>> Acquire();

  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service();

  // From any thread. Tasks run in the order in which they were posted.
  void Post(std::function<void()> task);
  // Returns once the task has run.
  void Call(const std::function<void()>& task);

  bool inherited() const { return mark_.inherited(); }
  uv_loop_s* loop();

 private:
  struct Loop;
  Service(std::shared_ptr<Loop> loop, std::thread thread);

  std::shared_ptr<Loop> loop_;
  std::thread thread_;
  ProcessMark mark_;
};

// Lets another thread own an object that is made, used and destroyed on the service thread.
template <typename T>
class OnService {
 public:
  template <typename... Args>
  explicit OnService(std::shared_ptr<Service> service, Args&&... args) : state_(std::make_unique<State>()) {
    state_->service = std::move(service);
    state_->service->Call([&] { state_->object = std::make_shared<T>(*state_->service, std::forward<Args>(args)...); });
  }
  OnService(const OnService&) = delete;
  OnService& operator=(const OnService&) = delete;
  ~OnService() {
    if (inherited()) {
      Abandon(state_.release());
    } else {
      state_->service->Call([this] { state_->object.reset(); });
    }
  }

  bool inherited() const { return state_->service->inherited(); }

  // In a forked child these do nothing.
  void Call(const std::function<void(T&)>& task) const {
    if (!inherited()) state_->service->Call([&] { task(*state_->object); });
  }
  void Post(std::function<void(T&)> task) const {
    if (inherited()) return;
    state_->service->Post([weak = std::weak_ptr(state_->object), task = std::move(task)] {
      if (const auto object = weak.lock()) task(*object);
    });
  }

 private:
  struct State {
    std::shared_ptr<Service> service;
    std::shared_ptr<T> object;
  };
  std::unique_ptr<State> state_;
};

}  // namespace yali

#endif  // YALI_BOOTSTRAP_SERVICE_H_
