// What the layer has left to do once Yali has run a call: at once, or in a group, at the outermost ncclGroupEnd.
#ifndef YALI_NCCL_GROUP_H_
#define YALI_NCCL_GROUP_H_

#include <functional>
#include <memory>
#include <vector>

#include "nccl/errors.h"

namespace yali::nccl {

class Group {
 public:
  // It is given the first failure of the calls that Yali has just run, and returns its own.
  using Sequel = std::function<Status(const Status& ran)>;

  static Status Start() {
    if (Current() == nullptr) Current() = std::make_unique<Group>();
    YALI_TRY(StatusOf(yaliGroupStart()));
    ++Current()->depth_;
    return {};
  }

  static Status End(bool& in_progress) {
    if (Current() == nullptr) return Refuse(Code::kInvalidUsage, "ncclGroupEnd: this thread has no open group");
    Status ran = StatusOf(yaliGroupEnd());
    if (--Current()->depth_ != 0) return ran;
    const std::unique_ptr<Group> group = std::move(Current());
    group->Keep(ran);
    for (const auto* sequels : {&group->first_, &group->last_}) {
      for (const Sequel& sequel : *sequels) group->Keep(sequel(ran));
    }
    in_progress = group->in_progress_;
    return group->failure_;
  }

  static bool Open() { return Current() != nullptr; }

  // `result` is what Yali returned for the call, which in a group it has only checked.
  template <typename Function>
  static Status Then(yaliResult_t result, Function sequel) {
    const Status status = StatusOf(result);
    if (!Open() || !status.ok()) {
      const Status own = sequel(status);
      return status.ok() ? own : status;
    }
    Current()->first_.emplace_back(std::move(sequel));
    return {};
  }

  // For the end of a communicator, which comes after all else. Freeing one may wait for the whole GPU, and so for a
  // stream that the group has yet to release.
  static Status Finally(const std::function<Status()>& ending) {
    if (!Open()) return ending();
    Current()->last_.emplace_back([ending](const Status& /*ran*/) { return ending(); });
    return {};
  }

  // As Guard, for a call that belongs to the group, whose end then reports the failure again.
  template <typename Body>
  static Outcome Member(const Body& body) noexcept {
    return Guard([&] {
      Status status = body();
      if (Open()) Current()->Keep(status);
      return status;
    });
  }

  // What a call returns that has started something in the background. In a group, its end says so instead.
  static Outcome InProgress() {
    if (!Open()) return Outcome::kInProgress;
    Current()->in_progress_ = true;
    return Outcome::kSuccess;
  }

 private:
  static std::unique_ptr<Group>& Current() {
    thread_local std::unique_ptr<Group> current;
    return current;
  }

  void Keep(const Status& status) {
    if (failure_.ok()) failure_ = status;
  }

  int depth_ = 0;
  bool in_progress_ = false;
  std::vector<Sequel> first_;
  std::vector<Sequel> last_;
  Status failure_;
};

}  // namespace yali::nccl

#endif  // YALI_NCCL_GROUP_H_
