/* NVLS multicast: one address that stands for memory on several GPUs. Through it a kernel stores to all of them, or
 * loads their sum, and an NVSwitch does the work (see <yali/multicast.cuh>). This has never run on NVSwitch.
 *
 * Either connect ranks of a communicator with yaliMulticastConnect, or take the steps yourself: one process creates and
 * serializes; the others deserialize; all add their device; all bind; all meet at a barrier of yours.
 *
 * This is C99. A host-only build of Yali has none of these functions. Use a handle from one thread at a time.
 * yaliGetLastError(NULL) has the message of a failure; for yaliMulticastConnect, pass it the communicator. */
#ifndef YALI_MULTICAST_H_
#define YALI_MULTICAST_H_

#include "yali.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One GPU's hold on a multicast object. A process with several GPUs has a handle for each. */
typedef struct YaliMulticast* yaliMulticast_t;

/* Copy it to other processes as plain bytes. Whoever has it can reach the object's memory. */
typedef struct {
  char bytes[64];
} yaliMulticastTicket;

/* Pass it to kernels by value. */
typedef struct {
  void* local;     /* This GPU's memory, for ordinary loads and stores. */
  void* multicast; /* The same place on all GPUs, for multimem instructions only. */
  size_t bytes;
} yaliMulticastView;

/* What offsets, sizes and addresses must be multiples of, and should be for speed. Either pointer may be NULL.
 * yaliUnsupported if GPU `device` has no multicast. */
yaliResult_t yaliMulticastGetGranularity(int device, int devices, size_t* minimum, size_t* recommended);

/* An object for 2 to 32 GPUs, with room for `bytes` on each: at most 1 TiB, rounded up to the least granularity. */
yaliResult_t yaliMulticastCreate(yaliMulticast_t* multicast, int device, size_t bytes, int devices);
yaliResult_t yaliMulticastGetSize(yaliMulticast_t multicast, size_t* bytes, int* devices);

/* The ticket is good on this host and in this network namespace, any number of times, until `multicast` is destroyed.
 * For that long a thread of Yali's hands the object to those who show it. */
yaliResult_t yaliMulticastSerialize(yaliMulticast_t multicast, yaliMulticastTicket* ticket);
yaliResult_t yaliMulticastDeserialize(yaliMulticast_t* multicast, int device, const yaliMulticastTicket* ticket);

/* Adds the handle's GPU, for the life of the object. */
yaliResult_t yaliMulticastAddDevice(yaliMulticast_t multicast);

/* Puts `bytes` of this GPU's memory at `offset` in the object. It waits until all GPUs have been added, for at most
 * YALI_TIMEOUT. Use view->multicast only once every GPU has bound that range.
 *
 * `memory` is from cuMemCreate, shareable, and stays mapped while it is bound; memory from cudaMalloc is refused.
 * With NULL, Yali allocates it, does not clear it, and rounds `bytes` up. */
yaliResult_t yaliMulticastBind(yaliMulticast_t multicast, size_t offset, void* memory, size_t bytes,
                               yaliMulticastView* view);
/* Frees the memory if Yali allocated it. No kernel on any GPU may still use the range. */
yaliResult_t yaliMulticastUnbind(yaliMulticast_t multicast, const yaliMulticastView* view);

/* Makes an object among the `count` ranks in `ranks`, adds their GPUs, and binds `bytes` at offset 0 on each, with
 * `memory` as above. If `view` is NULL, this rank binds nothing yet.
 *
 * EVERY rank of `comm` calls it, with the same set of ranks and the same size; one that is not listed gets NULL and an
 * empty view. It succeeds on all or on none, and unless a rank is gone or late, `comm` stays usable. The object may
 * outlive `comm`. */
yaliResult_t yaliMulticastConnect(yaliComm_t comm, const int* ranks, int count, void* memory, size_t bytes,
                                  yaliMulticast_t* multicast, yaliMulticastView* view);

/* Unbinds all that this handle has bound. It waits for no kernel and no peer. NULL is fine. */
yaliResult_t yaliMulticastDestroy(yaliMulticast_t multicast);

#ifdef __cplusplus
}
#endif

#endif /* YALI_MULTICAST_H_ */
