// The buffers that this rank has registered on its own, with yaliMemRegisterLocal. Its peers make no matching call, so
// a worker thread on each rank shares the buffers in the background. Calls stage a buffer until every peer has mapped
// it.
//
//   owner's worker                                   each peer's worker (peer_regions.h)
//   export, and write the own region table
//      |------ offer (description, descriptors) ------>|   repeated if there are many descriptors
//      |                                               |   map, and write the region table
//      |<-------------------- reply -------------------|
//   calls are zero-copy
//   the program deregisters or frees the buffer
//   new calls are staged
//   pending calls end, and graphs are destroyed
//      |------------------- release ------------------>|
//      |                                               |   clear the table's entry, and unmap
//      |<-------------------- reply -------------------|
//   the table's row is free again
//
// Mapping and unmapping can block until a kernel ends, and that kernel may be waiting for this rank's next call. So
// only the worker does either, it holds no lock meanwhile, and Add and Remove give up waiting for it after a short
// time.
//
// An allocator's hook may register thousands of buffers, of which calls use few. So once kMostUnusedExports shared
// buffers have yet to see a call, Add only records a buffer, and the first call that uses it starts the export.
#ifndef YALI_RUNTIME_MEMORY_LOCAL_REGISTRY_H_
#define YALI_RUNTIME_MEMORY_LOCAL_REGISTRY_H_

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "base/condition_variable.h"
#include "runtime/memory/buffer_mapper.h"
#include "runtime/memory/region_ids.h"

namespace yali {

namespace setup {
class RegionMessage;
}

constexpr size_t kMaxLocalRegistrations = size_t{1} << 20U;
constexpr int kMostUnusedExports = 64;

// Any thread may call any method, and only Use needs the communicator's call lock. `ids` must outlive the registry, and
// the registry must outlive every kernel of the communicator. The worker starts at first need.
class LocalRegistry {
 public:
  // With a null `mapper`, registrations are only recorded.
  LocalRegistry(const CommContext& context, RegionIds& ids, std::shared_ptr<BufferMapper> mapper);
  LocalRegistry(const LocalRegistry&) = delete;
  LocalRegistry& operator=(const LocalRegistry&) = delete;
  ~LocalRegistry();

  bool shares() const { return mapper_ != nullptr; }

  // Add returns the registration's number, which is never reused. It is 0 for an empty buffer, and Remove accepts that.
  Result<uint64_t> Add(void* pointer, uint64_t bytes);
  Status Remove(uint64_t number);

  // Returns where peers find the buffer, or kStaged unless they have all mapped a registration that covers it.
  RegionOffset Find(const void* pointer, uint64_t bytes) {
    // Relaxed, because Search takes the mutex.
    return any_added_.load(std::memory_order_relaxed) ? Search(pointer, bytes) : kStaged;
  }
  // Call this just before enqueuing a call on `stream` with a `location` from Find, and keep the result until the call
  // is enqueued. If the registration has ended in between, `location` becomes kStaged. Other locations are ignored.
  std::shared_ptr<RegionUse> Use(RegionOffset& location, Stream stream);

  // Takes a peer's message. The service thread calls it, and it does not block.
  void OnMessage(int rank, const setup::RegionMessage& message, std::span<Fd> descriptors);

 private:
  struct Export;
  struct Inbound;
  class Worker;

  struct Registration {
    char* pointer;
    uint64_t bytes;
    std::shared_ptr<Export> latest;  // Null until the buffer is first exported.
  };
  using Registrations = std::multimap<uintptr_t, Registration>;

  RegionOffset Search(const void* pointer, uint64_t bytes);

  // These need the mutex.
  std::shared_ptr<Export> FindMapped(uintptr_t begin, uint64_t bytes);
  void StartExport(Registration& registration);
  void WakeWorker();
  void AwaitWorker(std::unique_lock<std::mutex>& lock, const std::function<bool()>& done);

  const CommContext context_;
  RegionIds& ids_;
  const std::shared_ptr<BufferMapper> mapper_;
  std::atomic<bool> any_added_ = false;

  std::mutex mutex_;  // Guards everything below. No thread calls the mapper while it holds the mutex.
  ConditionVariable work_;
  ConditionVariable progress_;
  Registrations by_address_;
  std::map<uint64_t, Registrations::iterator> by_number_;
  uint64_t count_ = 0;                                   // The number of the latest registration.
  uint64_t searches_ = 0;                                // Grows with every call that the program makes.
  std::map<uint32_t, std::shared_ptr<Export>> exports_;  // By region id, for as long as they hold a row.
  std::deque<std::shared_ptr<Export>> queue_;            // The exports that the worker has yet to start.
  std::vector<Inbound> inbox_;
  bool woken_ = false;
  bool stopping_ = false;
  bool stalled_ = false;  // A wait has run out, and the peers have completed nothing since.
  std::thread thread_;
};

}  // namespace yali

#endif  // YALI_RUNTIME_MEMORY_LOCAL_REGISTRY_H_
