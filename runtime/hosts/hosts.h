// Which ranks are on which host, and who carries what between hosts: pure functions of that.
#ifndef YALI_RUNTIME_HOSTS_HOSTS_H_
#define YALI_RUNTIME_HOSTS_HOSTS_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "kernels/portable.h"

namespace yali {

// Hosts are numbered in the order of their lowest ranks, and a host's ranks keep their order.
class Hosts {
 public:
  // Ranks share a host if they have the same label.
  explicit Hosts(const std::vector<int>& labels) {
    std::map<int, int> numbers;
    for (const int label : labels) {
      const int host = numbers.emplace(label, numbers.size()).first->second;
      if (host == count()) members_.emplace_back();
      places_.push_back({host, static_cast<int>(members_[host].size()), 0});
      members_[host].push_back(ranks() - 1);
    }
    for (const std::vector<int>& members : members_) {
      widest_ = std::max(widest_, static_cast<int>(members.size()));
      for (const int rank : members) {
        places_[rank].position = static_cast<int>(lined_up_.size());
        lined_up_.push_back(rank);
      }
    }
  }

  int count() const { return static_cast<int>(members_.size()); }
  int ranks() const { return static_cast<int>(places_.size()); }
  int widest() const { return widest_; }
  const std::vector<int>& members(int host) const { return members_[host]; }
  int width(int host) const { return static_cast<int>(members_[host].size()); }
  int HostOf(int rank) const { return places_[rank].host; }
  int LocalRankOf(int rank) const { return places_[rank].local_rank; }

  // Each host lines all ranks up host by host, its own first, and deals them to its ranks in turn. So each of those
  // carries its own block and a fair share of the others', and between equal hosts talks only to its opposite numbers.
  int TurnOf(int host, int rank) const { return (places_[rank].position - First(host) + ranks()) % ranks(); }
  int RankAt(int host, int turn) const { return lined_up_[(First(host) + turn) % ranks()]; }
  int CarrierOf(int host, int rank) const { return members_[host][TurnOf(host, rank) % width(host)]; }
  int depth(int host) const { return static_cast<int>(DivideUp(ranks(), width(host))); }

 private:
  struct Place {
    int host;
    int local_rank;
    int position;
  };

  int First(int host) const { return places_[members_[host][0]].position; }

  std::vector<std::vector<int>> members_;
  std::vector<Place> places_;
  std::vector<int> lined_up_;
  int widest_ = 0;
};

// One rank's part in reducing a run of elements. Each host cuts the run into a block for each of its ranks, and each
// element has an owner among the hosts, or is owned by all. Offsets count elements from the start of this rank's block.
struct Portion {
  struct Piece {
    int host;  // Of the peer.
    int peer;
    uint64_t begin;
    uint64_t count;
    uint64_t among_owned;  // Where it begins if all that this rank owns is put end to end.
  };

  // Owners take turns within each block of the widest host, so that every rank owns about as much as its neighbours.
  Portion(const Hosts& hosts, int rank, uint64_t elements, bool owned_by_all) {
    const int own_host = hosts.HostOf(rank);
    block = DivideUp(elements, hosts.width(own_host));
    first = Least(block * hosts.LocalRankOf(rank), elements);
    const uint64_t end = Least(first + block, elements);
    const uint64_t rail = DivideUp(elements, hosts.widest());
    const uint64_t part = DivideUp(rail, hosts.count());
    for (uint64_t at = first, next = 0; at < end; at = next) {
      const int owner = static_cast<int>(at % rail / part);
      next = owned_by_all ? end : Least(at - at % rail + Least((owner + 1) * part, rail), end);
      const bool mine = owned_by_all || owner == own_host;
      for (int host = 0; host < hosts.count(); ++host) {
        if (host == own_host || (!mine && host != owner)) continue;
        const uint64_t their_block = DivideUp(elements, hosts.width(host));
        for (uint64_t from = at, to = 0; from < next; from = to) {
          to = Least(from - from % their_block + their_block, next);
          const Piece piece{host, hosts.members(host)[from / their_block], from - first, to - from,
                            owned_count + from - at};
          if (mine) taken.push_back(piece);
          if (owned_by_all || !mine) given.push_back(piece);
        }
      }
      if (!mine) continue;
      owned.push_back({own_host, rank, at - first, next - at, owned_count});
      owned_count += next - at;
    }
  }

  uint64_t block = 0;  // The last blocks may be short, or empty.
  uint64_t first = 0;
  // Each in the order of the elements, which is why two ranks list what passes between them alike.
  std::vector<Piece> owned;
  std::vector<Piece> taken;  // What other hosts have of the elements that this rank owns.
  std::vector<Piece> given;  // The owners of its other elements.
  uint64_t owned_count = 0;
};

}  // namespace yali

#endif  // YALI_RUNTIME_HOSTS_HOSTS_H_
