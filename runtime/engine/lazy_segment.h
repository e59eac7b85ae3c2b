// The part of a window that gets its memory only when a call first needs it. A communicator that moves no large message
// then costs little.
//
// Growing is not collective, because a transfer involves only two ranks, and a call on a GPU must not wait for a peer's
// program. The calling thread swaps descriptors with the service thread of each peer that the call involves:
//
//   rank 0, calling thread                     rank 1, service thread
//   allocates its part
//   SegmentOffer(descriptor) --------------->  keeps the descriptor, and has a thread allocate rank 1's part
//        <-----------------------------------  SegmentOffer(descriptor, has_yours)
//   SegmentOffer(has_yours) ---------------->  rank 1's own call will map rank 0's part, without waiting
//   maps rank 1's part, and runs the call
//
// A rank runs a call in the segment only once each peer of that call holds its descriptor. So a peer that has finished
// the call and left has left its descriptor behind. And a peer that has gone without doing so never made the call, so
// nothing will access its part. Grow skips that peer, and the call itself then reports that the peer has gone.
// A send that pushes would write to the peer's part before it has heard from the peer, so the engine must not run it.
#ifndef YALI_RUNTIME_ENGINE_LAZY_SEGMENT_H_
#define YALI_RUNTIME_ENGINE_LAZY_SEGMENT_H_

#include <atomic>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/condition_variable.h"
#include "runtime/engine/comm_context.h"

namespace yali {

namespace setup {
class SegmentOffer;
}

// Grow, Release and Restore need the communicator's call lock. The service thread must have stopped calling OnOffer
// before the segment is destroyed. The context, the memory, and the reservation that holds `parts` must outlive it.
class LazySegment {
 public:
  // The communicator may have up to kMaxGpuRanks ranks.
  LazySegment(const CommContext& context, const Memory& memory, const Parts& parts)
      : context_(context), memory_(memory), parts_(parts), peers_(context.size()) {}
  LazySegment(const LazySegment&) = delete;
  LazySegment& operator=(const LazySegment&) = delete;
  ~LazySegment();

  // Maps this rank's part, and the part of each rank whose RankBit is in `ranks`. Their contents are undefined. If
  // this returns an error, the communicator has failed. An error from allocating or mapping memory names `call`.
  Status Grow(uint32_t ranks, const char* call) {
    ranks |= RankBit(context_.rank());
    return (ranks & ~mapped_) == 0 ? Status() : MapParts(ranks & ~mapped_, call);
  }

  // Has the RankBit of each peer that Grow has skipped.
  uint32_t skipped() const { return skipped_; }

  // Unmaps all parts. No rank may be in Grow, or call it before Restore has succeeded.
  void Release();
  // Collective, after Release. If any rank's part had memory, this gives every rank's part new memory, and maps them
  // all. It fails on all ranks or on none, and may be repeated.
  Status Restore(const Exchange& exchange);

  // Returns the size of this rank's part, or 0 if that has never had memory. Any thread may call it.
  uint64_t bytes() const { return allocated_ ? parts_.bytes : 0; }

  // The service thread calls this.
  void OnOffer(int rank, const setup::SegmentOffer& offer, std::span<Fd> descriptors);

 private:
  struct Peer {
    Fd descriptor;          // It is closed once it has been mapped.
    bool received = false;  // Whether that descriptor has arrived.
    bool has_ours = false;  // Whether the peer has said that it holds this rank's descriptor.
    bool awaits_reply = false;
  };

  char* Part(int rank) const { return parts_.base + rank * parts_.stride; }
  Status MapParts(uint32_t ranks, const char* call);
  // Allocates and maps this rank's part, unless that has been tried, and replies to the peers that wait for it.
  void AllocateOnce();
  // Waits until each of `ranks` has swapped descriptors with this rank or has gone, or until the communicator fails.
  // It only records the wait. The watchdog times it, and names the cause.
  Status SwapDescriptors(std::vector<int> ranks, const char* call);
  // Returns `cause` as the reason why this rank's scratch cannot grow.
  Status BlameSelf(const Status& cause) const;

  // These need the mutex.
  void StartAllocator();
  void RecordFailure(const Status& failure);
  void SendOffer(int rank);
  void SendReplies();

  const CommContext context_;
  const Memory& memory_;
  const Parts parts_;

  uint32_t mapped_ = 0;  // Has the RankBit of each rank whose part is mapped, or will never be accessed.
  uint32_t skipped_ = 0;
  std::vector<Cleanup> mappings_;

  std::once_flag allocation_;
  std::vector<Cleanup> own_mapping_;
  std::atomic<bool> allocated_ = false;

  std::mutex mutex_;  // Guards all the members below.
  ConditionVariable changed_;
  std::vector<Peer> peers_;
  Fd own_descriptor_;  // It is closed once every peer holds it.
  Status failure_;     // The first reason why this rank or a peer cannot grow.
  // Allocates for a peer's call. The service thread must not, since it times waits, and a CUDA call can block.
  std::thread allocator_;
  bool ignores_offers_ = false;  // Set by Release, after which any offer is a late copy that describes freed memory.
};

}  // namespace yali

#endif  // YALI_RUNTIME_ENGINE_LAZY_SEGMENT_H_
