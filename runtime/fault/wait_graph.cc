#include "runtime/fault/wait_graph.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace yali {
namespace {

// One breadth-first traversal.
class WaitGraph {
 public:
  WaitGraph(const Survey& survey, RankId self, double answer_seconds)
      : survey_(survey), self_(self), answer_seconds_(answer_seconds) {}

  Verdict Follow(const Wait& root) {
    VertexOf(self_, root);
    for (size_t vertex = 0; vertex < vertices_.size(); ++vertex) Visit(vertex);
    if (verdict_.complete && verdict_.failed.empty() && verdict_.Causes().empty()) FindDeadlock();
    return std::move(verdict_);
  }

 private:
  struct Vertex {
    RankId owner;
    const Wait* wait;
  };
  struct Edge {
    size_t from;
    size_t to;
    Verdict::Waiter waiter;  // The awaited rank, and its wait that is vertex `to`.
    bool not_called;         // Whether that rank has yet to make the call for which it is awaited.
  };

  // The ranks in a call that awaits everyone have the same edges, and so share a vertex.
  size_t VertexOf(RankId owner, const Wait& wait) {
    const auto [entry, added] =
        indices_.try_emplace({wait.comm, wait.kind, wait.number, wait.awaited.empty() ? 0 : owner}, vertices_.size());
    if (added) vertices_.push_back({owner, &wait});
    return entry->second;
  }

  void Visit(size_t vertex) {
    const Wait& wait = *vertices_[vertex].wait;
    const auto roster = survey_.rosters.find(wait.comm);
    if (roster == survey_.rosters.end()) {
      verdict_.complete = false;
      return;
    }
    // The first rank found to wait in a communicator relays to all its members, so a long chain has short routes.
    const RankId gateway = gateways_.try_emplace(wait.comm, vertices_[vertex].owner).first->second;
    const std::vector<Member>& members = roster->second->members;
    const size_t count = wait.awaited.empty() ? members.size() : wait.awaited.size();
    for (size_t index = 0; index < count; ++index) {
      const size_t rank = wait.awaited.empty() ? index : wait.awaited[index];
      if (rank >= members.size()) continue;
      const RankProgress* progress = Reach(members[rank], gateway, {wait.comm, static_cast<int>(rank)});
      if (progress == nullptr) continue;
      const Position* position = progress->PositionIn(wait.comm);
      if (wait.awaited.empty() && position != nullptr && position->HasBegun(wait)) continue;
      FollowRank(vertex, members[rank], *progress);
    }
  }

  // Returns the rank's record, or null if the rank is silent or has not replied yet.
  const RankProgress* Reach(const Member& member, RankId gateway, Hop hop) {
    const auto reply = survey_.replies.find(member.id);
    if (member.id == self_) return &reply->second.progress;
    const auto [entry, added] = contacts_.try_emplace(member.id, verdict_.contacts.size());
    if (added) {
      Route route = {hop};
      if (gateway != self_) {
        const Route& to_gateway = verdict_.contacts[contacts_.at(gateway)].route;
        route.insert(route.end(), to_gateway.begin(), to_gateway.end());
      }
      // The neighbour times the silence. If the asker did, a rank behind a stopped relay would seem silent too.
      const bool silent = std::ranges::any_of(survey_.replies.at(gateway).silences, [&](const auto& silence) {
        return silence.first == member.id && silence.second >= answer_seconds_;
      });
      verdict_.contacts.push_back({member.id, std::move(route), silent});
      if (silent) verdict_.silent.push_back(&member);
    }
    if (verdict_.contacts[entry->second].silent) return nullptr;
    if (reply != survey_.replies.end()) return &reply->second.progress;
    verdict_.complete = false;
    return nullptr;
  }

  // A rank that is in the awaited call itself can only be held up by what that call waits for.
  void FollowRank(size_t vertex, const Member& member, const RankProgress& progress) {
    const Wait& wait = *vertices_[vertex].wait;
    std::vector<const Member*>& causes = vertex == 0 ? verdict_.late : verdict_.idle;
    // A background thread allocates the scratch, so the rank is the cause even if its program waits for another rank.
    if (wait.kind == WaitKind::kScratch) {
      if (ends_.insert(member.id).second) causes.push_back(&member);
      return;
    }
    const bool in_call = std::ranges::any_of(progress.waits, [&](const Wait& one) { return one.SameCall(wait); });
    bool waits = false;
    bool shrinks = false;
    for (const Wait& next : progress.waits) {
      if (in_call ? !next.SameCall(wait) : next.seconds < kStuckSeconds) continue;
      (next.kind == WaitKind::kShrink ? shrinks : waits) = true;
      const bool not_called = !in_call && (wait.awaited.empty() || !wait.peer_called);
      edges_.push_back({vertex, VertexOf(member.id, next), {&member, &next}, not_called});
      if (!in_call && member.id != self_ && listed_waits_.insert(&next).second)
        verdict_.waiters.push_back({&member, &next});
    }
    if (waits || !ends_.insert(member.id).second) return;
    const std::optional<PastFailure>& failure = progress.failure;
    // A shrink is usually younger than the failure that the awaited rank has yet to recover from.
    const double seconds = std::max(wait.seconds, wait.kind == WaitKind::kShrink ? vertices_[0].wait->seconds : 0);
    // If a failure has led to the rank's shrink, it is a cause even where the shrink's waits form a cycle.
    if (failure && failure->seconds_ago < seconds) {
      verdict_.failed.emplace_back(&member, &*failure);
    } else if (shrinks) {
      return;
    } else if (progress.recent_wait_seconds >= std::max(kStuckSeconds, wait.seconds / 8)) {
      verdict_.complete = false;  // The rank has only just been released, and may be on its way to the call.
    } else {
      causes.push_back(&member);
    }
  }

  // Marks the vertices that `start` reaches and that are not marked yet.
  static void Flood(const std::vector<std::vector<size_t>>& neighbours, size_t start, std::vector<bool>& marked) {
    marked[start] = true;
    for (std::vector<size_t> pending = {start}; !pending.empty();) {
      const size_t vertex = pending.back();
      pending.pop_back();
      for (const size_t next : neighbours[vertex]) {
        if (!marked[next]) pending.push_back(next);
        marked[next] = true;
      }
    }
  }

  // Finds a strongly connected component that no edge leaves, which excludes the ranks that only wait for a cycle. When
  // the reversed graph is flooded from one unmarked vertex after another, the last such vertex lies in one.
  void FindDeadlock() {
    std::vector<std::vector<size_t>> forward(vertices_.size());
    std::vector<std::vector<size_t>> reversed(vertices_.size());
    for (const Edge& edge : edges_) {
      forward[edge.from].push_back(edge.to);
      reversed[edge.to].push_back(edge.from);
    }
    std::vector<bool> marked(vertices_.size());
    size_t last = 0;
    for (size_t vertex = 0; vertex < vertices_.size(); ++vertex) {
      if (!marked[vertex]) Flood(reversed, last = vertex, marked);
    }
    std::vector<bool> inside(vertices_.size());
    Flood(forward, last, inside);
    std::erase_if(edges_, [&](const Edge& edge) { return !inside[edge.from]; });
    // Two ranks that have both made a call and still wait for each other have a stuck transport, and no deadlock.
    verdict_.deadlock = std::ranges::any_of(edges_, &Edge::not_called);
    if (!verdict_.deadlock) return;
    verdict_.waiters.clear();
    listed_waits_.clear();
    for (const Edge& edge : edges_) {
      if (listed_waits_.insert(edge.waiter.wait).second) verdict_.waiters.push_back(edge.waiter);
    }
  }

  const Survey& survey_;
  const RankId self_;
  const double answer_seconds_;
  Verdict verdict_;
  std::vector<Vertex> vertices_;
  std::vector<Edge> edges_;
  std::map<std::tuple<uint64_t, WaitKind, uint64_t, RankId>, size_t> indices_;
  std::map<uint64_t, RankId> gateways_;
  std::map<RankId, size_t> contacts_;  // Indexes `verdict_.contacts`.
  std::set<RankId> ends_;              // The ranks that wait for nobody, or only in a shrink.
  std::set<const Wait*> listed_waits_;
};

}  // namespace

void Survey::Add(ProgressReply reply) {
  for (const std::shared_ptr<const Roster>& roster : reply.rosters) rosters.try_emplace(roster->comm, roster);
  ProgressReply& latest = replies[reply.from];
  if (reply.number >= latest.number) latest = std::move(reply);
}

std::vector<const Member*> Verdict::Causes() const {
  std::vector<const Member*> causes = silent;
  if (silent.empty()) {
    causes = late;
    causes.insert(causes.end(), idle.begin(), idle.end());
    for (const auto& [member, failure] : failed) {
      for (const Member& blamed : failure->blamed) causes.push_back(&blamed);
    }
  }
  if (deadlock) {
    for (const Waiter& waiter : waiters) causes.push_back(waiter.member);
  }
  std::ranges::sort(causes, {}, &Member::id);
  causes.erase(std::ranges::unique(causes, {}, &Member::id).begin(), causes.end());
  return causes;
}

Verdict FollowWaits(const Survey& survey, RankId self, const Wait& wait, double answer_seconds) {
  return WaitGraph(survey, self, answer_seconds).Follow(wait);
}

}  // namespace yali
