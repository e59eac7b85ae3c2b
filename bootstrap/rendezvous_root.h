// The root of a socket rendezvous: seats the ranks as they come, checks their claims, and coordinates their exchanges.
#ifndef YALI_BOOTSTRAP_RENDEZVOUS_ROOT_H_
#define YALI_BOOTSTRAP_RENDEZVOUS_ROOT_H_

#include <list>
#include <optional>

#include "bootstrap/address.h"
#include "bootstrap/coordinator.h"
#include "bootstrap/listener.h"
#include "bootstrap/sockets.h"

namespace yali {

// A root's listening socket, with the file that it must remove.
struct RootSocket {
  Socket socket;
  std::optional<SocketFile> file;

  // Code::kInvalidUsage if the address is taken. Never asks a name server: a host name means every interface.
  static Result<RootSocket> Open(const RootName& name);
};

// Lives on the service thread.
class RendezvousRoot {
 public:
  // `on_finished` runs when there is nobody left to serve, and may destroy the root.
  RendezvousRoot(Service& service, RootSocket socket, Credentials credentials, std::function<void()> on_finished);
  ~RendezvousRoot() { StopListening(); }

  // Finishes after this long, unless a rank has come by then.
  void ExpireUnused(double seconds);

 private:
  struct Guest {
    std::unique_ptr<Connection> connection;
    std::optional<int> rank;  // Once seated.
    bool joined = false;
    bool serves = false;
    bool told = false;  // The verdict.
  };
  using Position = std::list<Guest>::iterator;
  struct Claim {
    int rank = 0;
    int size = 0;
    Process process;

    std::string ToString() const;
  };

  void OnVisitor(const Challenger::Visitor& visitor, std::unique_ptr<Connection> connection);
  void OnMessage(Position guest, Inbound inbound);
  void OnJoin(Position guest, const wire::Join& join);
  Status CheckClaim(const Claim& claim) const;
  void Seat(Position guest, const Claim& claim);
  void TellSeated(const Claim& claim);
  void OnClosed(Position guest);
  void Refuse(const Status& verdict);
  void TellVerdict();
  void StopListening();
  void FinishIfIdle();

  Service& service_;
  uint32_t version_;
  std::function<void()> on_finished_;
  std::optional<SocketFile> file_;
  std::optional<Listener> listener_;
  Timer timer_;
  std::list<Guest> guests_;
  std::vector<Claim> claims_;
  std::optional<Roster> roster_;
  std::vector<Connection*> seats_;
  std::optional<int> root_rank_;  // The rank in this process.
  std::optional<Coordinator> coordinator_;
  Packet verdict_;
};

}  // namespace yali

#endif  // YALI_BOOTSTRAP_RENDEZVOUS_ROOT_H_
