// The links between containers and between hosts. Skipped where the test may not make them.
#include "tests/bootstrap/namespaces.h"

#include <sys/mman.h>

#include "bootstrap/socket_bootstrap.h"

namespace yali {
namespace {

TEST(Namespaces, ContainersThatShareOnlyAFolder) {
  if (!WorksInChild(EnterContainer)) GTEST_SKIP() << "cannot make containers";
  const TempFolder folder;
  const std::string path = folder.path() + "/root";
  ASSERT_TRUE(Listen(*Address::Path(path)).ok());  // Leaves a stale file.
  const Signal checked;
  Job job(4, {{"YALI_ROOT", "unix:" + path}});
  job.Start([&](int rank) {
    ASSERT_TRUE(EnterContainer());
    auto links = job.Join(rank);
    ASSERT_TRUE(Succeeded(links.status()));
    EXPECT_TRUE((*links)->OneHost());
    EXPECT_EQ(CountEntries(folder.path()), 0);
    const Fd file(memfd_create("test", 0));
    EXPECT_TRUE(Succeeded((*links)->AllGatherDescriptors(Turn("files"), file.get()).status()));
    if (rank == 0) return;
    // The next hub is reached although no file names it.
    const Witness witness(**links);
    EXPECT_TRUE(witness.Awaits("left 0"));
    checked.Raise();
    checked.Await(3);
    if (rank == 2) _exit(testing::Test::HasFailure() ? 1 : 0);
    EXPECT_TRUE(witness.Awaits("died 2"));
  });
}

TEST(Namespaces, OneHostNeedsNoNameServer) {
  if (!CanMakeHosts()) GTEST_SKIP() << "cannot make network namespaces";
  Job(1).Spawn([] {
    ASSERT_TRUE(EnterHost("no-such-host.invalid"));
    Job job(2, {{"YALI_ROOT", "no-such-host.invalid:7000"}});
    job.StartJoined([](std::unique_ptr<Links> links) { EXPECT_TRUE(links->OneHost()); });
  });
}

TEST(Namespaces, TwoHostsMeetOverTcp) {
  if (!CanMakeHosts()) GTEST_SKIP() << "cannot make network namespaces";
  const Signal checked;
  Job(1).Spawn([&] {
    OnTwoHosts([&](const Job& job, int rank, const Variables& root) {
      auto links = job.Join(rank, kPatience, root);
      ASSERT_TRUE(Succeeded(links.status()));
      EXPECT_FALSE((*links)->OneHost());
      EXPECT_EQ((*links)->BroadcastDescriptor(Turn("file"), 0, 1).status().code(), Code::kUnsupported);
      const auto all = (*links)->AllGather(Turn("big"), std::string(kMaxMessageBytes, static_cast<char>('a' + rank)));
      ASSERT_TRUE(Succeeded(all.status()));
      EXPECT_EQ((*all)[3], std::string(kMaxMessageBytes, 'd'));
      if (rank == 0) return;
      // The hub moves to the root's host, and then to the other.
      const Witness witness(**links);
      EXPECT_TRUE(witness.Awaits("left 0"));
      if (rank == 3) (*links)->Fail({Code::kAborted, "from afar"});
      if (rank != 3) {
        EXPECT_TRUE(witness.Awaits("failure 3: from afar"));
      }
      checked.Raise();
      checked.Await(3);
      if (rank == 2) return;
      if (rank == 1) _exit(testing::Test::HasFailure() ? 1 : 0);
      EXPECT_TRUE(witness.Awaits("died 1"));
      EXPECT_TRUE(Eventually([&] { return witness.events().size() == 3; }));
    });
  });
}

TEST(Namespaces, OtherBackendsAreRefusedAcrossHosts) {
  if (!CanMakeHosts()) GTEST_SKIP() << "cannot make network namespaces";
  Job(1).Spawn([] {
    const auto shared = MapShared(sizeof(UniqueId));
    OnTwoHosts([&](const Job& job, int rank, const Variables& root) {
      auto first = job.Join(rank, kPatience, root);
      ASSERT_TRUE(Succeeded(first.status()));
      EXPECT_TRUE(Blamed(Links::Open(**first, Deadline(kPatience)).status(), Code::kUnsupported, {2, 3}));

      auto& id = *static_cast<UniqueId*>(shared.get());
      if (rank == 0) id = *CreateUniqueId({});
      ASSERT_TRUE(Succeeded((*first)->Barrier(Turn("id"))));
      if (rank < 2) return;
      EXPECT_TRUE(Failed(JoinWithId(id, rank, 4, Deadline(kPatience)).status(), Code::kUnsupported, {"YALI_ROOT"}));
    });
  });
}

}  // namespace
}  // namespace yali
