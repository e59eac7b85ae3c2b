/* A program written for NCCL, with host buffers. It declares what it uses, so that it needs no header of NCCL's. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct ncclComm* ncclComm_t;
typedef struct {
  char bytes[128];
} ncclUniqueId;
enum { ncclSum = 0, ncclInt32 = 2 };
int ncclGetVersion(int* version);
int ncclGetUniqueId(ncclUniqueId* id);
int ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank);
int ncclAllReduce(const void* send, void* recv, size_t count, int type, int op, ncclComm_t comm, void* stream);
int ncclCommDestroy(ncclComm_t comm);

int main(void) {
  int version = 0;
  ncclUniqueId id;
  if (ncclGetVersion(&version) || ncclGetUniqueId(&id)) return 1;
  const int rank = fork() == 0;
  int sum = rank + 1;
  ncclComm_t comm;
  if (ncclCommInitRank(&comm, 2, id, rank) || ncclAllReduce(&sum, &sum, 1, ncclInt32, ncclSum, comm, NULL)) return 1;
  printf("version %d, sum %d\n", version, sum);
  int child = 0;
  if (rank == 0) wait(&child);
  return ncclCommDestroy(comm) || child;
}
