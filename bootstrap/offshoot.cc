#include "bootstrap/offshoot.h"

#include <algorithm>
#include <cerrno>

#include "bootstrap/secret.h"

namespace yali {
namespace {

std::vector<int> Renumber(const std::vector<int>& ranks, const std::vector<int>& members) {
  std::vector<int> renumbered;
  for (const int rank : ranks) {
    if (static_cast<size_t>(rank) < members.size()) renumbered.push_back(members[static_cast<size_t>(rank)]);
  }
  std::sort(renumbered.begin(), renumbered.end());
  return renumbered;
}

}  // namespace

Offshoot::~Offshoot() {
  if (file_) file_->Unlink();
  // A rank that was killed cannot remove its own file.
  for (int rank = 0; InFolder() && rank < parent_.size(); ++rank) {
    const Result<SocketFile> file = FileOf(rank);
    if (file.ok() && file->Hold().ok() && parent_.Refuses(rank)) file->Unlink();
  }
}

bool Offshoot::InFolder() const { return !parent_.lineage().root_path.empty(); }

std::string Offshoot::NameOf(int rank) const {
  const std::string signature = Sign(parent_.lineage().secret, {"address", label_, std::to_string(rank)});
  return "yali-link-" + Hex(signature.substr(0, kNonceBytes));
}

Result<SocketFile> Offshoot::FileOf(int rank) const {
  const std::string& root = parent_.lineage().root_path;
  return SocketFile::At(root.substr(0, root.rfind('/') + 1) + "." + NameOf(rank));
}

Status Offshoot::Listen() {
  if (!parent_.OneHost()) {
    YALI_ASSIGN(tcp_listener_, ListenEverywhere(0));
    port_ = Address::LocalOf(tcp_listener_.get()).port();
  }
  if (!InFolder()) {
    YALI_ASSIGN(listener_, yali::Listen(Address::Abstract(NameOf(parent_.rank()))));
    return {};
  }
  YALI_ASSIGN(SocketFile file, FileOf(parent_.rank()));
  YALI_ASSIGN(listener_, file.Listen());
  file.OpenToAllUsers();
  file_ = std::move(file);
  return {};
}

Network Offshoot::NetworkOf(const std::vector<int>& members) const {
  if (parent_.OneHost()) return {};
  const Network& whole = parent_.lineage().network;
  Network part{{}, {}, whole.own_address};
  for (const int rank : members) {
    part.hosts.push_back(whole.hosts[static_cast<size_t>(rank)]);
    part.addresses.push_back(whole.addresses[static_cast<size_t>(rank)]);
  }
  return std::ranges::count(part.hosts, part.hosts[0]) == std::ssize(members) ? Network() : part;
}

Result<std::unique_ptr<Links>> Offshoot::Link(const std::vector<int>& members, const std::vector<int>& ports,
                                              const Deadline& deadline) {
  LinkPlan plan;
  plan.network = NetworkOf(members);
  const bool tcp = !plan.network.hosts.empty();
  plan.listener = std::move(tcp ? tcp_listener_ : listener_);  // If this fails, it closes, and the others do not wait.
  YALI_ASSIGN(plan.service, Service::Acquire());
  const Lineage& lineage = parent_.lineage();
  plan.rank = static_cast<int>(std::find(members.begin(), members.end(), parent_.rank()) - members.begin());
  plan.roster = Roster(static_cast<int>(members.size()));
  // Ranks that disagree on who the members are cannot link.
  const std::string_view list(reinterpret_cast<const char*>(members.data()), members.size() * sizeof(int));
  plan.credentials.secret = Sign(lineage.secret, {"offshoot", label_, list});
  plan.root_path = lineage.root_path;
  for (int rank = 0; rank < plan.roster.size(); ++rank) {
    const int old_rank = members[static_cast<size_t>(rank)];
    plan.roster.process(rank) = lineage.roster.process(old_rank);
    if (tcp) {
      const std::optional<Address> address =
          Address::Numeric(plan.network.addresses[static_cast<size_t>(rank)], ports.at(static_cast<size_t>(old_rank)));
      if (!address) return Error(Code::kSystemError, "{} has no port", plan.roster.Name({rank})).Blaming({rank});
      plan.addresses.push_back(*address);
      continue;
    }
    if (!InFolder()) {
      plan.addresses.push_back(Address::Abstract(NameOf(old_rank)));
      continue;
    }
    YALI_ASSIGN(const SocketFile file, FileOf(old_rank));
    Result<Socket> handle = file.Hold();
    // A missing file is its rank's doing. Any other failure, such as a lack of descriptors, is this rank's.
    if (!handle.ok() && errno == ENOENT) {
      return handle.status().Within("cannot reach " + plan.roster.Name({rank})).Blaming({rank});
    }
    YALI_TRY(handle.status());
    plan.addresses.push_back(Address::Behind(handle->get()));
    plan.handles.push_back(std::move(*handle));
  }
  return StartLinks(std::move(plan), deadline);
}

Status InParentsTerms(const Status& status, const std::vector<int>& members) {
  if (status.ok()) return {};
  return status.Within(fmt::format("in the new communicator, which numbers {} from 0", NameRanks(members)))
      .Blaming(Renumber(status.ranks(), members));
}

Status InJobsTerms(const Status& status, const std::vector<int>& members) {
  if (status.ranks().empty()) return status;
  const std::vector<int> blamed = Renumber(status.ranks(), members);
  return status
      .Within(fmt::format("because of {}, on a host that numbers {} from 0", NameRanks(blamed), NameRanks(members)))
      .Blaming(blamed);
}

}  // namespace yali
