#include "tests/bootstrap/namespaces.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

namespace yali {
namespace {

bool Ip(const std::string& commands) {
  return std::system(fmt::format("PATH=$PATH:/usr/sbin:/sbin; echo '{}' | ip -batch -", commands).c_str()) == 0;
}

}  // namespace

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

}  // namespace yali
