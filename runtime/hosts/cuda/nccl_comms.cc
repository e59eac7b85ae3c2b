#include "runtime/hosts/cuda/nccl_comms.h"

#include <algorithm>
#include <cstdlib>

#include "base/thread.h"
#include "bootstrap/fork_guard.h"

namespace yali {
namespace {

constexpr double kEndingSeconds = 10;
// CUDA lets go of what a graph owns a little after the graph has been destroyed.
constexpr double kGraphSeconds = 0.5;

}  // namespace

// The process's, and never destroyed. It keeps each of them until its thread has been joined.
struct NcclComms::Ending {
  List Unfinished() {
    const std::lock_guard lock(mutex);
    std::erase_if(list, [](const auto& comms) { return !comms->Running(); });
    return list;
  }

  const ProcessMark mark;
  std::mutex mutex;
  List list;
};

// The handler comes after those of NCCL and its CUDA runtime, and so runs before them.
NcclComms::Ending& NcclComms::Endings() {
  static Ending* const kEnding = [] {
    (void)std::atexit([] {
      if (!Endings().mark.inherited()) AwaitAll(Endings().Unfinished());
    });
    return new Ending();
  }();
  return *kEnding;
}

Status NcclComms::NoteCapture(cudaStream_t stream) {
  constexpr const char* kWhat = "mark the graph";
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  YALI_TRY(Check(Cu().StreamGetCaptureInfo(stream, &status, &id, &graph, nullptr, nullptr), "use the stream"));
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE || std::exchange(last_capture_, id) == id) return {};
  auto copy = std::make_unique<std::shared_ptr<char>>(token_);
  const auto drop = [](void* owned) { delete static_cast<std::shared_ptr<char>*>(owned); };
  cudaUserObject_t object = nullptr;
  YALI_TRY(Check(cudaUserObjectCreate(&object, copy.get(), drop, 1, cudaUserObjectNoDestructorSync), kWhat));
  std::ignore = copy.release();
  const Cleanup release([object] { (void)cudaUserObjectRelease(object); });
  return Check(cudaGraphRetainUserObject(graph, object), kWhat);
}

void NcclComms::StartEnding(bool abort) {
  Ending& ending = Endings();
  const std::scoped_lock lock(ending.mutex, thread_mutex_);
  if (started_) return;
  ending.list.push_back(shared_from_this());
  Result<std::thread> thread = StartThreadWithoutSignals([this, abort] {
    End(abort);
    ended_ = true;
  });
  if (!thread.ok()) return ending.list.pop_back();
  thread_ = std::move(*thread);
  started_ = true;
}

void NcclComms::End(bool abort) {
  const SettingUp scope(gpu_);
  const std::lock_guard lock(mutex_);
  (void)nccl_.group_start();
  for (NcclLibrary::Comm comm : std::exchange(all_, {})) (void)(abort ? nccl_.abort : nccl_.destroy)(comm);
  // The abort flags are set now. This lets NCCL's own threads see them before a stream goes on.
  if (abort) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  halted_ = abort;
  (void)nccl_.group_end();
}

bool NcclComms::Running() {
  const std::lock_guard lock(thread_mutex_);
  if (ended_ && thread_.joinable()) thread_.join();
  return thread_.joinable();
}

void NcclComms::AwaitAll(const List& list) {
  const Deadline patience(kEndingSeconds);
  const auto will_end = [&](const auto& comms) {
    return comms->Running() && (comms->token_.use_count() == 1 || patience.Elapsed() < kGraphSeconds);
  };
  while (!patience.Passed() && std::ranges::any_of(list, will_end)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  Endings().Unfinished();
}

}  // namespace yali
