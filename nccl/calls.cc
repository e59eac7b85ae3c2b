// NCCL's API: collectives, sends and receives, their ops, and groups of them.
#include "nccl/comm.h"
#include "nccl/group.h"

namespace yali::nccl {
namespace {

// `function` is Yali's, which takes the same arguments.
template <typename Function, typename... Args>
Outcome Call(const char* name, Handle handle, yaliStream_t stream, Function function, Args... args) {
  return Group::Member([&]() -> Status {
    YALI_ASSIGN(const SharedComm comm, Find(name, handle));
    YALI_TRY(comm->CheckRunning(name));
    comm->BeginCall();
    return Group::Then(function(args..., comm->inner(), stream), [comm, stream](const Status& ran) {
      comm->EndCall(stream, !ran.ok());
      return Status();
    });
  });
}

}  // namespace

Outcome ncclAllReduce(const void* send, void* recv, size_t count, yaliDataType_t type, yaliRedOp_t op, Handle comm,
                      yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliAllReduce, send, recv, count, type, op);
}

Outcome ncclReduce(const void* send, void* recv, size_t count, yaliDataType_t type, yaliRedOp_t op, int root,
                   Handle comm, yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliReduce, send, recv, count, type, op, root);
}

Outcome ncclReduceScatter(const void* send, void* recv, size_t count, yaliDataType_t type, yaliRedOp_t op, Handle comm,
                          yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliReduceScatter, send, recv, count, type, op);
}

Outcome ncclAllGather(const void* send, void* recv, size_t count, yaliDataType_t type, Handle comm,
                      yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliAllGather, send, recv, count, type);
}

Outcome ncclBroadcast(const void* send, void* recv, size_t count, yaliDataType_t type, int root, Handle comm,
                      yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliBroadcast, send, recv, count, type, root);
}

Outcome ncclBcast(void* buffer, size_t count, yaliDataType_t type, int root, Handle comm, yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliBroadcast, static_cast<const void*>(buffer), buffer, count, type, root);
}

Outcome ncclAlltoAll(const void* send, void* recv, size_t count, yaliDataType_t type, Handle comm,
                     yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliAllToAll, send, recv, count, type);
}

Outcome ncclGather(const void* send, void* recv, size_t count, yaliDataType_t type, int root, Handle comm,
                   yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliGather, send, recv, count, type, root);
}

Outcome ncclScatter(const void* send, void* recv, size_t count, yaliDataType_t type, int root, Handle comm,
                    yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliScatter, send, recv, count, type, root);
}

Outcome ncclSend(const void* send, size_t count, yaliDataType_t type, int peer, Handle comm, yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliSend, send, count, type, peer);
}

Outcome ncclRecv(void* recv, size_t count, yaliDataType_t type, int peer, Handle comm, yaliStream_t stream) {
  return Call(__func__, comm, stream, yaliRecv, recv, count, type, peer);
}

Outcome ncclRedOpCreatePreMulSum(yaliRedOp_t* op, const void* scalar, yaliDataType_t type, int residence, Handle comm) {
  constexpr const char* kName = "ncclRedOpCreatePreMulSum";
  return Guard([&]() -> Status {
    YALI_ASSIGN(const SharedComm found, Find(kName, comm));
    YALI_TRY(found->CheckStarted(kName));
    if (residence != kScalarOnDevice && residence != kScalarOnHost) {
      return Refuse(Code::kInvalidArgument, "{}: {} is not a scalar's residence", kName, residence);
    }
    return StatusOf(yaliRedOpCreatePreMulSum(op, scalar, type, residence == kScalarOnDevice ? 1 : 0, found->inner()));
  });
}

Outcome ncclRedOpDestroy(yaliRedOp_t op, Handle comm) {
  return Guard([&]() -> Status {
    YALI_ASSIGN(const SharedComm found, Find("ncclRedOpDestroy", comm));
    YALI_TRY(found->CheckStarted("ncclRedOpDestroy"));
    return StatusOf(yaliRedOpDestroy(op, found->inner()));
  });
}

Outcome ncclGroupStart() { return Guard(Group::Start); }

Outcome ncclGroupEnd() {
  bool in_progress = false;
  const Outcome outcome = Guard([&] { return Group::End(in_progress); });
  return outcome == Outcome::kSuccess && in_progress ? Outcome::kInProgress : outcome;
}

// Yali cannot drop a group's calls, and to run them here would be to do what the program asked not to.
Outcome ncclGroupSimulateEnd(void* /*estimate*/) {
  return Guard([] {
    return Refuse(Code::kUnsupported,
                  "ncclGroupSimulateEnd: Yali cannot estimate a group's time; the group stays open");
  });
}

}  // namespace yali::nccl
