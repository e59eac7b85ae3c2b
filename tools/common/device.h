// Memory and one stream, on the host or on a GPU, so that a tool is written once for both. Every failure throws.
#ifndef YALI_TOOLS_COMMON_DEVICE_H_
#define YALI_TOOLS_COMMON_DEVICE_H_

#include <yali/yali.h>

#include <cstddef>
#include <functional>
#include <memory>

namespace yali::tools {

using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;
// Enqueues work on the device's stream.
using Work = std::function<void()>;

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual yaliStream_t stream() const = 0;
  virtual Memory Allocate(size_t bytes) = 0;

  // From and to the host's memory. Both follow the stream's earlier work, and have ended when they return.
  virtual void Upload(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void Download(std::byte* to, const std::byte* from, size_t bytes) = 0;

  // Enqueues a copy within the device.
  virtual void Copy(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void Synchronize() = 0;

  // Records `work` in a CUDA graph without running it. The result launches that graph.
  virtual Work Capture(const Work& work) = 0;
};

// `ordinal` is YALI_DEVICE_HOST, or a GPU, which becomes this thread's current one.
std::unique_ptr<Device> OpenDevice(int ordinal);

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMMON_DEVICE_H_
