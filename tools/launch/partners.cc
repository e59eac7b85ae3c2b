// The launchers are the ranks of a small job of their own, on the bootstrap's links. Their rendezvous is over before
// the real ranks use its port.
#include "tools/launch/partners.h"

#include <sys/eventfd.h>

#include <cerrno>
#include <mutex>
#include <set>

#include "base/thread.h"
#include "bootstrap/address.h"
#include "bootstrap/join.h"
#include "bootstrap/secret.h"
#include "proto/launch.pb.h"
#include "tools/launch/text.h"

namespace yali::launch {
namespace {

constexpr double kRefusalSeconds = 10;
constexpr double kBeatSeconds = 0.25;
constexpr const char* kDone = "done";

// The ranks will complain of a bad variable.
Settings InheritedSettings() {
  const Result<Settings> settings = ReadSettings(ProcessEnvironment());
  return settings.ok() ? *settings : Settings();
}

Result<std::unique_ptr<Links>> JoinLaunchers(const Options& options, const std::string& secret,
                                             const Deadline& deadline) {
  Settings settings;
  settings.unique_id = "launchers of " + secret;
  settings.root = options.root;
  const Variables place{{"YALI_RANK", std::to_string(options.node_rank)},
                        {"YALI_WORLD_SIZE", std::to_string(options.nodes)}};
  const auto read = [&](const char* name) { return place.contains(name) ? place.at(name).c_str() : nullptr; };
  return JoinFromEnvironment(settings, read, deadline);
}

// A failure's message starts with its exit code.
Status Encode(const Options& options, const Verdict& verdict) {
  return Error(Code::kPeerFailed, "{} on node {} ({}): {}", verdict.exit_code, options.node_rank, HostName(),
               verdict.message.empty() ? "the launcher was ended" : verdict.message);
}

Verdict Decode(const Status& failure) {
  const std::string& text = failure.message();
  const size_t blank = text.find(' ');
  if (const std::optional<int> code = ToNumber(text.substr(0, blank))) return {*code, text.substr(blank + 1)};
  return {kExitLauncherFailed,
          "cannot meet the other hosts' launchers (each is named as the rank of its --node-rank): " + text};
}

Result<Place> TakePlace(Links& links, const Plan& plan, const std::string& secret, const Deadline& deadline) {
  wire::Launcher own;
  own.set_ranks(plan.options.ranks);
  own.set_master_port(plan.master_port.number);
  own.set_nonce(RandomBytes());
  YALI_ASSIGN(const std::vector<std::string> all, links.AllGather({"start", deadline}, own.SerializeAsString()));
  Place place;
  for (int node = 0; node < links.size(); ++node) {
    wire::Launcher one;
    if (!one.ParseFromString(all[node]) || one.ranks() < 1 || one.ranks() > kMaxRanks - place.size) {
      return Error(Code::kInvalidArgument, "{} the hosts have more than {} ranks in all", kExitUsage, kMaxRanks);
    }
    if (node == links.rank()) place.first_rank = place.size;
    place.size += one.ranks();
    if (node != 0) continue;
    // Without a secret of the user's, whoever overhears the nonce has the id.
    place.id = Hex(Sign(secret, {"id", one.nonce()}));
    place.run_id = Hex(Sign(secret, {"run id", one.nonce()}).substr(0, kNonceBytes));
    place.master_port = one.master_port();
  }
  YALI_ASSIGN(const RootName root, RootName::Parse(plan.options.root));
  place.master_address = root.name;
  return place;
}

}  // namespace

void TellPartners(const Options& options, const Verdict& refusal) {
  const Settings settings = InheritedSettings();
  const Deadline deadline(std::min(settings.timeout_seconds, kRefusalSeconds));
  SetLogLevel(LogLevel::kOff);
  if (auto links = JoinLaunchers(options, settings.unique_id, deadline); links.ok())
    (*links)->Fail(Encode(options, refusal));
}

// What the meeting's thread and the service thread leave for the loop. Node 0 and each other node show that they are
// there, and whether they are done, several times a second. Node 0 leaves first, when all are done.
class Partners::Line {
 public:
  explicit Line(const Plan& plan) : options_(plan.options), plan_(plan) {}
  ~Line() {
    if (links_ != nullptr) links_->Observe({});
  }

  void Meet() {
    const Deadline deadline(settings_.timeout_seconds);
    Result<std::unique_ptr<Links>> links = JoinLaunchers(options_, settings_.unique_id, deadline);
    Result<Place> place = links.ok() ? TakePlace(**links, plan_, settings_.unique_id, deadline) : links.status();
    if (place.ok()) {
      links_ = std::move(*links);
      heard_.assign(options_.nodes, Deadline(settings_.timeout_seconds + 2 * kBeatSeconds));
      links_->Observe({std::bind_front(&Line::OnGone, this),
                       [this](int, const Status& failure) { Report(Decode(failure)); },
                       std::bind_front(&Line::OnLetter, this), std::bind_front(&Line::Beat, this), kBeatSeconds});
    }
    Post([&] {
      meeting = false;
      if (place.ok()) met = *place;
    });
    if (!place.ok()) Report(Decode(place.status()));
  }

  void Fail(const Verdict& verdict) {
    if (!meeting && links_ != nullptr) links_->Fail(Encode(options_, verdict));
  }

  void Finish() {
    finished_ = true;
    options_.node_rank == 0 ? CountDone(0) : links_->Tell({0}, kDone);
  }

  const Fd bell{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<bool> meeting = true;
  std::mutex mutex;
  std::optional<Place> met;
  std::optional<Verdict> failure;
  bool all_done = false;

 private:
  void Post(const Callback& change) {
    const std::lock_guard lock(mutex);
    change();
    eventfd_write(bell.get(), 1);
  }

  void Report(const Verdict& verdict) {
    // Once all are done, the launchers go in any order, and that is no failure.
    Post([&] {
      if (!failure && !all_done) failure = verdict;
    });
  }

  void CountDone(int node) {
    Post([&] {
      done_.insert(node);
      all_done = std::ssize(done_) == options_.nodes;
    });
  }

  void OnGone(int node, bool goodbye) {
    if (node == 0 && goodbye && finished_) return Post([this] { all_done = true; });
    Report({kExitLauncherFailed, fmt::format("the launcher of node {} has died", node)});
  }

  void OnLetter(int node, const std::string& letter) {
    heard_[node] = Deadline(heard_[node].seconds());
    if (letter == kDone) CountDone(node);
  }

  void Beat() {
    const bool first = options_.node_rank == 0;
    first ? links_->TellAll({}) : links_->Tell({0}, finished_ ? kDone : "");
    for (int node = first ? 1 : 0; node < (first ? options_.nodes : 1); ++node) {
      if (!heard_[node].Passed()) continue;
      Report({kExitLauncherFailed, fmt::format("the launcher of node {} has not been heard from for {:g} s", node,
                                               settings_.timeout_seconds)});
    }
  }

  const Options& options_;
  const Plan& plan_;
  const Settings settings_ = InheritedSettings();
  std::unique_ptr<Links> links_;
  std::vector<Deadline> heard_;
  std::set<int> done_;
  std::atomic<bool> finished_ = false;
};

Partners::Partners(Loop& loop, const Plan& plan, Events events)
    : loop_(loop), events_(std::move(events)), line_(std::make_unique<Line>(plan)) {}

Partners::~Partners() {
  if (thread_.joinable()) thread_.join();
}

Status Partners::Start() {
  if (!line_->bell.valid()) return SystemError("cannot make an event descriptor", errno);
  watch_.emplace(loop_, line_->bell.get(), [this] { Deliver(); });
  YALI_ASSIGN(thread_, StartThreadWithoutSignals([this] { line_->Meet(); }));
  return {};
}

void Partners::Fail(const Verdict& verdict) { line_->Fail(verdict); }
void Partners::Finish() { line_->Finish(); }
bool Partners::meeting() const { return thread_.joinable() && line_->meeting; }

void Partners::Deliver() {
  eventfd_t rings = 0;
  eventfd_read(line_->bell.get(), &rings);
  std::unique_lock lock(line_->mutex);
  const std::optional<Place> met = std::exchange(line_->met, std::nullopt);
  const std::optional<Verdict> failure = line_->failure;
  const bool all_done = line_->all_done;
  lock.unlock();
  if (failure || all_done) {
    watch_->Stop();
    return failure ? events_.on_failure(*failure) : events_.on_all_done();
  }
  if (met) events_.on_met(*met);
}

}  // namespace yali::launch
