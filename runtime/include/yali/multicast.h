/** @file
 * NVLS multicast: one address that stands for memory on several GPUs. Through that address a kernel stores to all of
 * the GPUs, or loads the sum of their values, and an NVSwitch does the work (see `<yali/multicast.cuh>`). This code has
 * never run on NVSwitch.
 *
 * Either connect ranks of a communicator with yaliMulticastConnect, or take the steps yourself: one process creates and
 * serializes the object, and the others deserialize it. Then every process adds its device, binds memory, and waits at
 * a barrier that you provide.
 *
 * This header is C99. A host-only build of Yali has none of these functions. Use a handle from one thread at a time. A
 * forked child cannot use its parent's handles, and keeps their descriptors open until it calls exec or ends.
 * yaliGetLastError(NULL) has the message of a failure; for yaliMulticastConnect, pass it the communicator. */
#ifndef YALI_MULTICAST_H_
#define YALI_MULTICAST_H_

#include "yali.h"

#ifdef __cplusplus
extern "C" {
#endif

/** One GPU's reference to a multicast object. A process with several GPUs has one handle for each GPU. */
typedef struct YaliMulticast* yaliMulticast_t;

/** A serialized multicast handle. Copy it to other processes as plain bytes. Any process that has the bytes can access
 * the object's memory. */
typedef struct {
  char bytes[64];
} yaliMulticastTicket;

/** The addresses of one bound range. Pass the view to kernels by value. */
typedef struct {
  void* local;     /**< This GPU's memory, for ordinary loads and stores. */
  void* multicast; /**< The same range on all GPUs, for multimem instructions only. */
  size_t bytes;
} yaliMulticastView;

/** Offsets, sizes and addresses must be multiples of `minimum`, and for speed should be multiples of `recommended`.
 * Either pointer may be NULL. Returns yaliUnsupported if GPU `device` does not support multicast. */
yaliResult_t yaliMulticastGetGranularity(int device, int devices, size_t* minimum, size_t* recommended);

/** Creates an object for 2 to 32 GPUs, with room for `bytes` on each GPU. The size may be at most 1 TiB, and is rounded
 * up to the minimum granularity. */
yaliResult_t yaliMulticastCreate(yaliMulticast_t* multicast, int device, size_t bytes, int devices);

/** Gives the object's rounded size, and its number of GPUs. */
yaliResult_t yaliMulticastGetSize(yaliMulticast_t multicast, size_t* bytes, int* devices);

/** `ticket` can be deserialized any number of times, on this host and in this network namespace, until `multicast` is
 * destroyed. The object is a file descriptor, which cannot travel as bytes. So the ticket names an abstract Unix
 * socket, at which a thread of this process sends the descriptor to each client. That needs no ptrace rights. */
yaliResult_t yaliMulticastSerialize(yaliMulticast_t multicast, yaliMulticastTicket* ticket);

/** Makes a handle for GPU `device` from a ticket. The handle stays valid after the ticket's source is destroyed. */
yaliResult_t yaliMulticastDeserialize(yaliMulticast_t* multicast, int device, const yaliMulticastTicket* ticket);

/** Adds the handle's GPU, for the life of the object. */
yaliResult_t yaliMulticastAddDevice(yaliMulticast_t multicast);

/** Binds `bytes` of this GPU's memory at `offset` in the object. One handle can bind several ranges that do not
 * overlap. Use view->multicast only once every GPU has bound that range.
 *
 * The driver blocks a bind until all GPUs have been added, with no time-out. So this call first waits for that itself.
 * It gives yaliTimeout after YALI_TIMEOUT, or yaliPeerFailed if the driver has refused one of the GPUs.
 *
 * `memory` must be shareable memory from cuMemCreate on the handle's GPU, and must stay mapped while it is bound. Any
 * other gives yaliInvalidArgument. If `memory` is NULL, Yali rounds `bytes` up and allocates the memory, but does not
 * clear it. */
yaliResult_t yaliMulticastBind(yaliMulticast_t multicast, size_t offset, void* memory, size_t bytes,
                               yaliMulticastView* view);

/** Unbinds the range, and frees its memory if Yali allocated it. No kernel on any GPU may still be using the range. */
yaliResult_t yaliMulticastUnbind(yaliMulticast_t multicast, const yaliMulticastView* view);

/** Makes an object among the `count` ranks in `ranks`, adds their GPUs, and binds `bytes` at offset 0 on each, with
 * `memory` as in yaliMulticastBind. If `view` is NULL, this rank binds nothing yet. If every member passes a view, all
 * have bound when the call returns.
 *
 * Every rank of `comm` must make this call, with the same set of ranks and the same size. A rank that is not listed
 * gets NULL and an empty view, and needs no multicast itself. The call succeeds on all ranks or on none. After a
 * failure `comm` stays usable, unless a rank has exited, died or timed out. The object may outlive `comm`. */
yaliResult_t yaliMulticastConnect(yaliComm_t comm, const int* ranks, int count, void* memory, size_t bytes,
                                  yaliMulticast_t* multicast, yaliMulticastView* view);

/** Unbinds every range that this handle has bound, and frees the handle. The call waits for no kernel and no peer. CUDA
 * does not say what a multimem instruction does after a member has unbound or died. `multicast` may be NULL. */
yaliResult_t yaliMulticastDestroy(yaliMulticast_t multicast);

#ifdef __cplusplus
}
#endif

#endif /* YALI_MULTICAST_H_ */
