/** @file
 * Gives your own kernels pointers to the cudaMalloc memory of other ranks on the same host. `<yali/ipc.cuh>` is another
 * name for this header.
 *
 * A pointer may lie anywhere in an allocation, and any number of buffers may share one. A process opens each allocation
 * once, and closes it with its last import, whether that came from these calls or from yaliMemRegister. Managed,
 * pinned, pageable, VMM and cudaMallocAsync memory is refused. GPUs without peer access get an error, and
 * YALI_DISABLE_IPC has no effect.
 *
 * The two exchanges are collective. Each first synchronises the device, with no time-out, so what any rank wrote before
 * is visible to every rank afterwards. It returns 0 on success. On failure it undoes its work, and returns -1 on every
 * rank. A rank's own entries are its own pointers, and those for ranks on other hosts are NULL.
 *
 * Close an import only after the kernels that use it have finished. Closing waits for no peer. Free a buffer only after
 * its peers have closed it: close, then yaliMPCommBarrier, then cudaFree. */
#ifndef YALI_IPC_H_
#define YALI_IPC_H_

#include <yali/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A handle is plain bytes, so the program may send it to a peer by any means. */
typedef struct YaliIpcHandle {
  cudaIpcMemHandle_t handle; /**< The handle of the whole allocation. */
  size_t size;
  int srcRank;   /**< The exporter's rank in the YaliMPComm that its process created last, or -1. */
  size_t offset; /**< The offset of the buffer in the allocation. */
} YaliIpcHandle;

/** The handles of one YaliRing, for programs that send the handles themselves. */
typedef struct YaliRingIpcHandles {
  cudaIpcMemHandle_t sequenceHandle;
  cudaIpcMemHandle_t gatingHandle;
  cudaIpcMemHandle_t dataHandle;
  size_t sequenceBytes;
  size_t gatingBytes;
  size_t dataBytes;
  int capacity;
  int valid;
} YaliRingIpcHandles;

/** The program's ring buffer for one lane. `gating` points to a single word. The lane is empty if `capacity` is 0, or
 * if all three pointers are NULL. */
typedef struct YaliRing {
  uint64_t* sequence;
  uint64_t* gating;
  char* data;
  int capacity;
  size_t sequenceBytes;
  size_t dataBytes;
} YaliRing;

/** The most lanes in one yaliIpcExchangeRingBuffers. */
#define YALI_IPC_MAX_LANES 2048

/** Makes the handle of one buffer. It needs no communicator, and orders no memory. Memory that is not from cudaMalloc
 * gives cudaErrorInvalidValue. yaliMPCommGetErrorMessage(NULL) explains a failure of this call and the next two. */
cudaError_t yaliIpcExport(void* devPtr, size_t size, YaliIpcHandle* handle);

/** Maps the buffer to the current device. In the exporter's own process, the result is the original pointer. */
cudaError_t yaliIpcImport(const YaliIpcHandle* handle, void** devPtr);

/** Call this once for each yaliIpcImport. `devPtr` may be NULL. */
cudaError_t yaliIpcClose(void* devPtr);

/** Fills comm->peerHandles and comm->peerPtrs. Sizes may differ, and a rank may pass NULL with size 0. Pointers from
 * earlier exchanges stay valid until yaliIpcCloseAll. */
int yaliIpcExchangeBuffers(YaliMPComm* comm, void* localBuf, size_t size);

/** Closes the imports of every yaliIpcExchangeBuffers so far, and zeroes both arrays. It may be called twice. */
void yaliIpcCloseAll(YaliMPComm* comm);

/** `localRings` points to `numLanes` structs laid out as YaliRing. All ranks must pass the same `numLanes`. Each of the
 * three results is a host array indexed `rank * numLanes + lane`, with NULL for an empty lane. */
int yaliIpcExchangeRingBuffers(YaliMPComm* comm, const void* localRings, int numLanes, void*** peerSequence,
                               void*** peerGating, void*** peerData);

/** Closes the imports and frees the arrays. Passing NULL for all three arrays does nothing. */
void yaliIpcCloseRingBuffers(YaliMPComm* comm, int numLanes, void** peerSequence, void** peerGating, void** peerData);

#ifdef __cplusplus
}
#endif

#endif /* YALI_IPC_H_ */
