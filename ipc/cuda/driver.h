// The CUDA driver's functions, looked up at run time so that the library loads where there is no driver.
#ifndef YALI_IPC_CUDA_DRIVER_H_
#define YALI_IPC_CUDA_DRIVER_H_

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include "base/status.h"

namespace yali {

constexpr CUmemAllocationHandleType kDescriptorHandle = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

// Each function without its "cu", and the version of its signature.
#define YALI_DRIVER_FUNCTIONS(X)                 \
  X(CtxGetCurrent, 4000)                         \
  X(CtxGetDevice, 2000)                          \
  X(CtxPopCurrent, 4000)                         \
  X(CtxPushCurrent, 4000)                        \
  X(DeviceGetAttribute, 2000)                    \
  X(DeviceGetName, 2000)                         \
  X(DeviceGetUuid, 11040)                        \
  X(DevicePrimaryCtxRetain, 7000)                \
  X(DeviceTotalMem, 3020)                        \
  X(GetErrorString, 6000)                        \
  X(GraphAddDependencies, 10000)                 \
  X(GraphAddEventRecordNode, 11010)              \
  X(GraphRemoveDependencies, 10000)              \
  X(MemAddressFree, 10020)                       \
  X(MemAddressReserve, 10020)                    \
  X(MemCreate, 10020)                            \
  X(MemGetAddressRange, 3020)                    \
  X(MemGetAllocationPropertiesFromHandle, 10020) \
  X(MemRetainAllocationHandle, 11000)            \
  X(MemExportToShareableHandle, 10020)           \
  X(MemImportFromShareableHandle, 10020)         \
  X(MemMap, 10020)                               \
  X(MemRelease, 10020)                           \
  X(MemSetAccess, 10020)                         \
  X(MemUnmap, 10020)                             \
  X(PointerGetAttributes, 7000)                  \
  X(StreamBatchMemOp, 11070)                     \
  X(StreamGetCaptureInfo, 11030)                 \
  X(StreamUpdateCaptureDependencies, 11030)

struct Driver {
#define YALI_DRIVER_MEMBER(name, version) PFN_cu##name##_v##version name = nullptr;
  YALI_DRIVER_FUNCTIONS(YALI_DRIVER_MEMBER)
#undef YALI_DRIVER_MEMBER
};

Status LoadDriver();
// After LoadDriver has succeeded.
const Driver& Cu();

Status CudaFailure(CUresult result, const char* what);
Status CudaFailure(cudaError_t error, const char* what);

// `what` completes "cannot ...".
template <typename Error>
Status Check(Error error, const char* what) {
  return static_cast<int>(error) == 0 ? Status() : CudaFailure(error, what);
}

}  // namespace yali

#endif  // YALI_IPC_CUDA_DRIVER_H_
