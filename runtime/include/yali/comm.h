/* Joins the processes of a job, so that they can hand each other GPU memory with <yali/ipc.h>.
 * It works under any launcher, and alone. It needs a CUDA build of Yali, but no GPU.
 *
 * A program that calls MPI itself defines YALI_MPI_SUPPORT before it includes this. The ranks then meet through
 * MPI_COMM_WORLD. Use a YaliMPComm from one thread at a time. */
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

/* Only yaliMPCommCreate makes one. Read its fields freely; Yali owns them. */
typedef struct YaliMPComm {
  int rank;
  int worldSize;
  int localRank;
  int localSize;
  int useMpi; /* Whether the ranks met through MPI. */
  /* One for each rank, from the latest yaliIpcExchangeBuffers; zeros before. A handle is that of a whole allocation. */
  cudaIpcMemHandle_t* peerHandles;
  void** peerPtrs;
  cudaStream_t stream; /* NULL without a GPU. */
  void* mpiComm;       /* Under YALI_MPI_SUPPORT the MPI_Comm itself, not its address: see yaliMPCommGetMpi. */
  uint64_t uniqueId;   /* Random, and the same on all ranks. */
} YaliMPComm;

/* Joins the job, makes GPU (local rank % GPU count) current unless YALI_DEVICE names another, and creates `stream`.
 * NULL on failure. Both arguments may be NULL. */
YaliMPComm* yaliMPCommCreate(int* argc, char*** argv);
/* Closes what the exchanges have left open. NULL is fine. */
void yaliMPCommDestroy(YaliMPComm* comm);

/* Waits for `stream`, then for all ranks. */
void yaliMPCommBarrier(YaliMPComm* comm);
/* Copies rank 0's host memory to every rank's. All give the same size. */
void yaliMPCommBroadcast(YaliMPComm* comm, void* data, size_t bytes);

/* The latest failure of a call on `comm`, which a later success does not clear; or yaliSuccess and "".
 * For NULL, this thread's latest in a call that had no `comm`. The message is valid until the next failure. */
yaliResult_t yaliMPCommGetError(const YaliMPComm* comm);
const char* yaliMPCommGetErrorMessage(const YaliMPComm* comm);

/* The first that is set of YALI_LOCAL_RANK, OMPI_COMM_WORLD_LOCAL_RANK, MPI_LOCALRANKID, LOCAL_RANK and SLURM_LOCALID,
 * or 0. */
int yaliGetLocalRankFromEnv(void);

/* What yaliMPCommCreate calls under YALI_MPI_SUPPORT. `mpiCommPointer` points to an MPI_Comm, `mpiComm` becomes that
 * field, and yaliMPCommDestroy ends by calling `atDestroy`, unless it is NULL. */
YaliMPComm* yaliMPCommCreateWithMpi(const void* mpiCommPointer, void* mpiComm, void (*atDestroy)(void));

#ifdef YALI_MPI_SUPPORT
/* These are compiled with the program, and so with its MPI. */

/* MPI_Comm is a pointer in OpenMPI and an int in MPICH. This suits both. */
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
  MPI_Init(argc, argv); /* If it fails, the next call says so. */
  return yaliMPCommCreateWithMpi(&world, (void*)(intptr_t)world, yaliMPCommFinalizeMpi);
}

#define yaliMPCommCreate yaliMPCommCreateInMpiWorld /* NOLINT(readability-identifier-naming) */
#endif

#ifdef __cplusplus
}
#endif

#endif /* YALI_COMM_H_ */
