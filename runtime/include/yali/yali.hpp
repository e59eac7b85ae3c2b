/// @file
/// Yali's C++17 API: RAII owners for the objects of `<yali/yali.h>`, typed collectives, and exceptions in place of
/// codes.
///
/// Communicator, Buffer and Op are move-only, and may be destroyed in any order. Their destructors neither throw nor
/// wait for a peer to destroy its own.
#ifndef YALI_YALI_HPP_
#define YALI_YALI_HPP_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "yali.h"

// CUDA's narrow floats are only declared, so that a program that does not use them needs none of CUDA's headers.
// NOLINTBEGIN(readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(readability-identifier-naming)

namespace yali {
// The library has classes of the same names in `yali`. This keeps their symbols apart where it is linked statically.
inline namespace cpp_v1 {

/// What a failed call throws. `what()` is the full message.
class Error : public std::runtime_error {
 public:
  Error(yaliResult_t code, const std::string& message, std::vector<int> ranks = {})
      : std::runtime_error(message), code_(code), ranks_(std::make_shared<std::vector<int>>(std::move(ranks))) {}
  // There is no move constructor, because it would leave `ranks_` null.
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;

  /// Returns the call's result code.
  yaliResult_t code() const noexcept { return code_; }
  /// Returns the ranks to blame for the communicator's failure. The list is empty for an init, for a Request, and for
  /// an error that leaves the communicator usable.
  const std::vector<int>& ranks() const noexcept { return *ranks_; }

 private:
  yaliResult_t code_;
  std::shared_ptr<const std::vector<int>> ranks_;  // Shared, since copying an exception must not throw.
};

/// Throws Error unless `result` is a success. `result` must come from this thread's last call of the C API, and `comm`
/// is that call's communicator, if it had one.
inline void Check(yaliResult_t result, yaliComm_t comm = nullptr) {
  if (result == yaliSuccess) return;
  // This takes the thread's last error, since another thread may have changed the communicator's.
  const std::string message = yaliGetLastError(nullptr);
  std::vector<int> ranks(comm == nullptr ? 0 : static_cast<size_t>(yaliCommGetFailedRanks(comm, nullptr, 0)));
  if (!ranks.empty()) yaliCommGetFailedRanks(comm, ranks.data(), static_cast<int>(ranks.size()));
  throw Error(result, message.empty() ? yaliGetErrorString(result) : message, std::move(ranks));
}

namespace detail {

template <typename T>
struct Identity {
  using Type = T;
};
// A parameter of this type takes no part in deduction, so it can be nullptr.
template <typename T>
using Same = typename Identity<T>::Type;

template <typename T>
constexpr yaliDataType_t BuiltInType() {
  constexpr bool kInteger = (std::is_integral_v<T> && !std::is_same_v<T, bool>) || std::is_same_v<T, std::byte>;
  if constexpr (kInteger) {
    if (sizeof(T) == 1) return std::is_signed_v<T> ? yaliInt8 : yaliUint8;
    if (sizeof(T) == 4) return std::is_signed_v<T> ? yaliInt32 : yaliUint32;
    if (sizeof(T) == 8) return std::is_signed_v<T> ? yaliInt64 : yaliUint64;
  }
  if (std::is_same_v<T, float>) return yaliFloat32;
  if (std::is_same_v<T, double>) return yaliFloat64;
  if (std::is_same_v<T, __half>) return yaliFloat16;
  if (std::is_same_v<T, __nv_bfloat16>) return yaliBfloat16;
  if (std::is_same_v<T, __nv_fp8_e4m3>) return yaliFloat8e4m3;
  if (std::is_same_v<T, __nv_fp8_e5m2>) return yaliFloat8e5m2;
  return yaliDataTypeForceInt32;
}

}  // namespace detail

/// The data type of elements of `T`. Integers of 8, 32 and 64 bits, `std::byte`, `float`, `double`, and CUDA's
/// `__half`, `__nv_bfloat16`, `__nv_fp8_e4m3` and `__nv_fp8_e5m2` have one. Any other type does not compile until you
/// specialise this template, for example as `std::integral_constant<yaliDataType_t, yaliFloat16>`.
template <typename T>
struct DataTypeOf : std::integral_constant<yaliDataType_t, detail::BuiltInType<T>()> {
  static_assert(detail::BuiltInType<T>() != yaliDataTypeForceInt32, "Yali has no such type: see yali::DataTypeOf");
};

/// Owns a block of zero-copy memory from Communicator::Allocate. It keeps its communicator alive, and any thread may
/// destroy it. It must outlive the graphs that use it. A buffer that is destroyed during a capture may stay allocated
/// until its communicator is destroyed.
template <typename T>
class Buffer {
 public:
  Buffer() = default;

  /// On a GPU communicator this is the GPU's memory. NULL if the buffer is empty.
  T* data() noexcept { return block_.get(); }
  const T* data() const noexcept { return block_.get(); }
  /// Returns the number of elements.
  size_t size() const noexcept { return block_ ? size_ : 0; }

 private:
  friend class Communicator;
  struct Free {
    std::shared_ptr<YaliComm> comm;
    void operator()(T* block) const noexcept { yaliMemFree(comm.get(), block); }
  };

  Buffer(T* block, size_t count, std::shared_ptr<YaliComm> comm) : block_(block, Free{std::move(comm)}), size_(count) {}

  std::unique_ptr<T, Free> block_;
  size_t size_ = 0;
};

/// Owns a local registration, and keeps its communicator alive. Destroy it before the memory is freed.
class Registration {
 public:
  Registration() = default;
  Registration(Registration&& other) noexcept : id_(other.id_), comm_(std::move(other.comm_)) {}
  Registration& operator=(Registration other) noexcept {
    std::swap(id_, other.id_);
    std::swap(comm_, other.comm_);
    return *this;
  }
  ~Registration() {
    if (comm_) yaliMemDeregisterLocal(comm_.get(), id_);
  }

 private:
  friend class Communicator;

  Registration(yaliRegistration_t id, std::shared_ptr<YaliComm> comm) noexcept : id_(id), comm_(std::move(comm)) {}

  yaliRegistration_t id_ = 0;
  std::shared_ptr<YaliComm> comm_;
};

/// How to reduce elements of `T`: a built-in op, or a pre-multiplied sum, which keeps its communicator alive.
template <typename T>
class Op {
 public:
  /// The constructor is implicit, so that a call can take yaliSum.
  Op(yaliRedOp_t id) noexcept : id_(id) {}
  Op(Op&& other) noexcept : id_(std::exchange(other.id_, yaliRedOpForceInt32)), comm_(std::move(other.comm_)) {}
  Op& operator=(Op other) noexcept {
    std::swap(id_, other.id_);
    std::swap(comm_, other.comm_);
    return *this;
  }
  ~Op() {
    if (comm_) yaliRedOpDestroy(id_, comm_.get());
  }

  /// Returns the op's id for a call on `comm`. On another communicator the same id may mean another scalar, so there
  /// this returns an id that the call will refuse.
  yaliRedOp_t id(yaliComm_t comm) const noexcept { return !comm_ || comm_.get() == comm ? id_ : yaliRedOpForceInt32; }

 private:
  friend class Communicator;

  yaliRedOp_t id_;
  std::shared_ptr<YaliComm> comm_;
};

/// Returns a config with these fields. `name` must stay valid until the config has been used.
inline yaliConfig Config(int device = YALI_DEVICE_AUTO, double timeout_seconds = 0,
                         const char* name = nullptr) noexcept {
  yaliConfig config = YALI_CONFIG_INITIALIZER;
  config.device = device;
  config.timeoutSeconds = timeout_seconds;
  config.name = name;
  return config;
}

/// Calls yaliGetUniqueId.
inline yaliUniqueId GetUniqueId() {
  yaliUniqueId id{};
  Check(yaliGetUniqueId(&id));
  return id;
}

namespace detail {

template <typename Calls>
void OpenGroupWith(const Calls& calls) {
  Check(yaliGroupStart());
  try {
    calls();
  } catch (...) {
    yaliGroupEnd();
    throw;
  }
}

}  // namespace detail

/// Calls `calls()` between yaliGroupStart and yaliGroupEnd. If it throws, the calls that it has already made still run,
/// since peers wait for them. Inside a group, FromId, OnDevices, Split, Shrink, Repair and Allocate throw, because
/// their results would come only at its end.
template <typename Calls>
void Group(const Calls& calls) {
  detail::OpenGroupWith(calls);
  Check(yaliGroupEnd());
}

/// Owns a request from Async. The calls use their buffers until they are done, so the destructor waits for them, as
/// that of a future from std::async does. It ignores their failure.
class Request {
 public:
  Request() = default;
  explicit Request(yaliRequest_t request) noexcept : request_(request) {}

  /// Returns whether the calls are done, and throws Error if they have failed.
  bool Test() const { return Wait(0); }
  /// Like Test, after waiting for up to `seconds`.
  bool Wait(double seconds = std::numeric_limits<double>::infinity()) const {
    int done = 0;
    Check(yaliRequestWait(request_.get(), seconds, &done));
    return done != 0;
  }
  /// Calls yaliRequestOnDone. `callback` must not throw. It may give its argument to Check, to get the message.
  void OnDone(std::function<void(yaliResult_t)> callback) const {
    using Callback = decltype(callback);
    auto kept = std::make_unique<Callback>(std::move(callback));
    const auto call = [](void* context, yaliResult_t result) noexcept {
      (*std::unique_ptr<Callback>(static_cast<Callback*>(context)))(result);
    };
    Check(yaliRequestOnDone(request_.get(), call, kept.get()));
    static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): `call` owns it now
  }
  /// Lets the calls go on without this object.
  void Detach() noexcept { yaliRequestFree(request_.release()); }

 private:
  struct WaitAndFree {
    void operator()(yaliRequest_t request) const noexcept {
      int done = 0;
      yaliRequestWait(request, std::numeric_limits<double>::infinity(), &done);
      yaliRequestFree(request);
    }
  };

  std::unique_ptr<YaliRequest, WaitAndFree> request_;
};

/// Like Group, but only starts the calls.
template <typename Calls>
[[nodiscard]] Request Async(const Calls& calls) {
  detail::OpenGroupWith(calls);
  yaliRequest_t request = nullptr;
  Check(yaliGroupEndAsync(&request));
  return Request(request);
}

/// Each method calls the C function of the same name, has its threading rules, and throws Error if it fails. The data
/// type follows from the pointers. A buffer that only the root uses may be `nullptr` on the other ranks.
///
/// The communicator is destroyed once this object and all its buffers, registrations and ops have been. Only then do
/// peers learn that the rank has left. Abort tells them at once.
class Communicator {
 public:
  /// Makes an empty object, like one that has been moved from. Its calls throw an Error with yaliInvalidArgument.
  Communicator() = default;
  /// Takes over a communicator that the C API made.
  explicit Communicator(yaliComm_t comm) : comm_(comm, [](yaliComm_t made) { yaliCommDestroy(made); }) {}
  Communicator(Communicator&&) noexcept = default;
  Communicator& operator=(Communicator&&) noexcept = default;

  /// Calls yaliCommInitFromEnv.
  static Communicator FromEnv(const yaliConfig& config = Config()) {
    return Init([&](yaliComm_t* comm) { return yaliCommInitFromEnv(comm, &config); });
  }
  /// Calls yaliCommInitRank.
  static Communicator FromId(int world_size, const yaliUniqueId& id, int rank, const yaliConfig& config = Config()) {
    RefuseInGroup("FromId");
    return Init([&](yaliComm_t* comm) { return yaliCommInitRank(comm, world_size, id, rank, &config); });
  }
  /// Creates all ranks of a new job, with rank r on devices[r]. One thread can then drive them all, using Group.
  static std::vector<Communicator> OnDevices(const std::vector<int>& devices, double timeout_seconds = 0) {
    RefuseInGroup("OnDevices");
    const yaliUniqueId id = GetUniqueId();
    std::vector<yaliComm_t> made(devices.size());
    std::vector<Communicator> ranks;
    ranks.reserve(devices.size());
    Check(yaliGroupStart());
    for (size_t rank = 0; rank < devices.size(); ++rank) {
      const yaliConfig config = Config(devices[rank], timeout_seconds);
      yaliCommInitRank(&made[rank], static_cast<int>(devices.size()), id, static_cast<int>(rank), &config);
    }
    const yaliResult_t result = yaliGroupEnd();
    for (yaliComm_t comm : made) ranks.emplace_back(comm);
    Check(result);
    return ranks;
  }
  /// Calls yaliCommInitBootstrap.
  static Communicator FromBootstrap(const yaliBootstrap& bootstrap, const yaliConfig& config = Config()) {
    return Init([&](yaliComm_t* comm) { return yaliCommInitBootstrap(comm, &bootstrap, &config); });
  }
  /// Calls yaliCommInitMpi. It takes the MPI_Comm itself, and not its address.
  template <typename MpiComm>
  static Communicator FromMpi(MpiComm mpi_comm, const yaliConfig& config = Config()) {
    return Init([&](yaliComm_t* comm) { return yaliCommInitMpi(comm, &mpi_comm, &config); });
  }

  /// Returns the handle for use with the C API. This object still owns it.
  yaliComm_t get() const noexcept { return comm_.get(); }
  explicit operator bool() const noexcept { return get() != nullptr; }

  int rank() const noexcept { return yaliCommRank(get()); }
  int size() const noexcept { return yaliCommSize(get()); }
  int local_rank() const noexcept { return yaliCommLocalRank(get()); }
  int local_size() const noexcept { return yaliCommLocalSize(get()); }
  int device() const noexcept { return yaliCommDevice(get()); }
  std::string Describe() const { return yaliCommDescribe(get()); }

  /// Returns the child communicator, which is empty for a negative color.
  [[nodiscard]] Communicator Split(int color, int key = 0, const yaliConfig& config = Config()) const {
    RefuseInGroup("Split");
    return Init([&](yaliComm_t* made) { return yaliCommSplit(get(), color, key, made, &config); }, get());
  }
  [[nodiscard]] Communicator Shrink(const std::vector<int>& exclude = {}, const yaliConfig& config = Config()) const {
    RefuseInGroup("Shrink");
    const auto count = static_cast<int>(exclude.size());
    return Init([&](yaliComm_t* made) { return yaliCommShrink(get(), exclude.data(), count, made, &config); }, get());
  }
  [[nodiscard]] Communicator Repair(const yaliConfig& config = Config()) const {
    RefuseInGroup("Repair");
    return Init([&](yaliComm_t* made) { return yaliCommRepair(get(), made, &config); }, get());
  }
  bool IsReplacement() const noexcept { return yaliCommIsReplacement(get()) != 0; }

  void Abort() const { Check(yaliCommAbort(get()), get()); }
  void Abort(const std::string& reason) const { Check(yaliCommAbortWithReason(get(), reason.c_str()), get()); }
  /// Throws if yaliCommGetAsyncError returns a failure.
  void CheckAsyncError() const { Check(yaliCommGetAsyncError(get()), get()); }
  void Synchronize(yaliStream_t stream = nullptr) const { Check(yaliCommSynchronize(get(), stream), get()); }
  void SetTimeout(double seconds) const { Check(yaliCommSetTimeout(get(), seconds), get()); }
  bool IsIdle() const noexcept { return yaliCommIsIdle(get()) != 0; }

  void Suspend() const { Check(yaliCommSuspend(get()), get()); }
  void Resume() const { Check(yaliCommResume(get()), get()); }
  uint64_t MemStats(yaliMemStat_t stat) const {
    uint64_t value = 0;
    Check(yaliCommMemStats(get(), stat, &value), get());
    return value;
  }

  /// Calls yaliMemAlloc. The elements are not initialised.
  template <typename T>
  [[nodiscard]] Buffer<T> Allocate(size_t count) const {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= 512, "the heap holds plain bytes");
    RefuseInGroup("Allocate");
    // A size that overflows still goes to the library, since the peers are waiting for this rank there.
    const size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    void* block = nullptr;
    Check(yaliMemAlloc(get(), &block, bytes), get());
    return {static_cast<T*>(block), count, comm_};
  }
  /// Calls yaliMemRegister. The registration has no owner, because deregistering waits for every rank, and a destructor
  /// must not.
  void Register(void* pointer, size_t bytes) const { Check(yaliMemRegister(get(), pointer, bytes), get()); }
  void Deregister(void* pointer) const { Check(yaliMemDeregister(get(), pointer), get()); }
  /// Calls yaliMemRegisterLocal.
  [[nodiscard]] Registration RegisterLocal(void* pointer, size_t bytes) const {
    yaliRegistration_t id = 0;
    Check(yaliMemRegisterLocal(get(), pointer, bytes, &id), get());
    return {id, comm_};
  }

  /// Calls yaliRedOpCreatePreMulSum.
  template <typename T>
  [[nodiscard]] Op<T> PreMulSum(T scalar) const {
    return CreateOp(&scalar, /*on_device=*/0);
  }
  /// Like PreMulSum, but each call reads the scalar when it runs, from the communicator's kind of memory.
  template <typename T>
  [[nodiscard]] Op<T> PreMulSumAt(const T* scalar) const {
    return CreateOp(scalar, /*on_device=*/1);
  }

  template <typename T>
  void AllReduce(const T* send, T* recv, size_t count, const Op<detail::Same<T>>& op,
                 yaliStream_t stream = nullptr) const {
    Check(yaliAllReduce(send, recv, count, DataTypeOf<T>::value, op.id(get()), get(), stream), get());
  }
  template <typename T>
  void Reduce(const T* send, detail::Same<T>* recv, size_t count, const Op<detail::Same<T>>& op, int root,
              yaliStream_t stream = nullptr) const {
    Check(yaliReduce(send, recv, count, DataTypeOf<T>::value, op.id(get()), root, get(), stream), get());
  }
  template <typename T>
  void ReduceScatter(const T* send, T* recv, size_t recv_count, const Op<detail::Same<T>>& op,
                     yaliStream_t stream = nullptr) const {
    Check(yaliReduceScatter(send, recv, recv_count, DataTypeOf<T>::value, op.id(get()), get(), stream), get());
  }
  template <typename T>
  void AllGather(const T* send, T* recv, size_t send_count, yaliStream_t stream = nullptr) const {
    Check(yaliAllGather(send, recv, send_count, DataTypeOf<T>::value, get(), stream), get());
  }
  template <typename T>
  void Broadcast(const detail::Same<T>* send, T* recv, size_t count, int root, yaliStream_t stream = nullptr) const {
    Check(yaliBroadcast(send, recv, count, DataTypeOf<T>::value, root, get(), stream), get());
  }
  template <typename T>
  void AllToAll(const T* send, T* recv, size_t count_per_rank, yaliStream_t stream = nullptr) const {
    Check(yaliAllToAll(send, recv, count_per_rank, DataTypeOf<T>::value, get(), stream), get());
  }
  /// Each array has an entry for every rank. The offsets may be nullptr.
  template <typename T>
  void AllToAllV(const T* send, const size_t* send_counts, const size_t* send_offsets, T* recv,
                 const size_t* recv_counts, const size_t* recv_offsets, yaliStream_t stream = nullptr) const {
    Check(yaliAllToAllV(send, send_counts, send_offsets, recv, recv_counts, recv_offsets, DataTypeOf<T>::value, get(),
                        stream),
          get());
  }
  template <typename T>
  void Gather(const T* send, detail::Same<T>* recv, size_t send_count, int root, yaliStream_t stream = nullptr) const {
    Check(yaliGather(send, recv, send_count, DataTypeOf<T>::value, root, get(), stream), get());
  }
  template <typename T>
  void Scatter(const detail::Same<T>* send, T* recv, size_t recv_count, int root, yaliStream_t stream = nullptr) const {
    Check(yaliScatter(send, recv, recv_count, DataTypeOf<T>::value, root, get(), stream), get());
  }
  template <typename T>
  void AllReduceRmsNorm(T* x, T* residual, const T* weight, size_t rows, size_t width, float epsilon,
                        yaliRedOp_t op = yaliSum, yaliStream_t stream = nullptr, void* quantized = nullptr,
                        const float* scale = nullptr) const {
    Check(yaliAllReduceRmsNorm(x, residual, weight, rows, width, DataTypeOf<T>::value, op, epsilon, quantized, scale,
                               get(), stream),
          get());
  }
  template <typename T>
  void AllToAllDeviceCounts(const T* send, const int64_t* send_counts, T* recv, int64_t* recv_counts, size_t capacity,
                            size_t width, yaliStream_t stream = nullptr) const {
    Check(yaliAllToAllDeviceCounts(send, send_counts, recv, recv_counts, capacity, width, DataTypeOf<T>::value, get(),
                                   stream),
          get());
  }
  void Barrier(yaliStream_t stream = nullptr) const { Check(yaliBarrier(get(), stream), get()); }

  template <typename T>
  void Send(const T* send, size_t count, int peer, yaliStream_t stream = nullptr) const {
    Check(yaliSend(send, count, DataTypeOf<T>::value, peer, get(), stream), get());
  }
  template <typename T>
  void Recv(T* recv, size_t count, int peer, yaliStream_t stream = nullptr) const {
    Check(yaliRecv(recv, count, DataTypeOf<T>::value, peer, get(), stream), get());
  }
  template <typename T>
  void SendTagged(const T* send, size_t count, int peer, int tag) const {
    Check(yaliSendTagged(send, count, DataTypeOf<T>::value, peer, tag, get(), nullptr), get());
  }
  template <typename T>
  void RecvTagged(T* recv, size_t count, int peer, int tag, int* source = nullptr) const {
    Check(yaliRecvTagged(recv, count, DataTypeOf<T>::value, peer, tag, source, get(), nullptr), get());
  }

 private:
  static void RefuseInGroup(const std::string& method) {
    if (yaliGroupDepth() == 0) return;
    throw Error(yaliInvalidUsage, method + " cannot be called in a group, since its result would come only at the end");
  }

  template <typename Make>
  static Communicator Init(const Make& make, yaliComm_t parent = nullptr) {
    yaliComm_t comm = nullptr;
    Check(make(&comm), parent);
    return Communicator(comm);
  }

  template <typename T>
  Op<T> CreateOp(const T* scalar, int on_device) const {
    Op<T> op = yaliSum;
    Check(yaliRedOpCreatePreMulSum(&op.id_, scalar, DataTypeOf<T>::value, on_device, get()), get());
    op.comm_ = comm_;
    return op;
  }

  std::shared_ptr<YaliComm> comm_;
};

}  // namespace cpp_v1
}  // namespace yali

#endif  // YALI_YALI_HPP_
