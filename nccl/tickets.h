// Opaque handles for values. None is given twice, so a stale or made-up one is an error and not a crash.
#ifndef YALI_NCCL_TICKETS_H_
#define YALI_NCCL_TICKETS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "nccl/errors.h"

namespace yali::nccl {

constexpr size_t kMostTickets = size_t{1} << 20U;
inline std::atomic<uintptr_t> last_ticket = 0;

template <typename Value>
class Tickets {
 public:
  Result<void*> Add(const char* function, Value value) {
    const std::lock_guard lock(mutex_);
    if (values_.size() == kMostTickets) {
      return Refuse(Code::kOutOfMemory, "{}: at most {} handles of a kind may be in use", function, kMostTickets);
    }
    // Aligned, as a pointer would be.
    auto* ticket = reinterpret_cast<void*>(last_ticket += 16);
    values_.emplace(ticket, std::move(value));
    return ticket;
  }

  std::optional<Value> Find(void* ticket) {
    const std::lock_guard lock(mutex_);
    const auto found = values_.find(ticket);
    return found != values_.end() ? std::optional(found->second) : std::nullopt;
  }

  // The value is destroyed by the caller, outside the lock.
  std::optional<Value> Take(void* ticket) {
    const std::lock_guard lock(mutex_);
    auto node = values_.extract(ticket);
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::map<void*, Value> values_;
};

}  // namespace yali::nccl

#endif  // YALI_NCCL_TICKETS_H_
