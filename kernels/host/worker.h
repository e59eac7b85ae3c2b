// The host executor: runs a lane on the calling thread, over letters in shared memory. It never waits by itself.
#ifndef YALI_KERNELS_HOST_WORKER_H_
#define YALI_KERNELS_HOST_WORKER_H_

#include <atomic>
#include <optional>
#include <vector>

#include "kernels/halt.h"
#include "kernels/host/bell.h"
#include "kernels/host/crew.h"
#include "kernels/lane.h"

namespace yali {

// Each rank writes one copy of its letters and of its one-shot data, in its own memory, where all its peers read them.
struct HostPost {
  Bell* bell;
  char* letters[2];  // Each is followed by the one-shot data.
  char* ring;
};

// The bytes of a letter that one-shot needs. Its data starts right behind, so a small call moves one cache line.
constexpr uint64_t kOneShotLetterBytes = offsetof(Letter, header) + offsetof(Header, send);

class HostWorker {
 public:
  HostWorker(int rank, std::vector<HostPost> posts, const Region* regions, Halt* halt, uint64_t epoch);

  // `work` must outlive the call.
  Progress Begin(const Work& work);

  // After kBlocked.
  Progress Advance();
  std::vector<int> Missing() const;
  bool Opened() const { return awaited_.has_value(); }
  // Whether the wait is over, which is much quicker to ask than Advance.
  bool Ready();
  // Until the first missing rank publishes or the communicator halts, or for `seconds`.
  void Sleep(double seconds) const;

  // After kFailed: why, or kNone if the communicator had been aborted.
  StallKind fault() const { return fault_; }
  int stale_rank() const { return stale_rank_; }
  std::vector<Signature> Signatures() const;

  void WakeAll() const;

 private:
  friend class Lane<HostWorker>;

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(posts_.size()); }
  const HostCrew& crew() const { return crew_; }
  bool Find(Location location, int rank, Place& place) const {
    return Resolve(location, regions_, size(), rank, Ring(rank), place);
  }
  Tables tables() { return {send_.data(), recv_.data(), scalars_.data()}; }
  Place* own() { return own_; }
  void Own(Place first, Place second) { own_[0] = first, own_[1] = second; }

  Letter& LetterOf(int rank) const { return *reinterpret_cast<Letter*>(posts_[rank].letters[epoch_ % 2]); }
  Header HeaderOf(int rank) const { return LetterOf(rank).header; }
  char* Ring(int rank) const { return posts_[rank].ring; }

  template <typename Function>
  void EachRank(const Function& function) const {
    for (int peer = 0; peer < size(); ++peer) function(peer);
  }
  static bool Any(bool value) { return value; }
  static void Sync() {}
  bool FailIfStale(int rank);
  bool Intact(bool last) const;

  void Shoot();
  Progress Gather();

  void Announce(const Work& work);
  void Post(Flag flag, uint32_t value);
  Progress AwaitHeaders(const Work& work);
  Progress Await(Flag flag, uint32_t value);
  bool Arrived(int rank) const;
  bool AllArrived();

  const int rank_;
  const std::vector<HostPost> posts_;
  const Region* const regions_;
  Halt* const halt_;
  const HostCrew crew_{BestVectors()};
  std::vector<Place> send_;
  std::vector<Place> recv_;
  std::vector<uint64_t> scalars_;
  Place own_[2]{};
  std::vector<Place> inboxes_[2];  // The one-shot data behind each letter.

  uint64_t epoch_;
  const Work* work_ = nullptr;
  Cursor cursor_{};
  std::optional<Flag> awaited_;  // Empty while the headers are awaited.
  uint32_t awaited_value_ = 0;
  int arrived_ = 0;  // Ranks below this one have.
  StallKind fault_ = StallKind::kNone;
  int stale_rank_ = 0;
};

}  // namespace yali

#endif  // YALI_KERNELS_HOST_WORKER_H_
