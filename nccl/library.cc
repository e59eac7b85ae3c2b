// NCCL's API: the calls that concern one process alone, which are those for its version, errors and memory.
#include <cstdlib>
#include <iterator>

#include "nccl/comm.h"
#include "nccl/settings.h"

namespace yali::nccl {
namespace {

// The last release that had no device API, which callers take from the version.
constexpr int kVersion = 22707;
// What NCCL asks of a window.
constexpr size_t kHostAlignment = 4096;

// Yali registers and deregisters collectively, and NCCL's programs deregister alone, even after a failure. So the
// buffer stays staged, as one does that NCCL cannot share.
Outcome Register(const char* function, Handle handle, const void* buffer, size_t bytes, void** ticket) {
  return Guard([&]() -> Status {
    YALI_ASSIGN(const SharedComm comm, Find(function, handle));
    YALI_TRY(NotNull(function, "the pointer for the handle", ticket));
    *ticket = nullptr;
    if (bytes == 0) return {};
    YALI_TRY(NotNull(function, "the buffer", buffer));
    YALI_ASSIGN(*ticket, comm->registrations().Add(function, bytes));
    return {};
  });
}

Outcome Deregister(const char* function, Handle handle, void* ticket) {
  return Guard([&]() -> Status {
    YALI_ASSIGN(const SharedComm comm, Find(function, handle));
    if (ticket == nullptr || comm->registrations().Take(ticket)) return {};
    return Refuse(Code::kInvalidUsage, "{}: {} is not registered with this communicator", function, ticket);
  });
}

Outcome NoDeviceApi(const char* function) {
  return Guard([&] {
    return Refuse(Code::kUnsupported, "{}: this is Yali, which lacks NCCL's device API; its own is <yali/device.cuh>",
                  function);
  });
}

}  // namespace

Outcome ncclGetVersion(int* version) {
  return Guard([&]() -> Status {
    YALI_TRY(NotNull("ncclGetVersion", "the pointer for the answer", version));
    *version = kVersion;
    return {};
  });
}

const char* ncclGetErrorString(Outcome outcome) {
  constexpr const char* kTexts[] = {"no error",
                                    "CUDA error",
                                    "system error, or out of memory",
                                    "internal error",
                                    "invalid argument",
                                    "invalid usage: the ranks' calls differ, or the call cannot be made",
                                    "some rank died, left, aborted, failed or did not arrive in time",
                                    "in progress"};
  const auto index = static_cast<unsigned>(outcome);
  return index < std::size(kTexts) ? kTexts[index] : "unknown result";
}

const char* ncclGetLastError(Handle /*comm*/) { return LastError::Get(); }

void ncclResetDebugInit() {
  Guard([] {
    ReadOnHost();
    return Status();
  });
}

Outcome ncclMemAlloc(void** pointer, size_t bytes) {
  return Guard([&]() -> Status {
    YALI_TRY(NotNull("ncclMemAlloc", "the pointer for the block", pointer));
    *pointer = nullptr;
    if (bytes == 0) return {};
    if (!ReadOnHost()) {
      YALI_ASSIGN(*pointer, AllocateOnGpu(bytes));
    } else if (posix_memalign(pointer, kHostAlignment, bytes) != 0) {
      return Refuse(Code::kOutOfMemory, "ncclMemAlloc: the host has no room for {} bytes", bytes);
    }
    return {};
  });
}

Outcome ncclMemFree(void* pointer) {
  return Guard([&]() -> Status {
    if (pointer != nullptr && !ReadOnHost()) return FreeOnGpu(pointer);
    std::free(pointer);
    return {};
  });
}

Outcome ncclCommRegister(Handle comm, void* buffer, size_t bytes, void** ticket) {
  return Register(__func__, comm, buffer, bytes, ticket);
}

Outcome ncclCommWindowRegister(Handle comm, void* buffer, size_t bytes, void** window, int /*flags*/) {
  return Register(__func__, comm, buffer, bytes, window);
}

Outcome ncclCommDeregister(Handle comm, void* ticket) { return Deregister(__func__, comm, ticket); }
Outcome ncclCommWindowDeregister(Handle comm, void* window) { return Deregister(__func__, comm, window); }

Outcome ncclDevCommCreate(Handle /*comm*/, const void* /*requirements*/, void* /*device_comm*/) {
  return NoDeviceApi(__func__);
}

Outcome ncclDevCommDestroy(Handle /*comm*/, const void* /*device_comm*/) { return NoDeviceApi(__func__); }

}  // namespace yali::nccl
