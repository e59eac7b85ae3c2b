// One rank's end of a communicator: it checks each call, shapes it, and hands it to the engine.
#ifndef YALI_RUNTIME_COMMUNICATOR_H_
#define YALI_RUNTIME_COMMUNICATOR_H_

#include "ipc/heap.h"
#include "runtime/call.h"
#include "runtime/engine.h"

namespace yali {

struct Options {
  Settings settings;              // With the caller's config laid over it.
  std::optional<int> local_rank;  // As a launcher gave it.
  // With its letters, its kernels' state and the control block, a rank then takes at most 64 MiB.
  uint64_t scratch_bytes = uint64_t{58} << 20U;
  TestHooks hooks;
};

class Communicator {
 public:
  // Collective: succeeds on all ranks or on none.
  static Result<std::unique_ptr<Communicator>> Create(std::unique_ptr<Links> links, Options options,
                                                      const Deadline& deadline);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  // Waits for this rank's own calls, and for no peer.
  ~Communicator();

  int rank() const { return links_->rank(); }
  int size() const { return links_->size(); }
  int device() const { return facts_[rank()].device; }
  uint64_t heap_limit() const { return placement_.heap_limit; }
  const std::string& description() const { return description_; }
  // In the child of a fork, where the communicator is still the parent's.
  bool Inherited() const { return ProcessToken() != process_; }

  Health& health() { return *health_; }

  Status Run(const Call& call, Stream stream);
  Status Synchronize(Stream stream);

  Status Allocate(void** pointer, uint64_t bytes);
  Status Free(void* pointer);

 private:
  Communicator(std::unique_ptr<Links> links, Options options);

  Status Start(const Deadline& deadline);
  Status StartEngine(const Exchange& exchange);
  void Observe();

  Status Prepare(const Call& call, Work& work);
  Result<Location> LocationOf(const char* name, const void* pointer, uint64_t bytes) const;
  Status RefuseDuringCapture(const char* name) const;
  // Fails the communicator if `status` came of a broken exchange, and not of something that the ranks agreed on.
  Status FailIfBroken(const Exchange& exchange, const Status& status);

  // In the order in which they are made. Each may use those above it.
  const std::unique_ptr<Links> links_;
  const Options options_;
  const uint64_t process_ = ProcessToken();
  Facts facts_;
  Placement placement_;
  Tuning tuning_{};
  Control control_;
  std::optional<Health> health_;
  std::unique_ptr<Engine> engine_;
  std::optional<Heap> heap_;
  std::string description_;

  std::mutex calling_;               // Calls from several threads take turns.
  std::optional<Signature> shaped_;  // Programs repeat a call, and then its shape need not be worked out again.
  Shape shape_{};
  bool heap_published_ = false;
};

}  // namespace yali

#endif  // YALI_RUNTIME_COMMUNICATOR_H_
