// NCCL's API: making, asking and ending communicators.
#include "base/thread.h"
#include "nccl/comm.h"
#include "nccl/group.h"
#include "nccl/settings.h"

namespace yali::nccl {
namespace {

Status Publish(const char* function, const SharedComm& comm, Handle* handle) {
  YALI_ASSIGN(void* const ticket, Comms().Add(function, comm));
  *handle = static_cast<Handle>(ticket);
  return {};
}

// As in NCCL, the handle is there before a group's end or the background thread has made the communicator.
Status Join(const char* function, Handle* handle, int size, const yaliUniqueId& id, int rank, int device,
            bool blocking) {
  YALI_ASSIGN(const SharedComm comm, Comm::Make(device, blocking));
  const auto init = [=] {
    const yaliConfig config = ConfigFor(device);
    return Group::Then(yaliCommInitRank(&comm->inner(), size, id, rank, &config), [comm](const Status& ran) {
      comm->Started(ran);
      return Status();
    });
  };
  if (blocking) {
    YALI_TRY(init());
  } else {
    // Nothing can interrupt an init, so an abort leaves the thread to free what it has made.
    YALI_ASSIGN(std::thread thread, StartThreadWithoutSignals([init] { Guard(init); }));
    thread.detach();
  }
  return Publish(function, comm, handle);
}

Outcome InitRank(const char* function, Handle* handle, int size, int rank, int id_count, const yaliUniqueId* ids,
                 const Config* config) {
  bool blocking = true;
  const Outcome outcome = Group::Member([&]() -> Status {
    YALI_TRY(NotNull(function, "the pointer for the communicator", handle));
    *handle = nullptr;
    YALI_TRY(NotNull(function, "the array of ids", ids));
    if (size < 1 || size > kMaxRanks || rank < 0 || rank >= size || id_count < 1 || id_count > size) {
      return Refuse(Code::kInvalidArgument, "{}: there cannot be a rank {} of {}, with {} id(s); the limit is {} ranks",
                    function, rank, size, id_count, kMaxRanks);
    }
    YALI_ASSIGN(blocking, ReadBlocking(function, config, true));
    YALI_ASSIGN(const int device, CurrentDevice());
    return Join(function, handle, size, ids[0], rank, device, blocking);
  });
  return outcome == Outcome::kSuccess && !blocking ? Group::InProgress() : outcome;
}

// `make` splits or shrinks the parent. The child has its parent's hold, and may be none.
template <typename Make>
Outcome Derive(const char* function, Handle handle, Handle* made, const Config* config, const Make& make) {
  return Group::Member([&]() -> Status {
    YALI_TRY(NotNull(function, "the pointer for the new communicator", made));
    YALI_ASSIGN(const SharedComm parent, Find(function, handle));
    *made = nullptr;
    YALI_TRY(parent->CheckStarted(function));
    YALI_ASSIGN(const bool blocking, ReadBlocking(function, config, parent->blocking()));
    YALI_ASSIGN(const SharedComm child, Comm::Make(parent->device(), blocking));
    return Group::Then(make(*parent, &child->inner()), [function, parent, child, made](const Status& ran) {
      child->Started(ran);
      return child->inner() != nullptr ? Publish(function, child, made) : Status();
    });
  });
}

Outcome Ask(const char* function, Handle handle, int* answer, int (*question)(yaliComm_t)) {
  return Guard([&]() -> Status {
    YALI_ASSIGN(const SharedComm comm, Find(function, handle));
    YALI_TRY(NotNull(function, "the pointer for the answer", answer));
    YALI_TRY(comm->CheckStarted(function));
    *answer = question(comm->inner());
    return {};
  });
}

// NCCL's calls that end a communicator all take NULL.
template <typename Body>
Outcome Ending(const char* function, Handle handle, const Body& body) {
  return Group::Member([&]() -> Status {
    if (handle == nullptr) return {};
    YALI_ASSIGN(const SharedComm comm, Find(function, handle));
    return body(comm);
  });
}

}  // namespace

Outcome ncclGetUniqueId(yaliUniqueId* id) {
  return Guard([&] { return StatusOf(yaliGetUniqueId(id)); });
}

Outcome ncclCommInitRank(Handle* comm, int size, yaliUniqueId id, int rank) {
  return InitRank(__func__, comm, size, rank, 1, &id, nullptr);
}

Outcome ncclCommInitRankConfig(Handle* comm, int size, yaliUniqueId id, int rank, const Config* config) {
  return InitRank(__func__, comm, size, rank, 1, &id, config);
}

Outcome ncclCommInitRankScalable(Handle* comm, int size, int rank, int id_count, const yaliUniqueId* ids,
                                 const Config* config) {
  return InitRank(__func__, comm, size, rank, id_count, ids, config);
}

Outcome ncclCommInitAll(Handle* comms, int size, const int* devices) {
  static constexpr const char* kName = "ncclCommInitAll";
  return Group::Member([&]() -> Status {
    YALI_TRY(NotNull(kName, "the array for the communicators", comms));
    if (size < 1 || size > kMaxRanks) {
      return Refuse(Code::kInvalidArgument, "{}: {} is not a number of ranks from 1 to {}", kName, size, kMaxRanks);
    }
    std::fill_n(comms, size, nullptr);
    std::vector<SharedComm> made(size);
    const bool on_host = ReadOnHost();
    for (int rank = 0; rank < size; ++rank) {
      const int device = devices != nullptr ? devices[rank] : rank;
      if (device < 0) return Refuse(Code::kInvalidArgument, "{}: {} is not a GPU's number", kName, device);
      YALI_ASSIGN(made[rank], Comm::Make(on_host ? YALI_DEVICE_HOST : device, true));
    }
    yaliUniqueId id;
    YALI_TRY(StatusOf(yaliGetUniqueId(&id)));
    YALI_TRY(StatusOf(yaliGroupStart()));
    for (int rank = 0; rank < size; ++rank) {
      const yaliConfig config = ConfigFor(made[rank]->device());
      yaliCommInitRank(&made[rank]->inner(), size, id, rank, &config);  // The group's end repeats a failure.
    }
    return Group::Then(yaliGroupEnd(), [made, comms](const Status& ran) -> Status {
      for (size_t rank = 0; rank < made.size() && made[rank]->inner() != nullptr; ++rank) {
        made[rank]->Started(ran);
        YALI_TRY(Publish(kName, made[rank], &comms[rank]));
      }
      return {};
    });
  });
}

Outcome ncclCommSplit(Handle comm, int color, int key, Handle* child, const Config* config) {
  return Derive(__func__, comm, child, config, [&](Comm& parent, yaliComm_t* made) {
    return yaliCommSplit(parent.inner(), color, key, made, nullptr);
  });
}

Outcome ncclCommShrink(Handle comm, const int* exclude, int count, Handle* child, const Config* config, int flags) {
  if (flags != 0 && flags != kShrinkAbort) {
    return Group::Member([&] { return Refuse(Code::kInvalidArgument, "ncclCommShrink: {} is not a flag", flags); });
  }
  return Derive(__func__, comm, child, config, [&](Comm& parent, yaliComm_t* made) {
    if (flags == kShrinkAbort) parent.Interrupt();
    return yaliCommShrink(parent.inner(), exclude, count, made, nullptr);
  });
}

Outcome ncclCommFinalize(Handle comm) {
  bool in_progress = false;
  const Outcome outcome = Ending(__func__, comm, [&](const SharedComm& found) -> Status {
    YALI_TRY(found->CheckRunning("ncclCommFinalize"));
    found->Finalize();
    in_progress = found->InProgress();
    return found->blocking() ? Group::Finally([found] { return found->Flush(); }) : Status();
  });
  return outcome == Outcome::kSuccess && in_progress ? Group::InProgress() : outcome;
}

// Freeing a communicator whose call has failed would let the stream drain, so that takes an abort.
Outcome ncclCommDestroy(Handle comm) {
  return Ending(__func__, comm, [comm](const SharedComm& found) {
    return Group::Finally([comm, found]() -> Status {
      const Status status = found->Flush();
      if (status.ok()) Comms().Take(comm);
      return status.Within("ncclCommDestroy leaves a failed communicator to ncclCommAbort");
    });
  });
}

// With nothing outstanding it only leaves, so that slower peers finish the last call.
Outcome ncclCommAbort(Handle comm) {
  return Ending(__func__, comm, [comm](const SharedComm& found) {
    Comms().Take(comm);
    if (found->MayBeBusy()) found->Interrupt();
    return Group::Finally([found] { return Status(); });
  });
}

Outcome ncclCommRevoke(Handle comm, int flags) {
  return Ending(__func__, comm, [flags](const SharedComm& found) -> Status {
    if (flags != 0) return Refuse(Code::kInvalidArgument, "ncclCommRevoke: the flags are {}, not 0", flags);
    YALI_TRY(found->CheckRunning("ncclCommRevoke"));
    found->Revoke();
    return Group::Finally([found] { return found->Flush(); });
  });
}

Outcome ncclCommGetAsyncError(Handle comm, Outcome* state) {
  return Guard([&]() -> Status {
    YALI_ASSIGN(const SharedComm found, Find("ncclCommGetAsyncError", comm));
    YALI_TRY(NotNull("ncclCommGetAsyncError", "the pointer for the answer", state));
    // In this order, or an init that fails between the two would pass for a success.
    const bool in_progress = found->InProgress();
    *state = LastError::Keep(found->Failure());
    if (*state == Outcome::kSuccess && in_progress) *state = Outcome::kInProgress;
    return {};
  });
}

Outcome ncclCommCount(Handle comm, int* size) { return Ask(__func__, comm, size, yaliCommSize); }
Outcome ncclCommUserRank(Handle comm, int* rank) { return Ask(__func__, comm, rank, yaliCommRank); }
Outcome ncclCommCuDevice(Handle comm, int* device) { return Ask(__func__, comm, device, yaliCommDevice); }

}  // namespace yali::nccl
