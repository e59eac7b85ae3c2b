// cudaMalloc memory as other processes reach it: the CUDA IPC handle of an allocation, and an offset in that.
#ifndef YALI_IPC_CUDA_IPC_HANDLE_H_
#define YALI_IPC_CUDA_IPC_HANDLE_H_

#include "ipc/cuda/gpu.h"

namespace yali {

namespace setup {
class Buffer;
}

enum class Origin : uint8_t { kUnknown, kPinned, kManaged, kPool, kMalloc, kVmm };

// What lies at an address. For VMM memory, that is one mapping.
struct Backing {
  Origin origin = Origin::kUnknown;
  int ordinal = 0;
  CUcontext context = nullptr;
  char* start = nullptr;
  uint64_t bytes = 0;
  uint64_t id = 0;

  char* end() const { return start + bytes; }
};

// These two need a current context.
Backing BackingAt(const void* pointer);
// No later allocation of this process has the same one. 0 where there is none.
uint64_t BackingIdAt(const void* pointer);
// Says why if the buffer does not lie in one allocation from cudaMalloc.
Status CheckExportable(const Backing& backing, const void* pointer, uint64_t bytes);

struct IpcHandle {
  cudaIpcMemHandle_t handle{};
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

struct Import {
  char* pointer = nullptr;
  Cleanup close;
};

// The buffer has passed CheckExportable.
cudaError_t ExportHandle(const Backing& backing, const void* pointer, uint64_t bytes, IpcHandle& exported);
// An allocation is opened once in a context, and stays open until its last import goes. A handle that this process
// exported gives the pointer itself.
cudaError_t ImportHandle(const Gpu& gpu, const IpcHandle& exported, Import& imported);

// The same two, for handles that travel in messages.
Status ExportBuffer(const Gpu& gpu, const void* pointer, uint64_t bytes, setup::Buffer& buffer);
Result<Import> ImportBuffer(const Gpu& gpu, const setup::Buffer& buffer);

}  // namespace yali

#endif  // YALI_IPC_CUDA_IPC_HANDLE_H_
