// Threads that take none of the program's signals.
#ifndef YALI_BASE_THREAD_H_
#define YALI_BASE_THREAD_H_

#include <functional>
#include <thread>

#include "base/status.h"

namespace yali {

Result<std::thread> StartThreadWithoutSignals(std::function<void()> body);

}  // namespace yali

#endif  // YALI_BASE_THREAD_H_
