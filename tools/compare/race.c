/* Times MPI's float32 sum and Yali's in turns, in the same processes. Usage: mpirun race SECONDS BYTES...
 * For each size and contestant, rank 0 prints "host BYTES NAME MICROSECONDS". Each of those takes about SECONDS.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <yali/yali.h>

enum { kRounds = 9, kContestants = 3, kPeriod = 4099, kMostCalls = 100000, kMostBytes = 1 << 30 };

struct Contestant {
  const char* name;
  yaliComm_t comm; /* NULL for MPI. */
  float* send;
  float* recv;
  int calls;
  double seconds[kRounds];
};

static int rank;
static int ranks;
/* Small whole numbers, so that a sum is exact in any order. */
static float inputs[kPeriod];
static float sums[kPeriod];

static void Require(int holds, const char* complaint) {
  if (holds) return;
  fprintf(stderr, "race: rank %d: %s\n", rank, complaint);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void MakeInputs(void) {
  uint64_t state = 1;
  for (int peer = 0; peer < ranks; ++peer) {
    for (int i = 0; i < kPeriod; ++i) {
      state = state * 6364136223846793005U + 1442695040888963407U;
      const float value = (float)(state >> 52U) - 2048;
      sums[i] += value;
      if (peer == rank) inputs[i] = value;
    }
  }
}

__attribute__((optimize("O3"))) static void Rewrite(float* restrict send, size_t count, float shift) {
  for (size_t done = 0; done < count; done += kPeriod) {
    const size_t part = count - done < kPeriod ? count - done : kPeriod;
    for (size_t i = 0; i < part; ++i) send[done + i] = inputs[i] + shift;
  }
}

/* The slowest rank's mean time inside a call. Each has a new input, and one that is not timed brings the ranks
 * together. */
static double TimeCalls(const struct Contestant* one, size_t count) {
  static int made;
  double seconds = 0;
  for (int call = -1; call < one->calls; ++call) {
    Rewrite(one->send, count, (float)(++made % 64));
    const double start = Now();
    const int failed =
        one->comm != NULL
            ? yaliAllReduce(one->send, one->recv, count, yaliFloat32, yaliSum, one->comm, NULL) != yaliSuccess
            : MPI_Allreduce(one->send, one->recv, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD) != MPI_SUCCESS;
    if (call >= 0) seconds += Now() - start;
    Require(!failed, "a call failed");
  }
  /* Yali's barrier sleeps, where MPI's might take the cores from a rank that is still being timed. */
  Require(one->comm == NULL || yaliBarrier(one->comm, NULL) == yaliSuccess, "a call failed");
  size_t wrong = 0;
  for (size_t i = 0; i < count; ++i) wrong += one->recv[i] != sums[i % kPeriod] + (float)(made % 64 * ranks);
  Require(wrong == 0, "a sum is wrong");
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds / one->calls;
}

static int Ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static void Race(struct Contestant* all, size_t bytes, double seconds) {
  for (int round = -1; round < kRounds; ++round) {
    for (struct Contestant* one = all; one < all + kContestants; ++one) {
      if (round >= 0) {
        one->seconds[round] = TimeCalls(one, bytes / sizeof(float));
        continue;
      }
      one->calls = 3;
      const double calls = seconds / kRounds / TimeCalls(one, bytes / sizeof(float));
      one->calls = calls < 1 ? 1 : calls > kMostCalls ? kMostCalls : (int)calls;
    }
  }
  for (struct Contestant* one = all; one < all + kContestants && rank == 0; ++one) {
    qsort(one->seconds, kRounds, sizeof(double), Ascending);
    printf("host %zu %s %.3f\n", bytes, one->name, one->seconds[kRounds / 2] * 1e6);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Require(argc > 2, "usage: race SECONDS BYTES...");
  MakeInputs();
  yaliConfig config = YALI_CONFIG_INITIALIZER;
  config.device = YALI_DEVICE_HOST;
  yaliComm_t comm = NULL;
  Require(yaliCommInitFromEnv(&comm, &config) == yaliSuccess, "Yali did not start");

  for (int argument = 2; argument < argc; ++argument) {
    const size_t bytes = strtoull(argv[argument], NULL, 10);
    Require(bytes >= sizeof(float) && bytes <= kMostBytes, "a size must be from 4 bytes to 1 GiB");
    const size_t room = (bytes + 4095) / 4096 * 4096;
    char* ordinary = aligned_alloc(4096, 2 * room);
    void* shared = NULL;
    Require(ordinary != NULL && yaliMemAlloc(comm, &shared, 2 * room) == yaliSuccess, "out of memory");
    struct Contestant all[kContestants] = {
        {"mpi", NULL, (float*)ordinary, (float*)(ordinary + room), 0, {0}},
        {"ordinary", comm, (float*)ordinary, (float*)(ordinary + room), 0, {0}},
        {"shared", comm, shared, (float*)((char*)shared + room), 0, {0}},
    };
    Race(all, bytes, strtod(argv[1], NULL));
    free(ordinary);
    yaliMemFree(comm, shared);
  }
  yaliCommDestroy(comm);
  return MPI_Finalize();
}
