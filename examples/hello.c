/* The smallest Yali program: the ranks add up their numbers. Run it as `yali-launch -n 4 ./hello`. */
#include <stdio.h>
#include <yali/yali.h>

int main(void) {
  yaliConfig config = YALI_CONFIG_INITIALIZER;
  config.device = YALI_DEVICE_HOST; /* The buffer below is in host memory, even where there is a GPU. */
  yaliComm_t comm;
  if (yaliCommInitFromEnv(&comm, &config) != yaliSuccess) return 1; /* Yali has logged why. */

  int sum = yaliCommRank(comm) + 1;
  yaliResult_t result = yaliAllReduce(&sum, &sum, 1, yaliInt32, yaliSum, comm, NULL);
  if (result == yaliSuccess) printf("rank %d of %d: the sum is %d\n", yaliCommRank(comm), yaliCommSize(comm), sum);

  yaliCommDestroy(comm);
  return result == yaliSuccess ? 0 : 1;
}
