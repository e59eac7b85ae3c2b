// Links for some of the ranks that are linked already. Their addresses and secret follow from the parent's secret, so
// they need no rendezvous, whichever backend the parent met through.
#ifndef YALI_BOOTSTRAP_OFFSHOOT_H_
#define YALI_BOOTSTRAP_OFFSHOOT_H_

#include <optional>

#include "bootstrap/link_plan.h"
#include "bootstrap/sockets.h"

namespace yali {

// This rank's place in one attempt to make new links. Those do not depend on the parent, but this does.
class Offshoot {
 public:
  // All ranks give the same label, which no other attempt on this parent has.
  Offshoot(const Links& parent, std::string label) : parent_(parent), label_(std::move(label)) {}
  Offshoot(const Offshoot&) = delete;
  Offshoot& operator=(const Offshoot&) = delete;
  ~Offshoot();

  Status Listen();
  // Where the parent spans hosts, the members must tell each other this. Otherwise it is 0.
  int port() const { return port_; }
  // Once every member is known to listen. `members` are ranks of the parent, this one among them, in their new order.
  // `ports` has an entry for each rank of the parent, unless the members share a host.
  // Errors count ranks as the new links do.
  Result<std::unique_ptr<Links>> Link(const std::vector<int>& members, const std::vector<int>& ports,
                                      const Deadline& deadline);

 private:
  bool InFolder() const;
  Network NetworkOf(const std::vector<int>& members) const;
  std::string NameOf(int rank) const;
  Result<SocketFile> FileOf(int rank) const;

  const Links& parent_;
  const std::string label_;
  Socket listener_;
  Socket tcp_listener_;
  int port_ = 0;
  std::optional<SocketFile> file_;  // Kept so that removing it needs no free descriptor.
};

// For an error that arose among `members`: blames the parent's ranks, and says how the message's numbers map to them.
Status InParentsTerms(const Status& status, const std::vector<int>& members);
// The same where `members` are one host's ranks, for which the program has no numbers of its own.
Status InJobsTerms(const Status& status, const std::vector<int>& members);

}  // namespace yali

#endif  // YALI_BOOTSTRAP_OFFSHOOT_H_
