// The tests' kernels, each behind a function that enqueues it. Counts and results go to memory that the GPU can write.
#ifndef YALI_TESTS_DEVICE_API_KERNELS_H_
#define YALI_TESTS_DEVICE_API_KERNELS_H_

#include <yali/device.h>

namespace yali {

struct Stretch;

// The first three are numbered as device::Scope is. Only barriers have the last.
enum class Team { kThread, kWarp, kBlock, kGrid };

// What the threads of the kernels so far have seen.
struct Tally {
  unsigned passed;
  unsigned failed;  // A call returned false.
  unsigned wrong;   // Data was not as it should have been.
};

// Blocks have three dimensions, and a short last warp.
constexpr unsigned kTestThreads = 5 * 7 * 2;
constexpr unsigned kTestBlocks = 3;
constexpr unsigned kAllTestThreads = kTestBlocks * kTestThreads;
// In 64-bit words: what Relay and Meet need of the heap. Relay's must be zeros on all ranks before any starts.
constexpr size_t kPlaygroundWords = 8 * kAllTestThreads;

class Kernels {
 public:
  // Loads them all, since loading one can wait for another that spins.
  Kernels(const yaliDeviceView& view, yaliStream_t stream, Tally* tally);

  void Move(Team team, bool put, char* to, const char* from, const Stretch* transfers, size_t count, int peer) const;
  // Each team passes data round the ranks `rounds` times with PutSignal, adding to the signal or setting it.
  void Relay(Team team, bool add, uint64_t* playground, int rounds) const;
  // Every thread adds `value` to the peer's signal.
  void AddFromAll(uint64_t* signal, uint64_t value, int peer) const;
  // `compare` is a device::Compare.
  void Wait(Team team, const uint64_t* signal, int compare, uint64_t value, int from) const;
  // Two barriers. If peers are reachable, each thread checks between them that the next rank has counted this call.
  void Meet(Team team, uint64_t* playground, unsigned first_index = 0) const;
  // Gives PeerPointer for each number from -1 to the size.
  void FindPeers(char* symmetric, char** pointers) const;

 private:
  yaliDeviceView view_;
  yaliStream_t stream_;
  Tally* tally_;
};

}  // namespace yali

#endif  // YALI_TESTS_DEVICE_API_KERNELS_H_
