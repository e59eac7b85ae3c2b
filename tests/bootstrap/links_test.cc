// The links under real deaths, stops and departures.
#include <algorithm>
#include <csignal>
#include <random>
#include <thread>

#include "bootstrap/address.h"
#include "bootstrap/connection.h"
#include "tests/bootstrap/job.h"

namespace yali {
namespace {

using Own = std::unique_ptr<Links>;

TEST(Links, AKilledRankIsNamedEvenIfItLeavesAChild) {
  for (const int victim : {0, 2}) {
    const Signal ready;
    const Signal done;
    Job job(4);
    job.StartJoined([&](Own links) {
      if (links->rank() == victim) {
        if (fork() == 0) {
          done.Await(3);
          _exit(0);
        }
        ready.Raise();
        pause();
      }
      const Witness witness(*links);
      ready.Raise();
      const Status status = links->Barrier(Turn("work"));
      EXPECT_TRUE(Blamed(status, Code::kPeerFailed, {victim}));
      EXPECT_TRUE(Failed(status, Code::kPeerFailed, {"work: ", "(pid ", HostName(), "died"}));
      EXPECT_TRUE(witness.Awaits(fmt::format("died {}", victim)));
      done.Raise();
    });
    ready.Await(4);
    job.Kill(victim);
  }
}

TEST(Links, NewsStillTravelsAfterEachHubHasGone) {
  const Signal ready;
  const Signal saw_zero;
  const Signal saw_deaths;
  Job job(6);
  job.StartJoined([&](Own links) {
    if (links->rank() == 0) return ready.Await(5);
    const Witness witness(*links);
    ready.Raise();
    EXPECT_TRUE(witness.Awaits("left 0"));
    saw_zero.Raise();
    EXPECT_TRUE(witness.Awaits("died 1"));
    EXPECT_TRUE(witness.Awaits("died 4"));
    saw_deaths.Raise();
    saw_deaths.Await(3);
    if (links->rank() == 5) return links->Fail({Code::kAborted, "enough"});
    EXPECT_TRUE(witness.Awaits("left 5"));
    const std::vector<std::string> events = witness.events();
    EXPECT_EQ(events[3], "failure 5: enough");
    EXPECT_EQ(links->Barrier(Turn("later")).message(), "enough");
  });
  saw_zero.Await(5);
  job.Stop(1);  // So that neither sees the other die.
  job.Kill(4);
  job.Kill(1);
}

TEST(Links, AFailureEndsEveryExchangeAsItIs) {
  const Signal done;
  Job job(3);
  job.Start([&](int rank) {
    auto links = job.Join(rank);
    ASSERT_TRUE(Succeeded(links.status()));
    if (rank == 1) {
      (*links)->Fail({Code::kMismatch, "first", {0, 2}});
      (*links)->Fail({Code::kAborted, "second"});
    }
    for (int call = 0; call < 2; ++call) {
      const Status status = (*links)->Barrier(Turn("work"));
      EXPECT_EQ(status.code(), Code::kMismatch);
      EXPECT_EQ(status.message(), "first");
      EXPECT_EQ(status.ranks(), (std::vector{0, 2}));
    }
    // An observer that comes late is told all the same.
    EXPECT_EQ(Witness(**links).events(), std::vector<std::string>(rank == 1 ? 0 : 1, "failure 1: first"));
    done.Raise();
    done.Await(3);
  });
}

TEST(Links, AnObserverTicksAndMayFail) {
  Job job(2);
  job.StartJoined([&](Own links) {
    Links::Observer observer;
    observer.tick_seconds = 0.002;
    observer.on_tick = [raw = links.get(), ticks = 0]() mutable {
      if (++ticks == 3) raw->Fail({Code::kAborted, "third tick"});
    };
    if (links->rank() == 0) {
      links->Observe(std::move(observer));
      EXPECT_EQ(links->Barrier(Turn("wait")).message(), "third tick");
    } else {
      EXPECT_TRUE(Witness(*links).Awaits("failure 0: third tick"));
    }
  });
}

TEST(Links, LeavingAtOnceDoesNotFailASlowerPeer) {
  for (const bool goodbye : {true, false}) {
    Job job(4);
    job.StartJoined([&](Own links) {
      // Far more than a socket holds, so the result is still in the hub when the first ranks have theirs.
      const auto all = links->AllGather(Turn("last"), std::string(kMaxMessageBytes, 'x'));
      EXPECT_TRUE(Succeeded(all.status()));
      if (links->rank() != 3) {
        if (!goodbye) std::exit(testing::Test::HasFailure() ? 1 : 0);
        return;
      }
      EXPECT_TRUE(Failed(links->Barrier(Turn("more")), Code::kPeerFailed, {"more: rank", "left"}));
    });
  }
}

// However the departures cross, the last rank hears the failure before its rank's goodbye, and of every departure.
TEST(Links, RanksThatLeaveTogetherLoseNoNews) {
  constexpr int kRanks = 6;
  Job job(kRanks);
  job.Start([&](int rank) {
    std::minstd_rand random(11);
    for (int round = 0; round < 40; ++round) {
      const int last = static_cast<int>(random() % kRanks);
      const int failing = (last + 1 + static_cast<int>(random() % (kRanks - 1))) % kRanks;
      auto links = job.Join(rank);
      ASSERT_TRUE(Succeeded(links.status()));
      if (rank == failing) (*links)->Fail({Code::kAborted, "bye"});
      if (rank != last) continue;
      const Witness witness(**links);
      ASSERT_TRUE(Eventually([&] { return witness.events().size() == kRanks; })) << "round " << round;
      const std::vector<std::string> events = witness.events();
      const auto failure = std::find(events.begin(), events.end(), fmt::format("failure {}: bye", failing));
      EXPECT_NE(std::find(failure, events.end(), fmt::format("left {}", failing)), events.end())
          << testing::PrintToString(events);
    }
  });
}

TEST(Links, ATimeoutNamesExactlyTheAbsentRanks) {
  for (const int impatient : {0, 3}) {
    const Signal waiting;
    const Signal failed;
    Job job(5);
    job.StartJoined([&](Own links) {
      const int rank = links->rank();
      if (rank == 1 || rank == 4) failed.Await(3);
      if (rank != 1 && rank != 4) waiting.Raise();
      if (rank == impatient) waiting.Await(3);
      const Status status = links->Barrier(Turn("work", rank == impatient ? 0.5 : kPatience));
      EXPECT_TRUE(Blamed(status, Code::kTimeout, {1, 4}));
      EXPECT_TRUE(Failed(status, Code::kTimeout, {"work: timed out after 0.5 s", "(pid ", HostName()}));
      links.reset();
      failed.Raise();
    });
  }
}

TEST(Links, AStoppedRankIsNamedEvenIfItIsTheHub) {
  for (const int victim : {0, 1}) {
    const Signal ready;
    const Signal stopped;
    const Signal done;
    Job job(3);
    job.StartJoined([&](Own links) {
      ready.Raise();
      stopped.Await();
      if (links->rank() == victim) return;
      const auto all = links->AllGather(Turn("work", 0.5), std::string(kMaxMessageBytes, 'x'));
      EXPECT_TRUE(Blamed(all.status(), Code::kTimeout, {victim}));
      links.reset();
      done.Raise();
    });
    ready.Await(3);
    job.Stop(victim);
    stopped.Raise();
    done.Await(2);
    kill(job.pid(victim), SIGCONT);
  }
}

// Rank 2's part is with the hub before it is stopped, and the others enter the exchange after that.
class StoppedInExchange {
 public:
  Status Gather(Links& links, size_t bytes) const {
    if (links.rank() != 2) {
      stopped_.Await();
      return links.AllGather(Turn("first"), std::string(bytes, 'x')).status();
    }
    const std::jthread watcher([this, before = BytesExchanged()] {
      EXPECT_TRUE(Eventually([&] { return BytesExchanged() > before; }));
      sent_.Raise();
    });
    return links.AllGather(Turn("first"), "").status();
  }

  void StopUntil(const Job& job, const Signal& done, int count) const {
    sent_.Await();
    job.Stop(2);
    stopped_.Raise();
    done.Await(count);
    kill(job.pid(2), SIGCONT);
  }

 private:
  Signal sent_;
  Signal stopped_;
};

TEST(Links, ARankStoppedInAnExchangeIsTheOnlyOneBlamedInTheNext) {
  for (const size_t bytes : {size_t{1}, kMaxMessageBytes}) {
    const StoppedInExchange scene;
    const Signal done;
    Job job(3);
    job.StartJoined([&](Own links) {
      Status status = scene.Gather(*links, bytes);
      if (links->rank() == 2) return;
      // Only a result that no socket can take holds the hub back.
      EXPECT_EQ(status.ok(), links->rank() != 0 || bytes == 1) << status.message();
      if (status.ok()) status = links->Barrier(Turn("next", links->rank() == 1 ? 1 : kPatience));
      EXPECT_TRUE(Blamed(status, Code::kTimeout, {2}));
      done.Raise();
    });
    scene.StopUntil(job, done, 2);
  }
}

TEST(Links, AStoppedRankGetsItsResultAfterAllOthersHaveLeft) {
  const StoppedInExchange scene;
  const Signal left;
  Job job(3);
  job.StartJoined([&](Own links) {
    EXPECT_TRUE(Succeeded(scene.Gather(*links, 1)));
    left.Await(links->rank());
    links.reset();
    left.Raise();
  });
  scene.StopUntil(job, left, 2);
}

TEST(Links, ALongWaitIsLoggedAndCostsNoProcessorTime) {
  Job job(3);
  job.StartJoined([&](Own links) {
    if (links->rank() == 2) Sleep(kSlowWaitSeconds + 1.5);
    const std::clock_t start = std::clock();
    const std::string log = CaptureLog([&] { EXPECT_TRUE(links->Barrier(Turn("work")).ok()); });
    EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 10);
    EXPECT_EQ(log.find("work has waited 10 s for rank 2 (pid") != std::string::npos, links->rank() != 2) << log;
  });
}

TEST(Links, ARankKilledAtAnyMomentIsTheOnlyOneBlamed) {
  std::minstd_rand random(5);
  for (int round = 0; round < 5; ++round) {
    const int victim = static_cast<int>(random() % 4);
    const Signal started;
    Job job(4);
    job.Start([&](int rank) {
      started.Raise();
      started.Await(4);
      auto links = job.Join(rank, 1);
      Status status = links.status();
      while (status.ok()) status = (*links)->Barrier(Turn("work"));
      EXPECT_EQ(status.ranks(), std::vector{victim}) << status.message();
    });
    started.Await(4);
    Sleep(static_cast<double>(random() % 8000) * 1e-6);
    job.Kill(victim);
  }
}

}  // namespace
}  // namespace yali
