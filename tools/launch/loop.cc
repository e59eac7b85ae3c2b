// Opens and closes libuv's handles.
#include "tools/launch/loop.h"

#include <cmath>
#include <utility>

namespace yali::launch {

Loop::~Loop() {
  if (error_ != 0) return;
  while (uv_loop_close(&loop_) == UV_EBUSY) uv_run(&loop_, UV_RUN_ONCE);
}

Handle::Handle(Callback callback) : state_(new State{{}, std::move(callback)}) { state_->uv.handle.data = state_; }

Handle::~Handle() {
  if (state_->uv.handle.loop == nullptr) {
    delete state_;
    return;
  }
  uv_close(&state_->uv.handle, [](uv_handle_t* handle) { delete static_cast<State*>(handle->data); });
}

Timer::Timer(Loop& loop) : Handle(nullptr) { uv_timer_init(loop.get(), &state_->uv.timer); }

void Timer::Start(double seconds, Callback then) {
  state_->callback = std::move(then);
  uv_update_time(state_->uv.handle.loop);
  const auto fire = [](uv_timer_t* timer) { std::exchange(CallbackOf(timer->data), nullptr)(); };
  uv_timer_start(&state_->uv.timer, fire, static_cast<uint64_t>(std::ceil(seconds * 1000)), 0);
}

void Timer::Stop() { uv_timer_stop(&state_->uv.timer); }

bool Timer::running() const { return uv_is_active(&state_->uv.handle) != 0; }

SignalWatch::SignalWatch(Loop& loop, int signal, Callback on_signal) : Handle(std::move(on_signal)) {
  uv_signal_init(loop.get(), &state_->uv.signal);
  const auto fire = [](uv_signal_t* watch, int /*signal*/) { CallbackOf(watch->data)(); };
  uv_signal_start(&state_->uv.signal, fire, signal);
}

ReadWatch::ReadWatch(Loop& loop, int fd, Callback on_readable) : Handle(std::move(on_readable)) {
  uv_poll_init(loop.get(), &state_->uv.poll, fd);
  Start();
}

void ReadWatch::Start() {
  if (state_->uv.handle.loop == nullptr) return;
  const auto fire = [](uv_poll_t* watch, int /*status*/, int /*events*/) { CallbackOf(watch->data)(); };
  uv_poll_start(&state_->uv.poll, UV_READABLE, fire);
}

void ReadWatch::Stop() {
  if (state_->uv.handle.loop != nullptr) uv_poll_stop(&state_->uv.poll);
}

}  // namespace yali::launch
