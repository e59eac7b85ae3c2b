// Each rank streams checked data to the next through 128 ring buffers in that rank's memory, with a kernel of its own.
// Run it as `yali-launch -n 4 ./ring_buffers`, or under mpirun. The ranks may have a GPU each, or share one.
#include <yali/ipc.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kLanes = 128;
constexpr int kSlots = 16;      // In a ring.
constexpr int kWords = 512;     // In a slot.
constexpr int kMessages = 256;  // Through each ring.
constexpr int kThreads = 64;    // Few, so that the blocks of all ranks fit on one GPU at once.
constexpr int kHeadStart = 8;   // How far a rank's sending runs ahead of its receiving. Less than kSlots.
constexpr uint64_t kPatienceNs = 20'000'000'000;

// Volatile, so that no access is answered from a cache that peers cannot see.
struct Ring {
  volatile uint64_t* sequence;  // For each slot, 1 + the number of the message in it. The sender writes it.
  volatile uint64_t* gating;    // How many messages the receiver has finished with.
  volatile uint64_t* data;
};

struct Lane {
  Ring in;
  Ring out;
};

struct Tally {
  unsigned right_words;
  unsigned stalled_lanes;
};

__device__ uint64_t Word(int sender, int message, int index) {
  const uint64_t place = ((static_cast<uint64_t>(sender) * kLanes + blockIdx.x) * kMessages + message) * kWords + index;
  return (place + 1) * 0x9e3779b97f4a7c15U;
}

__device__ uint64_t Nanoseconds() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// For the whole block. It gives up at the deadline, so that a peer's death cannot hang the GPU.
__device__ bool Await(const volatile uint64_t* flag, uint64_t least, uint64_t deadline) {
  bool arrived = true;
  if (threadIdx.x == 0) {
    while (arrived && *flag < least) arrived = Nanoseconds() < deadline;
    __threadfence_system();  // Pairs with the fence in Post: what the peer did before that is now visible.
  }
  return __syncthreads_and(arrived ? 1 : 0) != 0;
}

// Tells the peer of all that the block has read and written.
__device__ void Post(volatile uint64_t* flag, uint64_t value) {
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence_system();
  *flag = value;
}

__device__ bool Send(const Ring& ring, int rank, int message, uint64_t deadline) {
  if (message >= kSlots && !Await(ring.gating, message - kSlots + 1, deadline)) return false;
  const int slot = message % kSlots;
  for (int i = static_cast<int>(threadIdx.x); i < kWords; i += kThreads) {
    ring.data[slot * kWords + i] = Word(rank, message, i);
  }
  Post(ring.sequence + slot, message + 1);
  return true;
}

__device__ bool Receive(const Ring& ring, int sender, int message, uint64_t deadline, unsigned& right_words) {
  const int slot = message % kSlots;
  if (!Await(ring.sequence + slot, message + 1, deadline)) return false;
  for (int i = static_cast<int>(threadIdx.x); i < kWords; i += kThreads) {
    if (ring.data[slot * kWords + i] == Word(sender, message, i)) ++right_words;
  }
  Post(ring.gating, message + 1);
  return true;
}

// One block for each lane.
__global__ void Stream(const Lane* lanes, int rank, int previous, Tally* tally) {
  const Lane lane = lanes[blockIdx.x];
  const uint64_t deadline = Nanoseconds() + kPatienceNs;
  unsigned right_words = 0;
  bool moving = true;
  for (int step = 0; moving && step < kMessages + kHeadStart; ++step) {
    if (step < kMessages) moving = Send(lane.out, rank, step, deadline);
    if (moving && step >= kHeadStart) moving = Receive(lane.in, previous, step - kHeadStart, deadline, right_words);
  }
  atomicAdd(&tally->right_words, right_words);
  if (!moving && threadIdx.x == 0) atomicAdd(&tally->stalled_lanes, 1U);
}

[[noreturn]] void Fail(const char* message) {
  std::fprintf(stderr, "ring_buffers: %s\n", message);
  std::exit(1);
}

void Check(cudaError_t error) {
  if (error != cudaSuccess) Fail(cudaGetErrorString(error));
}

void Barrier(YaliMPComm* comm) {
  yaliMPCommBarrier(comm);
  if (yaliMPCommGetError(comm) != yaliSuccess) Fail(yaliMPCommGetErrorMessage(comm));
}

template <typename T>
T* Zeros(size_t count) {
  T* pointer = nullptr;
  Check(cudaMalloc(&pointer, count * sizeof(T)));
  Check(cudaMemset(pointer, 0, count * sizeof(T)));
  return pointer;
}

}  // namespace

int main(int argc, char** argv) {
  YaliMPComm* comm = yaliMPCommCreate(&argc, &argv);
  if (comm == nullptr) Fail(yaliMPCommGetErrorMessage(nullptr));
  if (comm->stream == nullptr) Fail("this example needs a GPU, and the job has none");
  const int rank = comm->rank;
  const int size = comm->worldSize;
  if (comm->localSize != size) Fail("this example needs all ranks on one host");

  // A buffer may be an allocation of its own, as each lane's data is, or a part of one, as the flags are.
  auto* sequences = Zeros<uint64_t>(kLanes * kSlots);
  auto* gatings = Zeros<uint64_t>(kLanes);
  constexpr size_t kDataBytes = sizeof(uint64_t) * kSlots * kWords;
  std::vector<YaliRing> rings(kLanes);
  for (int lane = 0; lane < kLanes; ++lane) {
    rings[lane] = {sequences + lane * kSlots, gatings + lane, Zeros<char>(kDataBytes), kSlots,
                   sizeof(uint64_t) * kSlots, kDataBytes};
  }
  // It synchronises the device first, so every rank's flags are zeros by the time any rank has their addresses.
  void** sequence = nullptr;
  void** gating = nullptr;
  void** data = nullptr;
  if (yaliIpcExchangeRingBuffers(comm, rings.data(), kLanes, &sequence, &gating, &data) != 0) {
    Fail(yaliMPCommGetErrorMessage(comm));
  }

  const auto ring_of = [&](int owner, int lane) {
    const int i = owner * kLanes + lane;
    return Ring{static_cast<uint64_t*>(sequence[i]), static_cast<uint64_t*>(gating[i]),
                static_cast<uint64_t*>(data[i])};
  };
  std::vector<Lane> lanes(kLanes);
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = {ring_of(rank, lane), ring_of((rank + 1) % size, lane)};
  auto* device_lanes = Zeros<Lane>(kLanes);
  auto* device_tally = Zeros<Tally>(1);
  Check(cudaMemcpy(device_lanes, lanes.data(), kLanes * sizeof(Lane), cudaMemcpyHostToDevice));
  Barrier(comm);

  const int previous = (rank + size - 1) % size;
  Stream<<<kLanes, kThreads, 0, comm->stream>>>(device_lanes, rank, previous, device_tally);
  Check(cudaGetLastError());
  Barrier(comm);
  Tally tally{};
  Check(cudaMemcpy(&tally, device_tally, sizeof tally, cudaMemcpyDeviceToHost));

  // All ranks close before any frees.
  yaliIpcCloseRingBuffers(comm, kLanes, sequence, gating, data);
  Barrier(comm);
  for (const YaliRing& ring : rings) Check(cudaFree(ring.data));
  for (void* pointer : std::vector<void*>{sequences, gatings, device_lanes, device_tally}) Check(cudaFree(pointer));
  yaliMPCommDestroy(comm);

  if (tally.stalled_lanes != 0) Fail("some lanes gave up waiting for a peer");
  if (tally.right_words != kLanes * kMessages * kWords) Fail("some data was wrong");
  std::printf("rank %d of %d: %u right words from rank %d through %d lanes\n", rank, size, tally.right_words, previous,
              kLanes);
  return 0;
}
