// A test's rank as a program written for NCCL sees it.
#ifndef YALI_TESTS_NCCL_NCCL_RANK_H_
#define YALI_TESTS_NCCL_NCCL_RANK_H_

#include "nccl/abi.h"
#include "tests/support/ranks.h"

namespace yali::nccl {

using Ints = std::vector<int>;

constexpr Config kNonBlocking{sizeof(Config), kConfigMagic, 22809, 0};

// Each of `words` must be in the last error.
inline testing::AssertionResult Is(Outcome outcome, Outcome expected = Outcome::kSuccess,
                                   const std::vector<std::string>& words = {}) {
  const std::string message = ncclGetLastError(nullptr);
  bool right = outcome == expected;
  for (const std::string& word : words) right = right && message.find(word) != std::string::npos;
  return testing::AssertionResult(right) << ncclGetErrorString(outcome) << ": " << message;
}

// Polls until there is an outcome other than `old`.
inline Outcome AwaitChange(Handle comm, Outcome old) {
  Outcome state = old;
  Eventually([&] { return ncclCommGetAsyncError(comm, &state) != Outcome::kSuccess || state != old; });
  return state;
}

class NcclRank {
 public:
  NcclRank(Rank& rank, yaliUniqueId& mailbox) : rank_(rank), mailbox_(mailbox) {
    setenv("YALI_DEVICE", rank.gpu() ? "auto" : "host", 1);
    setenv("YALI_TIMEOUT", "30", 1);
  }

  int rank() const { return rank_.rank(); }
  bool gpu() const { return rank_.gpu(); }
  yaliStream_t stream() const { return rank_.stream(); }
  Rank& base() { return rank_; }
  void Meet() { rank_.Meet(); }

  yaliUniqueId ShareId() {
    if (rank() == 0) {
      EXPECT_TRUE(Is(ncclGetUniqueId(&mailbox_)));
    }
    Meet();
    const yaliUniqueId id = mailbox_;
    Meet();
    return id;
  }

  Handle Init() {
    Handle comm = nullptr;
    EXPECT_TRUE(Is(ncclCommInitRank(&comm, rank_.size(), ShareId(), rank())));
    return comm;
  }

  int* Put(const Ints& values) {
    char* buffer = rank_.Allocate(MemoryKind::kOrdinary, values.size() * sizeof(int));
    rank_.Copy(buffer, values.data(), values.size() * sizeof(int));
    return reinterpret_cast<int*>(buffer);
  }

  Ints Get(const int* buffer, size_t count) {
    Ints values(count);
    rank_.Copy(values.data(), buffer, count * sizeof(int));
    return values;
  }

  Outcome Sum(int* buffer, size_t count, Handle comm) const {
    return ncclAllReduce(buffer, buffer, count, yaliInt32, yaliSum, comm, stream());
  }

  // Of each rank's number in the job, plus 1.
  int SumOfRanks(Handle comm) {
    int* buffer = Put({rank() + 1});
    EXPECT_TRUE(Is(Sum(buffer, 1, comm)));
    return Get(buffer, 1)[0];
  }

  // Of a call that is bound to fail, which on a GPU may be known only later.
  Outcome FailureOf(Outcome call, Handle comm) const {
    return call == Outcome::kSuccess && gpu() ? AwaitChange(comm, call) : call;
  }

 private:
  Rank& rank_;
  yaliUniqueId& mailbox_;
};

class NcclTest : public RanksTest {
 protected:
  std::unique_ptr<Job> Launch(int size, const std::function<void(NcclRank&)>& body) const {
    const std::shared_ptr<void> mailbox = MapShared(sizeof(yaliUniqueId));
    return Start(size, [&](Rank& base) {
      NcclRank rank(base, *static_cast<yaliUniqueId*>(mailbox.get()));
      body(rank);
    });
  }
};

}  // namespace yali::nccl

#endif  // YALI_TESTS_NCCL_NCCL_RANK_H_
