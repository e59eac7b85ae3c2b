/* A program outside Yali's tree: each rank adds its number, counted from 1, and prints the sum. */
#include <stdint.h>
#include <stdio.h>
#include <yali/yali.h>

int main(void) {
  yaliComm_t comm = NULL;
  if (yaliCommInitFromEnv(&comm, NULL) != yaliSuccess) {
    fprintf(stderr, "%s\n", yaliGetLastError(NULL));
    return 1;
  }
  int32_t value = yaliCommRank(comm) + 1;
  if (yaliAllReduce(&value, &value, 1, yaliInt32, yaliSum, comm, NULL) != yaliSuccess ||
      yaliCommSynchronize(comm, NULL) != yaliSuccess) {
    fprintf(stderr, "%s\n", yaliGetLastError(comm));
    return 1;
  }
  printf("sum %d\n", (int)value);
  return yaliCommDestroy(comm) != yaliSuccess;
}
