// Stores and loads of a Cell. Not every link promises to carry 16 bytes as one, so in memory the stamp is mixed with
// the word. Halves of two stores then give the awaited stamp only if the word is the right one.
#ifndef YALI_KERNELS_CUDA_CELL_CUH_
#define YALI_KERNELS_CUDA_CELL_CUH_

#include "kernels/cuda/memory_order.cuh"
#include "kernels/cuda/spin.h"

namespace yali {

#define YALI_LOAD_CELL(order)                                                            \
  asm volatile("{.reg .b128 c; ld." order ".global.b128 c, [%2]; mov.b128 {%0, %1}, c;}" \
               : "=l"(cell.word), "=l"(cell.stamp)                                       \
               : "l"(place)                                                              \
               : "memory")

// These two order nothing.
__device__ __forceinline__ void PutCell(Cell* place, Cell cell) {
  asm volatile("{.reg .b128 c; mov.b128 c, {%1, %2}; st.relaxed.sys.global.b128 [%0], c;}"
               :
               : "l"(place), "l"(cell.word), "l"(cell.stamp ^ cell.word)
               : "memory");
}

__device__ __forceinline__ Cell PeekCell(const Cell* place) {
  Cell cell{};
  YALI_LOAD_CELL("relaxed.sys");
  return {cell.word, cell.stamp ^ cell.word};
}

// Pairs with a Fence before the cell was put. An acquire costs the same in any scope.
__device__ __forceinline__ Cell AcquireCell(const Cell* place) {
  Cell cell{};
  YALI_LOAD_CELL("acquire.sys");
  return {cell.word, cell.stamp ^ cell.word};
}

#undef YALI_LOAD_CELL

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_CELL_CUH_
