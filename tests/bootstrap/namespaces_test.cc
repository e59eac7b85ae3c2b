// Containers and hosts, made of this machine's namespaces. Skipped where the test may not make them.
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "bootstrap/socket_bootstrap.h"
#include "tests/bootstrap/job.h"

namespace yali {
namespace {

bool Ip(const std::string& commands) {
  return std::system(fmt::format("PATH=$PATH:/usr/sbin:/sbin; echo '{}' | ip -batch -", commands).c_str()) == 0;
}

// Continues in a child with its own network, pids and /proc. This process passes the child's result on.
bool EnterContainer() {
  if (unshare(CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWNS) != 0) return false;
  if (const pid_t child = fork(); child != 0) {
    int status = -1;
    waitpid(child, &status, 0);
    _exit(status == 0 ? 0 : 1);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("proc", "/proc", "proc", 0, nullptr) == 0;
}

bool EnterHost(std::string_view name) {
  return unshare(CLONE_NEWNET | CLONE_NEWUTS) == 0 && sethostname(name.data(), name.size()) == 0 &&
         Ip("link set lo up");
}

bool CanMakeHosts() {
  return WorksInChild([] { return EnterHost("probe") && Ip("link add near type veth peer name far"); });
}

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
    EXPECT_TRUE(Succeeded((*links)->AllGatherDescriptors(Step("files"), file.get()).status()));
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

// Ranks 0 and 1 are on one host, which knows the root only by loopback, and ranks 2 and 3 on another of the same name.
// Each host's first interface leads nowhere.
void OnTwoHosts(const std::function<void(const Job& job, int rank, const Variables& root)>& body) {
  const std::string decoy =
      "link add decoy type veth peer name nowhere\naddr add 172.17.0.1/16 dev decoy\nlink set decoy up";
  ASSERT_TRUE(EnterHost("node") && Ip(decoy));
  const Signal entered;
  const Signal wired;
  Job job(4);
  job.Spawn([&] {
    ASSERT_TRUE(EnterHost("node") && Ip(decoy));
    entered.Raise();
    wired.Await();
    ASSERT_TRUE(Ip("addr add 10.9.0.2/24 dev far\nlink set far up"));
    Job far(2);
    for (const int rank : {2, 3}) far.Spawn([&] { body(job, rank, {{"YALI_ROOT", "10.9.0.1:7000"}}); });
  });
  entered.Await();
  EXPECT_TRUE(
      Ip(fmt::format("link add near type veth peer name far netns {}\naddr add 10.9.0.1/24 dev near\n"
                     "link set near up",
                     job.pid(0))));
  wired.Raise();
  for (const int rank : {0, 1}) job.Spawn([&] { body(job, rank, {{"YALI_ROOT", "node:7000"}}); });
  job.Wait();
}

TEST(Namespaces, TwoHostsMeetOverTcp) {
  if (!CanMakeHosts()) GTEST_SKIP() << "cannot make network namespaces";
  const Signal checked;
  Job(1).Spawn([&] {
    OnTwoHosts([&](const Job& job, int rank, const Variables& root) {
      auto links = job.Join(rank, kPatience, root);
      ASSERT_TRUE(Succeeded(links.status()));
      EXPECT_FALSE((*links)->OneHost());
      EXPECT_EQ((*links)->BroadcastDescriptor(Step("file"), 0, 1).status().code(), Code::kUnsupported);
      const auto all = (*links)->AllGather(Step("big"), std::string(kMaxMessageBytes, static_cast<char>('a' + rank)));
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
      ASSERT_TRUE(Succeeded((*first)->Barrier(Step("id"))));
      if (rank < 2) return;
      EXPECT_TRUE(Failed(JoinWithId(id, rank, 4, Deadline(kPatience)).status(), Code::kUnsupported, {"YALI_ROOT"}));
    });
  });
}

}  // namespace
}  // namespace yali
