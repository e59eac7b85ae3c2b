// The record of one rank's progress over all its communicators, and the messages in which ranks ask each other for it.
// These are plain values.
#ifndef YALI_RUNTIME_FAULT_RANK_PROGRESS_H_
#define YALI_RUNTIME_FAULT_RANK_PROGRESS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace yali {

constexpr double kWatchdogTickSeconds = 0.05;
// An executor records a wait once it has lasted this long, and then at least once in every tick.
constexpr double kRecordAfterSeconds = 0.02;

// Identifies a rank of the job in all its communicators. See PeerInfo::rank_id.
using RankId = uint64_t;

struct Member {
  RankId id = 0;
  int job_rank = 0;
  int pid = 0;
  std::string host;
};

// A communicator's ranks.
struct Roster {
  uint64_t comm = 0;  // The communicator's token.
  std::string name;   // See PeerInfo::comm_name.
  std::vector<Member> members;
};

// A rank has at most one wait of each kind in each communicator. A set-up call is one that waits in exchanges, such as
// an allocation or a split. kNetTransfers are the sends and receives with other nodes. kScratch is a wait for
// peers' service threads while the scratch grows. kShrink times itself, and the watchdog only follows it.
// On the host, the program's own sends and receives are kHostTransfers, and the other two kinds are an all-to-all's
// blocks.
enum class WaitKind : uint32_t { kCollective, kSetUp, kTransfers, kNetTransfers, kHostTransfers, kScratch, kShrink };
constexpr int kWaitKinds = 7;

// A call that is blocked.
struct Wait {
  uint64_t comm = 0;
  WaitKind kind = WaitKind::kCollective;
  uint64_t number = 0;  // Counts the rank's collectives, or its exchanges, in this communicator.
  std::string call;     // Describes the call for a message.
  // The ranks of the communicator that the call waits for. A set-up call, or a collective on several nodes, cannot
  // tell, and leaves this empty. It then waits for the ranks whose Position is behind `number`.
  std::vector<int> awaited;
  bool peer_called = false;  // Whether the awaited ranks have made the matching call.
  double seconds = 0;        // How long the call has made no progress.
  double timeout_seconds = 0;

  bool pairwise() const { return kind >= WaitKind::kTransfers; }
  bool SameCall(const Wait& other) const {
    return !pairwise() && comm == other.comm && kind == other.kind && number == other.number;
  }
};

// How far a rank has got in one communicator.
struct Position {
  uint64_t comm = 0;
  int rank = 0;
  uint64_t collectives = 0;  // Those that have begun to run. Only a communicator on several nodes counts them.
  uint64_t exchanges = 0;    // Those that the rank has entered since init.
  // The collectives that the program has called. It is empty once one has been captured, since replays are not seen.
  std::optional<uint64_t> issued;

  bool HasBegun(const Wait& wait) const {
    return (wait.kind == WaitKind::kSetUp ? exchanges : collectives) >= wait.number;
  }
};

// The latest failure of any of a rank's communicators.
struct PastFailure {
  double seconds_ago = 0;  // It is 0 while the rank shrinks a communicator that has failed.
  std::vector<Member> blamed;
  std::string message;
};

struct RankProgress {
  std::vector<Wait> waits;
  std::vector<Position> positions;
  std::optional<PastFailure> failure;
  double recent_wait_seconds = 0;  // The length of the longest wait that the rank has been in just now.

  // Returns null if the rank does not have the communicator.
  const Position* PositionIn(uint64_t comm) const {
    for (const Position& position : positions) {
      if (position.comm == comm) return &position;
    }
    return nullptr;
  }
};

// A step from one rank to a peer, over the control plane of a communicator that they share.
struct Hop {
  uint64_t comm = 0;
  int rank = 0;
};
// The hops that a message has yet to make. The next hop is the last element.
using Route = std::vector<Hop>;

enum class Purpose : uint32_t { kOrderCheck, kWarning, kTimeout };

struct ProgressQuery {
  uint64_t number = 0;  // Counts the asker's rounds of queries.
  Purpose purpose = Purpose::kOrderCheck;
  uint64_t comm = 0;  // The communicator of the asker's wait.
  RankId target = 0;
  Route route;
  Route back;                           // Each rank that gets the query adds the hop to the rank that it came from.
  std::vector<uint64_t> known_rosters;  // The reply leaves these out.
};

struct ProgressReply {
  uint64_t number = 0;
  RankId from = 0;
  Route route;
  RankProgress progress;
  std::vector<std::shared_ptr<const Roster>> rosters;  // Those of the communicators in `progress.waits`.
  // For each peer that has not answered the queries which this rank passed to it, the seconds since the first.
  std::vector<std::pair<RankId, double>> silences;
};

using ProgressMessage = std::variant<ProgressQuery, ProgressReply>;

}  // namespace yali

#endif  // YALI_RUNTIME_FAULT_RANK_PROGRESS_H_
