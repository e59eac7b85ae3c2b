#include "kernels/host/worker.h"

#include <utility>

#include "kernels/host/hands.h"
#include "kernels/one_shot.h"

namespace yali {
namespace {

// The part of a header that every algorithm has.
void WriteOpening(const Work& work, Header& header) {
  header.signature = work.header.signature;
  header.scalar = work.header.scalar;
  if (work.device_scalar != nullptr) memcpy(&header.scalar, work.device_scalar, work.scalar_bytes);
}

constexpr uint64_t kCacheLine = 64;

#ifdef __x86_64__
__attribute__((target("prfchw")))
#endif
void Claim(const char* letter, uint64_t bytes) {
  for (uint64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(letter + at, 1);
}

}  // namespace

HostWorker::HostWorker(int rank, std::vector<HostPost> posts, const Region* regions, Halt* halt, uint64_t epoch)
    : rank_(rank),
      posts_(std::move(posts)),
      regions_(regions),
      halt_(halt),
      send_(posts_.size()),
      recv_(posts_.size()),
      scalars_(posts_.size()),
      epoch_(epoch) {
  for (const HostPost& post : posts_) {
    for (const int turn : {0, 1}) inboxes_[turn].push_back({post.letters[turn] + kOneShotLetterBytes, false});
  }
}

Progress HostWorker::Begin(const Work& work) {
  ++epoch_;
  awaited_.reset();
  work_ = &work;
  cursor_ = {};
  if (work.schedule.algorithm != Algorithm::kOneShot) return Advance();
  Shoot();
  // Ringing waits for the stamp to reach the peers. Put off, it lets their letters travel here at the same time.
  const Progress progress = Gather();
  posts_[rank_].bell->RingAfterRelease();
  return progress;
}

Progress HostWorker::Advance() {
  if (work_->schedule.algorithm == Algorithm::kOneShot) return Gather();
  Lane<HostWorker> lane(*this, *work_, 0, cursor_);
  const Progress progress = lane.Advance();
  cursor_ = lane.cursor();
  return progress;
}

void HostWorker::Shoot() {
  const Work& work = *work_;
  const Place* inbox = &inboxes_[epoch_ % 2][rank_];
  crew_.Copy(work.send, Places(inbox, {0, 1, 0, 0}, {}), SendBytes(work.plan, rank_));
  Letter& letter = LetterOf(rank_);
  WriteOpening(work, letter.header);
  std::atomic_ref(letter.stamp).store(Stamp(epoch_), std::memory_order_release);  // Pairs with Arrived.
}

// No rank touches a peer's buffers, so no second round has to say when it has finished with them.
Progress HostWorker::Gather() {
  const Work& work = *work_;
  if (const Progress headers = AwaitHeaders(work); headers != Progress::kDone) return headers;
  const auto [readers, writers] = OneShotOf(work.plan, rank_);
  const Places from(inboxes_[epoch_ % 2].data(), {writers.first, writers.count, rank_ * readers.stride, 0}, {});
  const Place result{work.recv, false};
  for (int index = 0; index < writers.count; ++index) {
    const Places to(&result, {0, 1, index * writers.stride, 0}, {});
    if (work.op != RedOp::kCopy) {
      crew_.Reduce(from, to, work.plan.block_bytes, {work.type, work.op, scalars_.data()});
      break;
    }
    crew_.Copy(from[index], to, work.plan.block_bytes);
  }
  // Peers have done with the other inbox. Claiming its lines now spares the next call the wait for them.
  Claim(posts_[rank_].letters[(epoch_ + 1) % 2], kOneShotLetterBytes + work.plan.total_bytes);
  return Progress::kDone;
}

void HostWorker::Announce(const Work& work) {
  Letter& letter = LetterOf(rank_);
  WriteOpening(work, letter.header);
  letter.header.send = work.header.send;
  letter.header.recv = work.header.recv;
  for (uint32_t& flag : letter.flags) std::atomic_ref(flag).store(0, std::memory_order_relaxed);
  std::atomic_ref(letter.stamp).store(Stamp(epoch_));  // Pairs with Arrived, and see Bell.
  posts_[rank_].bell->Ring();
}

void HostWorker::Post(Flag flag, uint32_t value) {
  std::atomic_ref(LetterOf(rank_).flags[static_cast<int>(flag)]).store(value);  // Pairs with Arrived, and see Bell.
  posts_[rank_].bell->Ring();
}

bool HostWorker::Arrived(int rank) const {
  Letter& letter = LetterOf(rank);
  if (!awaited_) return std::atomic_ref(letter.stamp).load() == Stamp(epoch_);
  return std::atomic_ref(letter.flags[static_cast<int>(*awaited_)]).load() >= awaited_value_;
}

bool HostWorker::Ready() {
  while (arrived_ < size() && Arrived(arrived_)) ++arrived_;
  return arrived_ == size();
}

bool HostWorker::AllArrived() {
  if (!Ready()) return false;
  arrived_ = 0;
  return true;
}

Progress HostWorker::AwaitHeaders(const Work& work) {
  if (!AllArrived()) return Progress::kBlocked;
  for (int peer = 0; peer < size(); ++peer) {
    const Header& header = LetterOf(peer).header;
    if (!(header.signature == work.header.signature)) {
      fault_ = StallKind::kMismatch;
      return Progress::kFailed;
    }
    scalars_[peer] = header.scalar;
  }
  return Progress::kDone;
}

Progress HostWorker::Await(Flag flag, uint32_t value) {
  awaited_ = flag;
  awaited_value_ = value;
  return AllArrived() ? Progress::kDone : Progress::kBlocked;
}

bool HostWorker::FailIfStale(int rank) {
  if (rank < 0) return false;
  fault_ = StallKind::kStale;
  stale_rank_ = rank;
  return true;
}

bool HostWorker::Intact(bool /*last*/) const { return IsIntact(*halt_); }

std::vector<int> HostWorker::Missing() const {
  std::vector<int> missing;
  EachRank([&](int peer) {
    if (!Arrived(peer)) missing.push_back(peer);
  });
  return missing;
}

std::vector<Signature> HostWorker::Signatures() const {
  std::vector<Signature> signatures;
  EachRank([&](int peer) { signatures.push_back(LetterOf(peer).header.signature); });
  return signatures;
}

void HostWorker::Sleep(double seconds) const {
  const auto awake = [this] {
    return Arrived(arrived_) || std::atomic_ref(halt_->abort).load() != 0 || std::atomic_ref(halt_->gone).load() != 0;
  };
  posts_[arrived_].bell->SleepUnless(awake, seconds);
}

void HostWorker::WakeAll() const {
  for (const HostPost& post : posts_) post.bell->Ring();
}

}  // namespace yali
