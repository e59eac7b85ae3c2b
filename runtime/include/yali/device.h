/** @file
 * The host side of the device API: it gives the view that your kernels take, and the addresses of peers' heap memory.
 * It is C99 and needs no CUDA header. Kernels include `<yali/device.cuh>`. */
#ifndef YALI_DEVICE_H_
#define YALI_DEVICE_H_

#include <stdint.h>

#include "yali.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The most ranks in a view. */
#define YALI_VIEW_MAX_RANKS 32

/** How many separate barriers a communicator has, beside the one for whole grids. */
#define YALI_VIEW_BARRIERS 1024

/* Both structs are compiled into programs' kernels, so their layouts never change. A new field takes the place of
 * reserved words, which are zero until then. */

/* Only <yali/device.cuh> uses this, to end long waits. It lies in the rank's GPU memory, and points to host memory. */
typedef struct {
  uint64_t timeoutNanoseconds;
  uint32_t* abort;
  const uint32_t* anyGone;
  const char* presence; /**< The uint32_t at presence + r * presenceStride is set once rank r exits or dies. */
  uint64_t presenceStride;
  uint64_t* fault;          /**< A yaliResult_t, and from bit 32 a bit for each rank that it concerns. */
  const uint32_t* released; /**< While this is 0, a kernel that has failed must not end. */
  uint64_t failedAt;        /**< The GPU's clock at this rank's first failure in a kernel, or 0. */
  uint32_t blocksArrived;   /**< Counts the blocks that have reached GridBarrier. */
  uint32_t unused;
  const uint32_t* hostClock; /**< Hundredths of a second in which the process has run, or NULL. */
  uint32_t reserved[12];
} yaliDeviceState;

/** Pass it to kernels by value. It stays valid as the heap grows, until the communicator is destroyed. */
typedef struct {
  /** This rank's number. */
  int rank;
  /** The number of ranks. */
  int size;
  uint32_t reachable; /**< Bit r is set if rank r's heap is mapped here. The rank's own always is. */
  uint32_t oneGpu;    /**< Not 0 if all ranks, and all that they share, are on one GPU. */
  /** A block from yaliMemAlloc is at the same offset from each base. NULL for a rank that is not reachable. */
  char* heapBases[YALI_VIEW_MAX_RANKS];
  uint64_t heapLimit; /**< No offset reaches this. */

  /** Only `<yali/device.cuh>` uses this field and those after it. Rank r's barrier words start at barrierWords + r *
   * barrierStride. */
  yaliDeviceState* state;
  char* barrierWords;
  uint64_t barrierStride;
  uint64_t reserved[10];
} yaliDeviceView;

/** The first call on a communicator is collective, like yaliMemAlloc. It takes 257 KiB of the heap, and cannot be made
 * during graph capture. Later calls only copy the view. A communicator on the host, or on several hosts, gives
 * yaliUnsupported, and does not fail. */
yaliResult_t yaliCommGetDeviceView(yaliComm_t comm, yaliDeviceView* view);

/** Gives this rank's address of `peer`'s copy of `pointer`, which points into memory from yaliMemAlloc. It gives NULL,
 * and yaliSuccess, if that peer is not reachable. Memory outside the heap gives yaliInvalidArgument. The call works on
 * the host too, is not collective, and never fails `comm`. */
yaliResult_t yaliMemGetPeerPointer(yaliComm_t comm, const void* pointer, int peer, void** peerPointer);

#ifdef __cplusplus
}
#endif

#endif /* YALI_DEVICE_H_ */
