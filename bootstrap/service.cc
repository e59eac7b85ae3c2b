#include "bootstrap/service.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <uv.h>

#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>
#include <vector>

#include "base/fd.h"

namespace yali {
namespace {

struct Current {
  std::weak_ptr<Service> service;
  ProcessMark mark;
};
Current* current = nullptr;  // Under HoldOffForks(). Never destroyed, since exit() may run beside other threads.

std::shared_ptr<Service> Running() {
  if (current == nullptr) current = new Current;
  return current->mark.inherited() ? nullptr : current->service.lock();
}

// libuv aborts if it cannot make its first pipe, or if it is to close a descriptor below 3. So this proves that there
// is room, and returns plugs for any closed standard stream.
Result<std::vector<Fd>> MakeRoomForLoop() {
  constexpr int kNeeded = 6;
  std::vector<Fd> plugs;
  std::vector<Fd> room;
  while (room.size() < kNeeded) {
    Fd fd(eventfd(0, EFD_CLOEXEC));
    if (!fd.valid()) return SystemError("cannot start the event loop", errno);
    (fd.get() <= STDERR_FILENO ? plugs : room).push_back(std::move(fd));
  }
  return plugs;
}

}  // namespace

// Shared with the thread, which outlives the Service when the last user lets go on the thread itself.
struct Service::Loop {
  Status Open() {
    YALI_ASSIGN(const std::vector<Fd> plugs, MakeRoomForLoop());
    if (const int error = uv_loop_init(&uv); error != 0) return SystemError("cannot start the event loop", -error);
    wake.data = this;
    // The loop already has its wake-up descriptor, so this cannot fail.
    uv_async_init(&uv, &wake, [](uv_async_t* handle) { static_cast<Loop*>(handle->data)->RunTasks(); });
    return {};
  }

  void RunTasks() {
    std::unique_lock lock(mutex);
    std::vector<std::function<void()>> batch = std::exchange(tasks, {});
    lock.unlock();
    for (auto& task : batch) std::exchange(task, nullptr)();
  }

  void Stop() { uv_close(reinterpret_cast<uv_handle_t*>(&wake), nullptr); }

  void RunUntilStopped() {
    uv_run(&uv, UV_RUN_DEFAULT);
    uv_loop_close(&uv);
  }

  uv_loop_t uv{};
  uv_async_t wake{};
  std::mutex mutex;
  std::condition_variable called;
  std::vector<std::function<void()>> tasks;
};

Result<std::shared_ptr<Service>> Service::Acquire() {
  auto lock = HoldOffForks();
  if (auto service = Running()) return service;
  // libuv registers a fork handler, which would deadlock with a fork that waits for this lock.
  lock.unlock();
  auto loop = std::make_shared<Loop>();
  YALI_TRY(loop->Open());
  lock.lock();
  Result<std::shared_ptr<Service>> service = Running();
  if (*service == nullptr) {
    Result<std::thread> thread = StartThreadWithoutSignals([loop] {
      pthread_setname_np(pthread_self(), "yali-service");
      loop->RunUntilStopped();
    });
    if (thread.ok()) {
      service = std::shared_ptr<Service>(new Service(std::move(loop), std::move(*thread)));
      *current = {*service, {}};
      return service;
    }
    service = thread.status();
  }
  loop->Stop();
  loop->RunUntilStopped();
  return service;
}

Service::Service(std::shared_ptr<Loop> loop, std::thread thread) : loop_(std::move(loop)), thread_(std::move(thread)) {}

Service::~Service() {
  Post([loop = loop_.get()] { loop->Stop(); });
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

uv_loop_s* Service::loop() { return &loop_->uv; }

void Service::Post(std::function<void()> task) {
  // The lock covers the wake-up too, or the thread could run a Stop and close the handle under it.
  const std::lock_guard lock(loop_->mutex);
  loop_->tasks.push_back(std::move(task));
  uv_async_send(&loop_->wake);
}

void Service::Call(const std::function<void()>& task) {
  if (thread_.get_id() == std::this_thread::get_id()) return task();
  bool done = false;
  Post([&task, &done, loop = loop_.get()] {
    task();
    const std::lock_guard lock(loop->mutex);
    done = true;
    loop->called.notify_all();
  });
  std::unique_lock lock(loop_->mutex);
  loop_->called.wait(lock, [&] { return done; });
}

}  // namespace yali
