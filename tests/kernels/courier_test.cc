// The couriers of a GPU's many blocks and lanes, run on one host thread in a random order.
#include "kernels/courier.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "kernels/host/hands.h"
#include "runtime/shipment.h"

namespace yali {
namespace {

constexpr size_t kMostBytes = 20'000;
constexpr size_t kArenaBytes = 64 * kMostBytes;

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : random_(seed), size_(1 + Below(5)) {
    tuning_ = {{Below(2) == 0 ? Algorithm::kRing : Algorithm::kTwoShot, 1U + Below(7), uint64_t{128} << Below(4), 4096},
               512,
               1U + Below(6)};
    const size_t wires = size_t{2} * size_ * tuning_.shape.lanes;
    letters_.resize(2 * wires * size_);
    rings_.resize(wires * tuning_.shape.RingBytes() * size_);
    wires_.resize(wires * size_);
    arena_.resize(kArenaBytes * size_);
    regions_.resize(size_t{2} * size_);
    for (int rank = 0; rank < size_; ++rank) {
      regions_[size_ + rank] = {&arena_[rank * kArenaBytes], 1};
      wirings_.push_back({rank,
                          size_,
                          tuning_.shape,
                          {reinterpret_cast<char*>(letters_.data()), WireLetterBytes(wires)},
                          {rings_.data(), rings_.size() / size_},
                          regions_.data(),
                          &wires_[rank * wires]});
    }
  }

  // One group on every rank: a ring in place, perhaps, and then transfers between any two.
  void RunGroup() {
    requests_.assign(size_, {});
    used_.assign(size_, 0);
    expected_.clear();
    if (Below(2) == 0) {
      const size_t bytes = Below(kMostBytes);
      std::vector<char*> buffers(size_);
      for (int rank = 0; rank < size_; ++rank) buffers[rank] = Take(rank, bytes);
      for (int rank = 0; rank < size_; ++rank)
        Add(rank, buffers[rank], (rank + 1) % size_, buffers[(rank + 1) % size_], bytes);
    }
    for (int transfers = Below(20); transfers > 0; --transfers) {
      const size_t bytes = Below(kMostBytes) >> Below(12);
      const int sender = Below(size_);
      const int receiver = Below(size_);
      Add(sender, Take(sender, bytes), receiver, Take(receiver, bytes), bytes);
    }
    Deliver();
    for (const auto& [buffer, bytes] : expected_) ASSERT_TRUE(std::string_view(buffer, bytes.size()) == bytes);
  }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }

  char* Take(int rank, size_t bytes) {
    char* buffer = &arena_[rank * kArenaBytes + used_[rank]];
    used_[rank] += bytes;
    std::generate_n(buffer, bytes,
                    [next = random_()]() mutable { return static_cast<char>((next = next * 69069 + 1) >> 24U); });
    return buffer;
  }

  void Add(int sender, const char* send, int receiver, const char* recv, size_t bytes) {
    const Signature signature = Signature::Between(sender, receiver, Collective::kTransfer, bytes, DataType::kUint8);
    const Location location = Below(2) == 0 ? kStaged : Locate(1, send - &arena_[sender * kArenaBytes]);
    requests_[sender].push_back({signature, true, send, bytes == 0 ? kUnused : location});
    requests_[receiver].push_back({signature, false, recv, kUnused});
    expected_.emplace_back(recv, std::string(send, bytes));
  }

  void Deliver() {
    std::deque<Shipment> shipments;
    std::deque<Courier<HostHands>> couriers;
    std::vector<const Courier<HostHands>*> busy;
    for (int rank = 0; rank < size_; ++rank) {
      if (requests_[rank].empty()) continue;
      const Result<Shipment> packed = Pack(requests_[rank], rank, size_, tuning_);
      ASSERT_TRUE(packed.ok()) << packed.status().message();
      const Shipment& shipment = shipments.emplace_back(*packed);
      for (uint32_t block = 0; block < shipment.blocks; ++block) {
        busy.push_back(&couriers.emplace_back(hands_, wirings_[rank], shipment.manifest(), block, shipment.blocks));
        busy.back()->Begin();
      }
    }
    for (int idle = 0; !busy.empty(); ++idle) {
      ASSERT_LT(idle, 10'000) << "no courier can move";
      const auto chosen = busy.begin() + Below(busy.size());
      Snag snag{};
      const Sweep sweep = (*chosen)->Advance(snag);
      ASSERT_FALSE(sweep.failed);
      if (sweep.moved) idle = 0;
      if (sweep.waiting == 0) busy.erase(chosen);
    }
  }

  std::mt19937_64 random_;
  const int size_;
  WireTuning tuning_{};
  Halt halt_{};
  Bell door_{};
  HostHands hands_{halt_, {reinterpret_cast<char*>(&door_), 0}};
  std::vector<Letter> letters_;
  std::vector<char> rings_;
  std::vector<Wire> wires_;
  std::vector<char> arena_;
  std::vector<Region> regions_;
  std::vector<Wiring> wirings_;

  std::vector<std::vector<Request>> requests_;
  std::vector<size_t> used_;
  std::vector<std::pair<const char*, std::string>> expected_;
};

TEST(Couriers, DeliverRandomGroupsInAnyOrderOfTheirBlocks) {
  for (uint64_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Simulation simulation(seed);
    for (int group = 0; group < 6 && !HasFailure(); ++group) simulation.RunGroup();
  }
}

}  // namespace
}  // namespace yali
