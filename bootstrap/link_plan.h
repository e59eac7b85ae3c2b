// Turns any first backend into what the links need: a listener for this rank, and a way to reach every other.
#ifndef YALI_BOOTSTRAP_LINK_PLAN_H_
#define YALI_BOOTSTRAP_LINK_PLAN_H_

#include <memory>
#include <vector>

#include "bootstrap/address.h"
#include "bootstrap/handshake.h"
#include "bootstrap/links.h"
#include "bootstrap/roster.h"
#include "bootstrap/service.h"

namespace yali {

class SocketBootstrap;

// Where the ranks of a job on several hosts are. All of it is empty on one host.
struct Network {
  std::vector<int> hosts;              // For each rank, a number that its host's ranks alone have.
  std::vector<std::string> addresses;  // Numeric: at which this rank reaches each.
  std::string own_address;             // At which the other hosts reach this one.
};

struct LinkPlan {
  std::shared_ptr<Service> service;
  int rank = 0;
  Roster roster{0};
  Credentials credentials;
  Socket listener;
  std::vector<Address> addresses;
  std::vector<Socket> handles;  // What `addresses` refer to, between containers.
  std::string root_path;        // Between containers: the rendezvous, in the folder that they share.
  Network network;
};

// What links keep for the sake of their offshoots. It never changes.
struct Lineage {
  std::string secret;
  Roster roster{0};       // Says who the ranks are, and not whether they have gone.
  std::string root_path;  // Set where the ranks share only its folder.
  Network network;
};

// Ranks that turn out to be on several hosts meet again, over TCP.
Result<LinkPlan> PlanLinks(Bootstrap& first, const Deadline& deadline);
// Knows more ways than an abstract socket: the rendezvous's folder, and TCP.
Result<LinkPlan> PlanLinksOverSockets(SocketBootstrap& first, const Deadline& deadline);

// Returns once every rank is linked.
Result<std::unique_ptr<Links>> StartLinks(LinkPlan plan, const Deadline& deadline);

}  // namespace yali

#endif  // YALI_BOOTSTRAP_LINK_PLAN_H_
