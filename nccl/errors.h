// Turns failures into NCCL's codes, and keeps the process's last message, as NCCL does.
#ifndef YALI_NCCL_ERRORS_H_
#define YALI_NCCL_ERRORS_H_

#include <mutex>

#include "base/log.h"
#include "base/status.h"
#include "nccl/abi.h"

namespace yali::nccl {

inline Outcome OutcomeOf(Code code) {
  switch (code) {
    case Code::kOk:
      return Outcome::kSuccess;
    case Code::kInvalidArgument:
      return Outcome::kInvalidArgument;
    case Code::kInvalidUsage:
    case Code::kMismatch:
    case Code::kUnsupported:
      return Outcome::kInvalidUsage;
    case Code::kTimeout:
    case Code::kPeerFailed:
    case Code::kAborted:
      return Outcome::kRemoteError;
    case Code::kCudaError:
      return Outcome::kCudaError;
    default:
      return Outcome::kSystemError;
  }
}

// Of a call to Yali that this thread has just made. Yali has logged a failure.
inline Status StatusOf(yaliResult_t result) {
  return result == yaliSuccess ? Status() : Status(static_cast<Code>(result), yaliGetLastError(nullptr));
}

// A failure of the layer's own.
template <typename... Args>
Status Refuse(Code code, fmt::format_string<Args...> format, Args&&... args) {
  Status status = Error(code, format, std::forward<Args>(args)...);
  Log(LogLevel::kError, "{}", status.message());
  return status;
}

inline Status NotNull(const char* function, const char* what, const void* pointer) {
  return pointer != nullptr ? Status() : Refuse(Code::kInvalidArgument, "{}: {} is NULL", function, what);
}

// It has no destructor, since other threads may make calls while the process exits.
class LastError {
 public:
  static Outcome Keep(const Status& status) {
    if (status.ok()) return Outcome::kSuccess;
    const std::lock_guard lock(mutex_);
    text_.letters[status.message().copy(text_.letters, sizeof text_.letters - 1)] = '\0';
    return OutcomeOf(status.code());
  }

  // It lives until this thread asks again.
  static const char* Get() {
    thread_local Text copy;
    const std::lock_guard lock(mutex_);
    copy = text_;
    return copy.letters;
  }

 private:
  struct Text {
    char letters[2048];
  };
  // NOLINTBEGIN(readability-identifier-naming)
  static inline std::mutex mutex_;
  static inline Text text_;
  // NOLINTEND(readability-identifier-naming)
};

// Runs `body`, which returns a Status. No exception leaves the library.
template <typename Body>
Outcome Guard(const Body& body) noexcept {
  try {
    return LastError::Keep(body());
  } catch (const std::exception&) {
    return LastError::Keep({Code::kOutOfMemory, "out of memory"});
  }
}

}  // namespace yali::nccl

#endif  // YALI_NCCL_ERRORS_H_
