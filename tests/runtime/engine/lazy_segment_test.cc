// Tests how a LazySegment grows, with real processes and host memory.
#include "runtime/engine/lazy_segment.h"

#include <sys/resource.h>

#include <csignal>

#include "proto/peer_message.pb.h"
#include "tests/support/child_comms.h"
#include "tests/support/stopped_rank_zero.h"

namespace yali {
namespace {

// A window of one mapped page and a lazy segment. The segment reports its errors and waits to a communicator. It sends
// its messages over a child communicator and replaces the child's callbacks, so the parent's watchdog keeps working.
class GrowingWindow {
 public:
  static constexpr uint64_t kSegmentBytes = kMiB;

  // Collective.
  explicit GrowingWindow(Comm comm)
      : comm_(std::move(comm)), window_(HostMemory(), HostMemory().granularity() + kSegmentBytes) {
    EXPECT_TRUE(Succeeded(window_.GrowTo(context_.control_plane, NamedExchange("window"), 1)));
    segment_ = std::make_unique<LazySegment>(context_, HostMemory(), window_.Unmapped());
  }
  ~GrowingWindow() { context_.control_plane.Observe({}); }

  // Until this is called, the peers' offers are lost.
  void Listen() {
    ControlPlane::Observer observer;
    observer.on_descriptors = [this](int rank, const std::string& payload, std::vector<Fd> descriptors) {
      setup::PeerMessage message;
      EXPECT_TRUE(message.ParseFromString(payload));
      if (message.has_segment_offer()) segment_->OnOffer(rank, message.segment_offer(), descriptors);
    };
    observer.on_message = [deliver = observer.on_descriptors](int rank, const std::string& payload) {
      deliver(rank, payload, {});
    };
    context_.control_plane.Observe(std::move(observer));
  }

  Status Grow(uint32_t ranks) { return segment_->Grow(ranks, "a call"); }
  void SetTimeout(double seconds) const { EXPECT_TRUE(Gave(yaliCommSetTimeout(comm(), seconds), comm())); }
  yaliComm_t comm() const { return comm_.get(); }
  LazySegment& segment() { return *segment_; }
  ErrorSink& errors() { return context_.errors; }
  char& LastByteOf(int rank) { return window_.Part(rank)[window_.stride() - 1]; }

 private:
  Comm comm_;
  Comm child_ = SplitOff(comm_, 0);
  CommContext own_ = comm_->communicator->context();
  CommContext context_{child_->communicator->context().control_plane, own_.control, own_.errors, own_.peers};
  Window window_;
  std::unique_ptr<LazySegment> segment_;
};

// Shared host memory counts against this limit.
void LimitFileSize(rlim_t bytes) {
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

using LazySegmentTest = RanksTest;
YALI_TEST_IN(LazySegmentTest, Where::kHost);

TEST_P(LazySegmentTest, RanksThatGrowAtOnceSeeEachOthersParts) {
  Run(4, [](Rank& rank) {
    GrowingWindow window(rank.Init());
    if (rank.rank() == 2) Sleep(0.03);  // This rank loses the first offers.
    window.Listen();
    ASSERT_TRUE(Succeeded(window.Grow(0b1111)));
    window.LastByteOf(rank.rank()) = static_cast<char>('a' + rank.rank());
    rank.Meet();
    for (int peer = 0; peer < 4; ++peer) EXPECT_EQ(window.LastByteOf(peer), 'a' + peer);
  });
}

TEST_P(LazySegmentTest, APairGrowsAloneAndThePartOfARankThatHasExitedStays) {
  const Signal exited;
  const auto job = Start(3, [&](Rank& rank) {
    GrowingWindow window(rank.Init());
    window.Listen();
    rank.Meet();
    if (rank.rank() == 0) {
      ASSERT_TRUE(Succeeded(window.Grow(RankBit(1))));
      window.LastByteOf(0) = 'x';
      window.LastByteOf(1) = 'y';
      return;
    }
    exited.Await();
    EXPECT_EQ(window.segment().bytes(), rank.rank() == 1 ? GrowingWindow::kSegmentBytes : 0);
    if (rank.rank() == 2) return;
    ASSERT_TRUE(Succeeded(window.Grow(RankBit(0))));
    EXPECT_EQ(window.LastByteOf(0), 'x');
    EXPECT_EQ(window.LastByteOf(1), 'y');
  });
  EXPECT_EQ(job->ExitCode(0), 0);
  exited.Raise();
}

TEST_P(LazySegmentTest, RanksThatHaveGoneAreLeftForTheCallToReport) {
  Run(4, [](Rank& rank) {
    GrowingWindow window(rank.Init());
    if (rank.rank() < 2) window.Listen();
    rank.Meet();
    if (rank.rank() == 2) _exit(HasFailure() ? 1 : 0);
    if (rank.rank() == 3) return;
    ASSERT_TRUE(Succeeded(window.Grow(0b1111)));
    EXPECT_TRUE(window.errors().Gone(2) && window.errors().Gone(3));
    EXPECT_FALSE(window.errors().Aborted());
  });
}

TEST_P(LazySegmentTest, AWaitForAStoppedRankEndsAtTheTimeoutOrAnAbort) {
  for (const bool aborts : {false, true}) {
    const Signal ready;
    const Signal stopped;
    const Signal done;
    const auto job = Start(3, [&](Rank& rank) {
      GrowingWindow window(rank.Init());
      window.SetTimeout(rank.rank() == 0 && !aborts ? 1 : kPatience);
      window.Listen();
      ready.Raise();
      stopped.Await();
      if (rank.rank() == 2 && aborts) {
        EXPECT_TRUE(Eventually([&] { return window.segment().bytes() != 0; }));
        window.errors().Abort({});
      }
      if (rank.rank() != 0) return done.Await();
      const Status status = window.Grow(0b111);
      EXPECT_TRUE(aborts ? Blamed(status, Code::kAborted, {2}) : Blamed(status, Code::kTimeout, {1}));
      EXPECT_TRUE(aborts ||
                  Failed(status, Code::kTimeout, {"must grow timed out after 1 s", "rank 1 (pid", "has stopped"}));
      EXPECT_TRUE(window.errors().Aborted());
      done.Raise();
    });
    ready.Await(3);
    job->Stop(1);
    stopped.Raise();
    done.Await();
    kill(job->pid(1), SIGCONT);
  }
}

// Rank 0 has stopped, and rank 1 waits for its scratch. Each later rank waits to receive from the one before. The error
// must be the same whether rank 1 or rank 3 times out first.
TEST_P(LazySegmentTest, APipelineNamesItsStoppedHead) {
  for (const int first : {1, 3}) {
    const StoppedRankZero zero;
    zero.StopAndResume(Start(4, [&](Rank& rank) {
      GrowingWindow window(rank.Init());
      window.Listen();
      window.SetTimeout(rank.rank() == first ? 1 : kPatience);
      if (zero.AwaitStop(rank)) return;
      int value = 0;
      const yaliResult_t result = rank.rank() == 1
                                      ? static_cast<yaliResult_t>(window.Grow(RankBit(0)).code())
                                      : yaliRecv(&value, 1, yaliInt32, rank.rank() - 1, window.comm(), nullptr);
      EXPECT_EQ(result, yaliTimeout);
      EXPECT_TRUE(Failed(window.errors().Check(), Code::kTimeout, {"timed out", "rank 0 (pid", "has stopped"}));
      EXPECT_EQ(FailedRanks(window.comm()), std::vector{0});
      zero.Report();
    }));
  }
}

// Rank 1 answers the watchdog but ignores offers, as it would if its allocation were blocked in the CUDA driver. It
// must be blamed whether its program waits for rank 0, for rank 2, or for nobody.
TEST_P(LazySegmentTest, ARankThatRunsButDoesNotAllocateIsNamed) {
  for (const int awaited : {-1, 0, 2}) {
    Run(3, [&](Rank& rank) {
      GrowingWindow window(rank.Init());
      if (rank.rank() == 0) {
        window.Listen();
        window.SetTimeout(1);
        const Status status = window.Grow(RankBit(1));
        EXPECT_TRUE(Blamed(status, Code::kTimeout, {1}));
        EXPECT_TRUE(Failed(status, Code::kTimeout, {"rank 1 (pid", "has not finished allocating scratch memory"}));
      } else if (int value = 0; rank.rank() == 1 && awaited >= 0) {
        EXPECT_EQ(yaliRecv(&value, 1, yaliInt32, awaited, window.comm(), nullptr), yaliTimeout);
      }
      rank.Meet();
    });
  }
}

TEST_P(LazySegmentTest, ARankWithoutRoomIsNamedWhetherItCallsOrIsAsked) {
  for (const int poor : {0, 1}) {
    Run(2, [&](Rank& rank) {
      GrowingWindow window(rank.Init());
      window.Listen();
      if (rank.rank() == poor) LimitFileSize(GrowingWindow::kSegmentBytes - 1);
      rank.Meet();
      if (rank.rank() == 0) {
        EXPECT_EQ(window.Grow(0b11).code(), Code::kOutOfMemory);
      }
      rank.Meet();
      const Status status = window.errors().Check();
      EXPECT_TRUE(Blamed(status, Code::kOutOfMemory, {poor}));
      EXPECT_TRUE(Failed(status, Code::kOutOfMemory, {fmt::format("a call: rank {} (pid", poor), "scratch by 1 MiB"}));
    });
  }
}

TEST_P(LazySegmentTest, ARestoreMapsEveryPartIfAnyHadGrown) {
  Run(3, [](Rank& rank) {
    GrowingWindow window(rank.Init());
    window.Listen();
    LazySegment& segment = window.segment();
    segment.Release();
    ASSERT_TRUE(Succeeded(segment.Restore(NamedExchange("idle"))));
    EXPECT_EQ(segment.bytes(), 0);
    rank.Meet();
    if (rank.rank() == 1) {
      ASSERT_TRUE(Succeeded(window.Grow(RankBit(2))));
      window.LastByteOf(2) = 'x';
    }
    for (int round = 0; round < 2; ++round) {
      rank.Meet();
      segment.Release();
      LimitFileSize(GrowingWindow::kSegmentBytes);
      EXPECT_FALSE(segment.Restore(NamedExchange("without room")).ok());
      LimitFileSize(RLIM_INFINITY);
      for (int repeat = 0; repeat < 2; ++repeat) ASSERT_TRUE(Succeeded(segment.Restore(NamedExchange("with room"))));
      EXPECT_EQ(segment.bytes(), GrowingWindow::kSegmentBytes);
      ASSERT_TRUE(Succeeded(window.Grow(0b111)));
      EXPECT_EQ(std::exchange(window.LastByteOf(rank.rank()), 'y'), 0);
      rank.Meet();
      for (int peer = 0; peer < 3; ++peer) EXPECT_EQ(window.LastByteOf(peer), 'y');
    }
  });
}

}  // namespace
}  // namespace yali
