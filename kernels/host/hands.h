// The calling thread as a courier's crew.
#ifndef YALI_KERNELS_HOST_HANDS_H_
#define YALI_KERNELS_HOST_HANDS_H_

#include <atomic>

#include "kernels/halt.h"
#include "kernels/host/bell.h"
#include "kernels/host/crew.h"

namespace yali {

// A peer sets the word before it returns to its caller. The fence keeps the loads of its buffer before this one.
inline bool IsIntact(Halt& halt) {
#ifndef __SANITIZE_THREAD__
  std::atomic_thread_fence(std::memory_order_acquire);
#endif
  return std::atomic_ref(halt.abort).load() == 0;
}

class HostHands {
 public:
  // Each rank sleeps on its own door.
  HostHands(Halt& halt, Strided doors) : halt_(halt), doors_(doors) {}

  const HostCrew& crew() const { return crew_; }
  static void Sync() {}
  static bool First() { return true; }
  static bool Any(bool value) { return value; }

  // Both are sequentially consistent: see Bell.
  template <typename Word>
  static Word Acquire(Word& word) {
    return std::atomic_ref(word).load();
  }
  template <typename Word>
  static void Release(Word& word, Word value) {
    std::atomic_ref(word).store(value);
  }
  static Header Read(const Header& header) { return header; }

  Bell& Door(int rank) const { return *doors_.At<Bell>(rank); }
  void Posted(int peer) const { Door(peer).Ring(); }
  bool Intact(bool /*last*/) const { return IsIntact(halt_); }

 private:
  Halt& halt_;
  const Strided doors_;
  const HostCrew crew_{BestVectors()};
};

}  // namespace yali

#endif  // YALI_KERNELS_HOST_HANDS_H_
