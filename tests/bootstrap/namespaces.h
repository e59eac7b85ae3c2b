// Containers and hosts, made of this machine's namespaces.
#ifndef YALI_TESTS_BOOTSTRAP_NAMESPACES_H_
#define YALI_TESTS_BOOTSTRAP_NAMESPACES_H_

#include "tests/bootstrap/job.h"

namespace yali {

// Continues in a child with its own network, pids and /proc. This process passes the child's result on.
bool EnterContainer();
bool EnterHost(std::string_view name);
bool CanMakeHosts();

// Ranks 0 and 1 are on one host, which knows the root only by loopback, and ranks 2 and 3 on another of the same name.
// Each host's first interface leads nowhere.
void OnTwoHosts(const std::function<void(const Job& job, int rank, const Variables& root)>& body);

}  // namespace yali

#endif  // YALI_TESTS_BOOTSTRAP_NAMESPACES_H_
