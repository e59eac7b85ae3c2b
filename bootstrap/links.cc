#include "bootstrap/links.h"

#include <cerrno>
#include <numeric>

#include "bootstrap/link_plan.h"
#include "bootstrap/sockets.h"
#include "bootstrap/star.h"

namespace yali {
namespace {

// The calling threads' side of a Star.
class StarLinks : public Links {
 public:
  StarLinks(std::shared_ptr<Service> service, LinkPlan plan)
      : rank_(plan.rank),
        size_(plan.roster.size()),
        one_host_(plan.network.hosts.empty()),
        lineage_{plan.credentials.secret, plan.roster, plan.root_path, plan.network},
        addresses_(plan.addresses),
        star_(std::move(service), std::move(plan)) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool OneHost() const override { return one_host_; }
  const Lineage& lineage() const override { return lineage_; }

  bool Refuses(int rank) const override {
    if (!one_host_) return false;
    const Result<Attempt> attempt = Connect(addresses_[static_cast<size_t>(rank)]);
    return attempt.ok() && attempt->error == ECONNREFUSED;
  }

  Result<std::vector<std::string>> AllGather(const Exchange& exchange, std::string_view mine) override {
    YALI_ASSIGN(Gathered gathered, Participant::Run(star_, {exchange, mine, std::nullopt}));
    return std::move(gathered.data);
  }

  Result<Fd> BroadcastDescriptor(const Exchange& exchange, int root, int fd) override {
    const std::string name = fmt::format("{} (a descriptor from rank {})", exchange.name, root);
    YALI_ASSIGN(std::vector<Fd> one,
                Pass({name, exchange.deadline}, rank_ == root ? std::optional(fd) : std::nullopt, 1));
    return std::move(one[0]);
  }

  Result<std::vector<Fd>> AllGatherDescriptors(const Exchange& exchange, int fd) override {
    const std::string name = fmt::format("{} (descriptors)", exchange.name);
    return Pass({name, exchange.deadline}, fd, static_cast<size_t>(size_));
  }

  void Observe(Observer observer) override {
    star_.Call([&](Star& star) { star.ledger().Observe(std::move(observer)); });
  }

  void Fail(const Status& status) override {
    if (!status.ok()) star_.Post([status](Star& star) { star.ledger().RecordFailure(status); });
  }

  void Tell(std::vector<int> ranks, std::string letter, std::shared_ptr<void> receipt) override {
    star_.Post([ranks = std::move(ranks), letter = std::move(letter), receipt = std::move(receipt)](Star& star) {
      star.Tell(ranks, letter, receipt);
    });
  }

  void Deposit(int rank, std::string letter) override {
    star_.Post([rank, letter = std::move(letter)](Star& star) { star.Deposit(rank, letter); });
  }

 private:
  Result<std::vector<Fd>> Pass(const Exchange& exchange, std::optional<int> fd, size_t expected) {
    if (!one_host_) return Error(Code::kUnsupported, "{}: the ranks are on several hosts", exchange.name);
    YALI_ASSIGN(Gathered gathered, Participant::Run(star_, {exchange, {}, fd}));
    if (gathered.descriptors.size() != expected) {
      return Error(Code::kInvalidArgument, "{}: there are only {} ranks", exchange.name, size_);
    }
    return std::move(gathered.descriptors);
  }

  int rank_;
  int size_;
  bool one_host_;
  Lineage lineage_;
  std::vector<Address> addresses_;
  OnService<Star> star_;
};

}  // namespace

Result<std::unique_ptr<Links>> StartLinks(LinkPlan plan, const Deadline& deadline) {
  std::shared_ptr<Service> service = std::move(plan.service);
  std::unique_ptr<Links> links = std::make_unique<StarLinks>(std::move(service), std::move(plan));
  YALI_TRY(links->Barrier({"init", deadline}));
  return links;
}

void Links::TellAll(std::string letter) {
  std::vector<int> ranks(static_cast<size_t>(size()));
  std::iota(ranks.begin(), ranks.end(), 0);
  Tell(std::move(ranks), std::move(letter));
}

Result<std::unique_ptr<Links>> Links::Open(Bootstrap& first, const Deadline& deadline) {
  YALI_ASSIGN(LinkPlan plan, PlanLinks(first, deadline));
  return StartLinks(std::move(plan), deadline);
}

}  // namespace yali
