// A call's tables in a warp, whose thread r deals with rank r.
#ifndef YALI_KERNELS_CUDA_TABLES_CUH_
#define YALI_KERNELS_CUDA_TABLES_CUH_

#include "kernels/cuda/view.h"
#include "kernels/moves.h"

namespace yali {

__device__ __forceinline__ Tables TablesIn(RankTables& tables) { return {tables.send, tables.recv, tables.scalars}; }

__device__ __forceinline__ void CopyTables(const RankTables& from, RankTables& to) {
  to.send[threadIdx.x] = from.send[threadIdx.x];
  to.recv[threadIdx.x] = from.recv[threadIdx.x];
  to.scalars[threadIdx.x] = from.scalars[threadIdx.x];
  __syncwarp();
}

}  // namespace yali

#endif  // YALI_KERNELS_CUDA_TABLES_CUH_
