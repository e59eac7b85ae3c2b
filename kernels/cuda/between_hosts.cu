#include "kernels/cuda/between_hosts.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/memory_order.cuh"

namespace yali {
namespace {

constexpr unsigned kRowThreads = 256;
constexpr uint64_t kMostRowBlocks = 512;

__device__ uint64_t ClockNanoseconds() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void RecordKernel(Logbook* book, const Halt* halt, const __grid_constant__ Entry entry) {
  constexpr uint64_t kLongestStandstill = 60'000'000'000;
  // The watch ends this wait if it must.
  while (entry.kind == Entry::Kind::kSettle && !Settled(*book) && Peek(&halt->abort) == 0) __nanosleep(2000);
  if (Peek(&halt->abort) == 0 && Record(*book, entry)) return;
  for (const uint64_t start = ClockNanoseconds(); Consult(book->released) == 0; __nanosleep(20'000)) {
    if (ClockNanoseconds() - start > kLongestStandstill) Enter(book->released, 1);
  }
}

template <typename Function>
__device__ __forceinline__ void ForEachIndex(uint64_t count, const Function& function) {
  const uint64_t threads = uint64_t{gridDim.x} * kRowThreads;
#pragma unroll 1
  for (uint64_t index = blockIdx.x * kRowThreads + threadIdx.x; index < count; index += threads) function(index);
}

__global__ void RowsKernel(const __grid_constant__ Rows rows) {
  const int row = static_cast<int>(blockIdx.y);
  if (rows.change != Change::kNone) {
    return ChangeRow(rows, row, [&](const auto& change) { ForEachIndex(rows.count, change); });
  }
  const char* from = rows.From(row);
  char* to = rows.To(row);
  const uint64_t bytes = rows.count * ElementBytes(rows.type);
  const bool aligned = (reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to)) % sizeof(uint4) == 0;
  const uint64_t packs = aligned ? bytes / sizeof(uint4) : 0;
  ForEachIndex(packs,
               [&](uint64_t at) { reinterpret_cast<uint4*>(to)[at] = reinterpret_cast<const uint4*>(from)[at]; });
  const uint64_t done = packs * sizeof(uint4);
  ForEachIndex(bytes - done, [&](uint64_t at) { to[done + at] = from[done + at]; });
}

// The ops that need a scalar or a division never come here: see Change.
__global__ void FoldKernel(const __grid_constant__ Partials partials) {
  VisitReduction(Math{partials.type, partials.op, nullptr}, [&]<typename R>(R) {
    using T = typename R::T;
    if constexpr (!kChanges<R>) {
      ForEachIndex(partials.count, [&](uint64_t index) {
        const auto term = [&](int host) { return R::Term(reinterpret_cast<const T*>(partials.Of(host))[index], {}); };
        typename R::Total total = term(0);
#pragma unroll 1
        for (int host = 1; host < partials.hosts; ++host) total = R::Fold(total, term(host));
        reinterpret_cast<T*>(partials.own)[index] = R::Finish(total, partials.hosts);
      });
    }
  });
}

template <typename Argument>
cudaError_t LaunchOver(void (*kernel)(Argument), Argument argument, uint64_t count, unsigned rows,
                       cudaStream_t stream) {
  if (count == 0) return cudaSuccess;
  const auto blocks = static_cast<unsigned>(Least(DivideUp(count, 4 * kRowThreads), DivideUp(kMostRowBlocks, rows)));
  return LaunchKernel(kernel, {dim3(blocks, rows), kRowThreads, stream}, argument);
}

}  // namespace

cudaError_t LoadKernelsBetweenHosts() { return LoadKernels(nullptr, RecordKernel, RowsKernel, FoldKernel); }

cudaError_t LaunchRecord(Logbook* book, const Halt* halt, const Entry& entry, cudaStream_t stream) {
  return LaunchKernel(RecordKernel, {1, 1, stream}, book, halt, entry);
}

cudaError_t LaunchRows(const Rows& rows, cudaStream_t stream) {
  return LaunchOver(RowsKernel, rows, rows.count, rows.rows, stream);
}

cudaError_t LaunchFold(const Partials& partials, cudaStream_t stream) {
  return LaunchOver(FoldKernel, partials, partials.count, 1, stream);
}

}  // namespace yali
