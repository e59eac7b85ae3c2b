// One rank's connections in a star whose hub is the lowest live rank, and the news that travels over them.
#ifndef YALI_BOOTSTRAP_STAR_H_
#define YALI_BOOTSTRAP_STAR_H_

#include <map>
#include <optional>

#include "bootstrap/coordinator.h"
#include "bootstrap/dialer.h"
#include "bootstrap/ledger.h"
#include "bootstrap/link_plan.h"
#include "bootstrap/listener.h"
#include "bootstrap/mail.h"
#include "bootstrap/participant.h"

namespace yali {

// Lives on the service thread. An exchange needs every rank, so rank 0 coordinates them all, and the hub moves only
// for the sake of news. No election is needed: a rank dials the lowest rank that does not refuse it, and every rank
// relays for whoever dials it.
class Star {
 public:
  Star(Service& service, LinkPlan plan);
  // Says goodbye, and hands all news to a rank that is still there.
  ~Star();

  Participant& participant() { return participant_; }
  Ledger& ledger() { return ledger_; }
  void Tell(const std::vector<int>& ranks, const std::string& letter, const std::shared_ptr<void>& receipt);
  void Deposit(int rank, const std::string& letter);

 private:
  const Roster& roster() const { return ledger_.roster(); }
  bool Absent(int rank) const { return roster().gone(rank) || suspects_.contains(rank); }
  std::unique_ptr<Dialer> MakeDialer(int rank, int as, Dialer::Done done);

  void FindHub();
  void OnDialedHub(int rank, Result<std::unique_ptr<Connection>> connection);
  void OnVisitor(const Challenger::Visitor& visitor, std::unique_ptr<Connection> connection);
  void Adopt(int rank, std::unique_ptr<Connection> connection);
  void ProbeUnlinked();
  void OnProbed(int rank, Result<std::unique_ptr<Connection>> connection);
  void Suspect(int rank);
  void ConfirmSuspects();

  void SendToCoordinator(const Packet& packet);
  void SendToParticipant(int rank, const Packet& packet);
  bool Delivered(int rank) const;
  void MergeRelayed(const wire::News& news);
  void OnMessage(int rank, Inbound inbound);
  void OnMail(int rank, const Inbound& inbound);
  void OnChange(const Ledger::Change& change);
  void Spread();

  Service& service_;
  int rank_;
  Credentials credentials_;
  std::vector<Address> addresses_;
  std::vector<Socket> handles_;
  Ledger ledger_;
  Participant participant_;
  std::optional<Coordinator> coordinator_;
  Listener listener_;
  Mail mail_;

  std::map<int, std::unique_ptr<Connection>> links_;  // To the hub, which is below this rank, and to ranks above it.
  std::unique_ptr<Dialer> hub_dialer_;
  std::vector<Packet> unsent_;  // For rank 0, until it answers.
  std::map<int, std::unique_ptr<Dialer>> probes_;
  std::map<int, Deadline> suspects_;  // Gone for certain, though a goodbye may yet come by another route.
  Timer find_hub_;
  Timer probe_;
  Timer confirm_;
  Timer spread_;
  bool trouble_mailed_ = false;
  bool leaving_ = false;
};

}  // namespace yali

#endif  // YALI_BOOTSTRAP_STAR_H_
