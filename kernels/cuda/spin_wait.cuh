// The wait of a spinning kernel, and every way in which it ends. One whole warp runs all of this.
#ifndef YALI_KERNELS_CUDA_SPIN_WAIT_CUH_
#define YALI_KERNELS_CUDA_SPIN_WAIT_CUH_

#include "kernels/cuda/report.cuh"
#include "kernels/cuda/spin.h"

namespace yali {

// What a report says of the call.
struct Waiter {
  const SpinView* view;
  uint64_t epoch;  // Or a transfer's number.
  Signature signature;
  bool lenient;  // Only the going of a rank that is missing ends the wait, and not that of any rank.

  __device__ __forceinline__ uint64_t Call() const {
    if (signature.pairwise()) return epoch;
    return (epoch + 1 - Peek(&view->state->uncounted)) << kEpochShift >> kEpochShift;
  }
};

// kNone means that another has failed first.
static __device__ __noinline__ void GiveUp(Waiter waiter, StallKind kind, uint32_t ranks, bool opened) {
  constexpr uint64_t kLongestHold = 60'000'000'000;
  const SpinView& view = *waiter.view;
  const uint32_t earlier = LeadsWarp() ? atomicExch(&view.state->failed, 1U) : 0;
  if (__any_sync(kWholeWarp, earlier != 0)) return;
  if (kind != StallKind::kNone) ReportFault(view.gpu, kind, ranks, opened, waiter.Call(), waiter.signature);
  const uint64_t start = Nanoseconds();
  while (Acquire(&view.gpu.report->released, Scope::kSystem) == 0 && Nanoseconds() - start < kLongestHold) {
    __nanosleep(100'000);
  }
  __syncwarp();
}

// Why the wait should end if its flags are still missing; kSlow if it should go on.
static __device__ __noinline__ StallKind LookUp(Waiter waiter, uint64_t start, uint32_t missing, bool opened) {
  const SpinView& view = *waiter.view;
  // Pairs with the host's stores: a rank that has gone had seen all the flags of the calls that it finished.
  const uint64_t halt = Acquire(reinterpret_cast<const uint64_t*>(view.gpu.halt), Scope::kSystem);
  const uint64_t waited = Nanoseconds() - start;
  if (__any_sync(kWholeWarp, static_cast<uint32_t>(halt) != 0 || Peek(&view.state->failed) != 0)) {
    return StallKind::kNone;
  }
  if (__any_sync(kWholeWarp, (halt >> 32U & (waiter.lenient ? missing : ~0U)) != 0)) {
    // Each reader gets its own copy of a flag, and this rank's may still be on a link after the other's has arrived.
    constexpr uint64_t kLongestFlight = 5'000'000;
    for (const uint64_t seen = Nanoseconds(); Nanoseconds() - seen < kLongestFlight;) __nanosleep(100'000);
    __syncwarp();
    return StallKind::kGone;
  }
  if (__any_sync(kWholeWarp, waited > view.timeout_nanoseconds)) return StallKind::kTimeout;
  if (__any_sync(kWholeWarp, waited > view.slow_nanoseconds)) {
    const uint32_t call = waiter.signature.pairwise() ? ~0U : static_cast<uint32_t>(waiter.Call());
    if (__any_sync(kWholeWarp, LeadsWarp() && atomicExch(&view.state->warned, call) != call)) {
      WriteStall(view.gpu.report->slow, StallKind::kSlow, missing, opened, waiter.Call(), waiter.signature);
      __syncwarp();
    }
  }
  return StallKind::kSlow;
}

// The host's memory is far away, so a short wait never reads it.
constexpr uint32_t kPollsPerLook = 256;

// Until `look` gives 0. It gives all threads the same bit for each rank that is missing.
template <typename Look>
__device__ __forceinline__ bool SpinUntil(const Waiter& waiter, bool opened, const Look& look) {
  StallKind ending = StallKind::kSlow;
  uint64_t start = 0;
  for (uint32_t polls = 1;; ++polls) {
    const uint32_t missing = look();
    if (missing == 0) return true;
    if (ending != StallKind::kSlow) {
      GiveUp(waiter, ending, missing, opened);
      return false;
    }
    if (polls % kPollsPerLook == 0) {
      if (start == 0) start = Nanoseconds();
      ending = LookUp(waiter, start, missing, opened);
    }
  }
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_SPIN_WAIT_CUH_
