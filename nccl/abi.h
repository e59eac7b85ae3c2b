// The binary interface of NCCL 2.28, as far as this layer has it. Programs are built with NCCL's own header.
#ifndef YALI_NCCL_ABI_H_
#define YALI_NCCL_ABI_H_

#include <yali/yali.h>

#include <climits>

namespace yali::nccl {

enum class Outcome : int {
  kSuccess,
  kCudaError,
  kSystemError,
  kInternalError,
  kInvalidArgument,
  kInvalidUsage,
  kRemoteError,
  kInProgress,
};

using Handle = struct Opaque*;

constexpr unsigned kConfigMagic = 0xcafebeef;
constexpr int kUnset = INT_MIN;
// How ncclConfig_t begins. The fields that follow tune NCCL's own kernels and networks.
struct Config {
  size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
};

constexpr int kShrinkAbort = 1;
constexpr int kScalarOnDevice = 0;
constexpr int kScalarOnHost = 1;

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
// Ids, types, ops and streams have the same layouts and numbers as Yali's.
extern "C" {
Outcome ncclGetVersion(int* version);
const char* ncclGetErrorString(Outcome outcome);
const char* ncclGetLastError(Handle comm);
void ncclResetDebugInit();

Outcome ncclGetUniqueId(yaliUniqueId* id);
Outcome ncclCommInitRank(Handle* comm, int size, yaliUniqueId id, int rank);
Outcome ncclCommInitRankConfig(Handle* comm, int size, yaliUniqueId id, int rank, const Config* config);
Outcome ncclCommInitRankScalable(Handle* comm, int size, int rank, int id_count, const yaliUniqueId* ids,
                                 const Config* config);
Outcome ncclCommInitAll(Handle* comms, int size, const int* devices);
Outcome ncclCommSplit(Handle comm, int color, int key, Handle* child, const Config* config);
Outcome ncclCommShrink(Handle comm, const int* exclude, int count, Handle* child, const Config* config, int flags);

Outcome ncclCommFinalize(Handle comm);
Outcome ncclCommDestroy(Handle comm);
Outcome ncclCommAbort(Handle comm);
Outcome ncclCommRevoke(Handle comm, int flags);

Outcome ncclCommGetAsyncError(Handle comm, Outcome* state);
Outcome ncclCommCount(Handle comm, int* size);
Outcome ncclCommUserRank(Handle comm, int* rank);
Outcome ncclCommCuDevice(Handle comm, int* device);

Outcome ncclMemAlloc(void** pointer, size_t bytes);
Outcome ncclMemFree(void* pointer);
Outcome ncclCommRegister(Handle comm, void* buffer, size_t bytes, void** ticket);
Outcome ncclCommDeregister(Handle comm, void* ticket);
Outcome ncclCommWindowRegister(Handle comm, void* buffer, size_t bytes, void** window, int flags);
Outcome ncclCommWindowDeregister(Handle comm, void* window);
Outcome ncclDevCommCreate(Handle comm, const void* requirements, void* device_comm);
Outcome ncclDevCommDestroy(Handle comm, const void* device_comm);

Outcome ncclRedOpCreatePreMulSum(yaliRedOp_t* op, const void* scalar, yaliDataType_t type, int residence, Handle comm);
Outcome ncclRedOpDestroy(yaliRedOp_t op, Handle comm);

Outcome ncclAllReduce(const void* send, void* recv, size_t count, yaliDataType_t type, yaliRedOp_t op, Handle comm,
                      yaliStream_t stream);
Outcome ncclReduce(const void* send, void* recv, size_t count, yaliDataType_t type, yaliRedOp_t op, int root,
                   Handle comm, yaliStream_t stream);
Outcome ncclReduceScatter(const void* send, void* recv, size_t count, yaliDataType_t type, yaliRedOp_t op, Handle comm,
                          yaliStream_t stream);
Outcome ncclAllGather(const void* send, void* recv, size_t count, yaliDataType_t type, Handle comm,
                      yaliStream_t stream);
Outcome ncclBroadcast(const void* send, void* recv, size_t count, yaliDataType_t type, int root, Handle comm,
                      yaliStream_t stream);
Outcome ncclBcast(void* buffer, size_t count, yaliDataType_t type, int root, Handle comm, yaliStream_t stream);
Outcome ncclAlltoAll(const void* send, void* recv, size_t count, yaliDataType_t type, Handle comm, yaliStream_t stream);
Outcome ncclGather(const void* send, void* recv, size_t count, yaliDataType_t type, int root, Handle comm,
                   yaliStream_t stream);
Outcome ncclScatter(const void* send, void* recv, size_t count, yaliDataType_t type, int root, Handle comm,
                    yaliStream_t stream);
Outcome ncclSend(const void* send, size_t count, yaliDataType_t type, int peer, Handle comm, yaliStream_t stream);
Outcome ncclRecv(void* recv, size_t count, yaliDataType_t type, int peer, Handle comm, yaliStream_t stream);

Outcome ncclGroupStart();
Outcome ncclGroupEnd();
Outcome ncclGroupSimulateEnd(void* estimate);
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace yali::nccl

#endif  // YALI_NCCL_ABI_H_
