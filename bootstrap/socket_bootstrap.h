// The socket backend: every rank dials the root, which rank 0 or the maker of a unique id serves.
#ifndef YALI_BOOTSTRAP_SOCKET_BOOTSTRAP_H_
#define YALI_BOOTSTRAP_SOCKET_BOOTSTRAP_H_

#include <memory>

#include "bootstrap/address.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/handshake.h"
#include "bootstrap/participant.h"
#include "bootstrap/sockets.h"

namespace yali {

struct Rendezvous {
  enum class Server {
    kRankZero,
    kRankZeroIfFree,  // The id's maker has served it, and may have stopped.
    kOther,
  };

  RootName root;
  Credentials credentials;
  int rank = 0;
  int size = 1;
  Server server = Server::kRankZero;
  std::vector<Address> choices{};  // If there are any, they are tried in the place of the root's name.
  std::string host_id{};           // Over TCP, ranks with different ones count as on different hosts.
};

// An abstract name that only this user's holders of `secret` can work out.
RootName AbstractRootFor(std::string_view secret);

// The first exchange is the one that waits for the root and for all ranks.
class SocketBootstrap : public Bootstrap {
 public:
  static Result<std::unique_ptr<SocketBootstrap>> Start(const Rendezvous& rendezvous, const Deadline& deadline);
  ~SocketBootstrap() override;

  int rank() const override { return rendezvous_.rank; }
  int size() const override { return rendezvous_.size; }
  Result<std::vector<std::string>> AllGather(const Exchange& exchange, std::string_view mine) override;
  // Over a Unix socket only.
  Result<Gathered> AllGatherDescriptors(const Exchange& exchange, int fd);

  const Rendezvous& rendezvous() const { return rendezvous_; }
  // The two ends of the connection to the root, once an exchange has succeeded.
  struct Ends {
    Address local;
    Address root;
  };
  Ends ends() const;

 private:
  class Client;
  struct Target {
    std::vector<Address> addresses;
    std::optional<SocketFile> file;  // What the address of a path refers to.
  };
  SocketBootstrap(std::shared_ptr<Service> service, const Rendezvous& rendezvous, Target target);

  Rendezvous rendezvous_;
  OnService<Client> client_;
};

}  // namespace yali

#endif  // YALI_BOOTSTRAP_SOCKET_BOOTSTRAP_H_
