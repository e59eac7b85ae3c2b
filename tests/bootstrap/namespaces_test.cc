// The links between containers and between hosts. Skipped where the test may not make them.
#include "tests/bootstrap/namespaces.h"

#include <sys/mman.h>

#include "bootstrap/link_plan.h"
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

TEST(Namespaces, OtherBackendsFindTheWayPastADecoy) {
  if (!CanMakeHosts()) GTEST_SKIP() << "cannot make network namespaces";
  OnTwoHosts([&](const Job& job, int rank, const Variables& root) {
    auto first = job.Join(rank, kPatience, root);
    ASSERT_TRUE(Succeeded(first.status()));
    auto links = Links::Open(**first, Deadline(kPatience));
    ASSERT_TRUE(Succeeded(links.status()));
    const Network& network = (*links)->lineage().network;
    EXPECT_EQ(network.hosts, std::vector({0, 0, 2, 2}));
    EXPECT_EQ(network.own_address, TestNetwork::AddressOf(rank / 2));
  });
}

TEST(Namespaces, AnyRankCanMakeAnIdIfItsJobIsKnownToSpanHosts) {
  if (!CanMakeHosts()) GTEST_SKIP() << "cannot make network namespaces";
  OnTwoHosts([&](const Job& job, int rank, const Variables& root) {
    auto first = job.Join(rank, kPatience, root);
    ASSERT_TRUE(Succeeded(first.status()));
    const Variables torchrun{{"RANK", "3"},
                             {"WORLD_SIZE", "4"},
                             {"LOCAL_WORLD_SIZE", "2"},
                             {"TORCHELASTIC_RUN_ID", "a"},
                             {"MASTER_PORT", "29500"},
                             {"MASTER_ADDR", TestNetwork::AddressOf(0)}};
    for (const Variables& variables : {torchrun, Variables()}) {
      UniqueId id{};
      if (rank == 3) id = *CreateUniqueId({}, EnvironmentOf(variables));
      (*first)->Broadcast(Turn("id"), 3, {id.data(), id.size()})->copy(id.data(), id.size());
      if (variables.empty() && rank >= 2) return;
      const Status joined = JoinWithId(id, rank, 4, Deadline(kPatience)).status();
      EXPECT_TRUE(variables.empty() ? Failed(joined, Code::kUnsupported, {"YALI_ROOT"}) : Succeeded(joined));
    }
  });
}

}  // namespace
}  // namespace yali
