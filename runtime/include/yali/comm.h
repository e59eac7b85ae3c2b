/** @file
 * Joins the processes of a job, so that they can hand each other GPU memory with `<yali/ipc.h>`. The API works under
 * any launcher, and in a single process. It needs a CUDA build of Yali, but no GPU. A YaliMPComm is separate from a
 * yaliComm_t: it runs no collectives on the GPU, and allocates no GPU memory. Use it from one thread at a time.
 *
 * A wait for a rank ends after YALI_TIMEOUT, or as soon as that rank has gone, and names it. The communicator can then
 * only be closed and destroyed. It stays usable after a bad argument. Under YALI_ON_FAILURE=exit, any failure to create
 * or use a communicator ends the process.
 *
 * A program that calls MPI itself defines YALI_MPI_SUPPORT before it includes this header, links a shared MPI library,
 * and is started by that MPI's launcher. The ranks then bootstrap through MPI_COMM_WORLD. If nobody has initialised
 * MPI, yaliMPCommCreate does, and yaliMPCommDestroy finalises it. A create that fails leaves MPI initialised. */
#ifndef YALI_COMM_H_
#define YALI_COMM_H_

#include <cuda_runtime.h>
#include <stddef.h>
#include <stdint.h>
#include <yali/yali.h>

#ifdef YALI_MPI_SUPPORT
#include <mpi.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/** Only yaliMPCommCreate may create this struct. The program may read the fields, but Yali owns them. */
typedef struct YaliMPComm {
  int rank;
  int worldSize;
  /** The local rank and size count the ranks that share this one's kernel and network namespace. */
  int localRank;
  int localSize;
  /** Nonzero if the ranks bootstrapped through MPI, under YALI_MPI_SUPPORT or YALI_BOOTSTRAP=mpi. */
  int useMpi;
  /** Both arrays have one entry for each rank. They hold the results of the latest yaliIpcExchangeBuffers, and zeros
   * before the first. A handle refers to the whole allocation that contains the buffer, so use `peerPtrs`. */
  cudaIpcMemHandle_t* peerHandles;
  void** peerPtrs;
  cudaStream_t stream; /**< A blocking stream, or NULL if this rank has no GPU. */
  void* mpiComm;       /**< Under YALI_MPI_SUPPORT the MPI_Comm itself, not its address: see yaliMPCommGetMpi. */
  uint64_t uniqueId;   /**< A random number that is the same on all ranks, unrelated to YALI_UNIQUE_ID. */
} YaliMPComm;

/** Joins the job, makes GPU (local rank % GPU count) current unless YALI_DEVICE names another, and creates `stream`.
 * Returns NULL on failure. Both arguments may be NULL. */
YaliMPComm* yaliMPCommCreate(int* argc, char*** argv);

/** Closes the imports that are still open, and frees the communicator. `comm` may be NULL. */
void yaliMPCommDestroy(YaliMPComm* comm);

/** Waits for `stream`, and then for all ranks. What any rank's `stream` wrote before is visible to every rank
 * afterwards. It does not wait for other streams. The time-out ends the wait for `stream` too, but Yali cannot stop
 * your kernel. */
void yaliMPCommBarrier(YaliMPComm* comm);

/** Copies host memory from rank 0 to every other rank. All ranks must pass the same size. */
void yaliMPCommBroadcast(YaliMPComm* comm, void* data, size_t bytes);

/** Returns the latest failure of a call on `comm`, or yaliSuccess. A later success does not clear it, so one check
 * covers a run of calls. If `comm` is NULL, it returns this thread's latest failure in a call that had no
 * communicator. */
yaliResult_t yaliMPCommGetError(const YaliMPComm* comm);

/** Returns the message of that failure, or "". It is valid until the next failure. */
const char* yaliMPCommGetErrorMessage(const YaliMPComm* comm);

/** Returns the local rank that the innermost launcher has given this process. With no launcher, it returns the value of
 * the first variable that is set among YALI_LOCAL_RANK, OMPI_COMM_WORLD_LOCAL_RANK, MPI_LOCALRANKID, LOCAL_RANK and
 * SLURM_LOCALID, or 0 if none is set. */
int yaliGetLocalRankFromEnv(void);

/** yaliMPCommCreate calls this function under YALI_MPI_SUPPORT. `mpiCommPointer` points to an MPI_Comm, and `mpiComm`
 * is stored in the field of that name. If `atDestroy` is not NULL, yaliMPCommDestroy calls it last. */
YaliMPComm* yaliMPCommCreateWithMpi(const void* mpiCommPointer, void* mpiComm, void (*atDestroy)(void));

#ifdef YALI_MPI_SUPPORT
/* These functions are compiled as part of the program, so they use the program's own MPI library. */

/** Under YALI_MPI_SUPPORT, returns `mpiComm` as an MPI_Comm, which is a pointer in OpenMPI and an int in MPICH. */
static inline MPI_Comm yaliMPCommGetMpi(const YaliMPComm* comm) { return (MPI_Comm)(intptr_t)comm->mpiComm; }

static inline void yaliMPCommFinalizeMpi(void) {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (!finalized) MPI_Finalize();
}

static inline YaliMPComm* yaliMPCommCreateInMpiWorld(int* argc, char*** argv) {
  MPI_Comm world = MPI_COMM_WORLD;
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized) return yaliMPCommCreateWithMpi(&world, (void*)(intptr_t)world, NULL);
  MPI_Init(argc, argv); /* If MPI_Init fails, the next call reports the failure. */
  return yaliMPCommCreateWithMpi(&world, (void*)(intptr_t)world, yaliMPCommFinalizeMpi);
}

#define yaliMPCommCreate yaliMPCommCreateInMpiWorld /* NOLINT(readability-identifier-naming) */
#endif

#ifdef __cplusplus
}
#endif

#endif /* YALI_COMM_H_ */
