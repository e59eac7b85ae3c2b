// A test's own memory and streams, on the host or on a GPU, behind one face.
#ifndef YALI_TESTS_SUPPORT_DEVICE_H_
#define YALI_TESTS_SUPPORT_DEVICE_H_

#include <yali/yali.h>

#include <functional>
#include <memory>

namespace yali {

constexpr size_t kMiB = 1 << 20;

// Asks a child process, so that the caller can still fork ranks. YALI_TEST_GPU=1 says that there must be one.
bool HaveGpu();
// Whether the ranks run under MPS, where none may be killed or stopped.
bool UnderMps();

enum class MemoryKind { kOrdinary, kShared, kManaged, kPinned };

class TestDevice {
 public:
  explicit TestDevice(bool gpu);
  TestDevice(const TestDevice&) = delete;
  TestDevice& operator=(const TestDevice&) = delete;
  ~TestDevice();

  bool gpu() const { return gpu_; }
  yaliStream_t stream() const { return stream_; }

  // Of any kind but kShared. It lives as long as this does: freeing GPU memory would wait for other threads' kernels.
  char* Allocate(MemoryKind kind, size_t bytes);
  // Either way. It follows the stream's earlier work, and is done when it returns.
  void Copy(void* to, const void* from, size_t bytes) const;
  void Fill(void* to, int byte, size_t bytes) const;

  // The rest need a GPU.
  void CopyAsync(void* to, const void* from, size_t bytes) const;
  // Whether CUDA alone says that the stream's work went well.
  bool Drain() const;
  void Occupy(double seconds) const;
  // Captures what `enqueue` puts on the stream, and gives a function that launches it on a stream.
  std::function<void(yaliStream_t)> Capture(const std::function<void()>& enqueue) const;
  // Makes this device's stream wait for `other`'s work so far.
  void Follow(const TestDevice& other) const;
  static size_t FreeBytes();
  // Of this thread, once a communicator has been made.
  static bool HasContext();

 private:
  const bool gpu_;
  yaliStream_t stream_ = nullptr;
  std::vector<std::shared_ptr<void>> allocations_;
};

}  // namespace yali

#endif  // YALI_TESTS_SUPPORT_DEVICE_H_
