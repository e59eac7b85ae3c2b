// Times five float32 calls as a program written for NCCL makes them, and checks every element of their results.
// Usage: time_calls RACE WHERE LIBRARY BYTES...
// LIBRARY is the path of a libnccl.so.2. WHERE is `shared` for GPU 0, `own` for a GPU each, or `host`. RACE is one of:
//   calls       the five calls on the communicator of an init
//   split       the same on that communicator and on its eighth split
//   hold        the same through Yali's own API, with `holdSeconds` off and on
//   registered  an all-reduce on registered buffers, and a copy of as many bytes
//   pinned      an all-reduce, which must have YALI_DISABLE_IPC=1, and copies of the least that it moves over PCIe
//   norm        yaliAllReduceRmsNorm on bfloat16, and Yali's and the library's all-reduce before add_norm.cuh's kernel.
//               These results are not checked here: yali-bench does that
//   counts      yaliAllToAllDeviceCounts with equal counts and yaliAllToAll, and the tree sum and the plain one
// Rank 0 prints lines of "CALL BYTES NAME MICROSECONDS".
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>
#include <yali/yali.hpp>

#include "nccl/abi.h"
#include "tools/compare/add_norm.cuh"
#include "tools/compare/call_timer.cuh"

namespace {

using yali::nccl::CommHandle;
using yali::tools::Call;
using yali::tools::CallTimer;
using yali::tools::Candidate;
using yali::tools::Fill;
using yali::tools::Quit;
using yali::tools::Work;

constexpr size_t kMaxBytes = size_t{1} << 30U;

// The library is opened by its path, so there is no doubt which one is timed.
class Nccl {
 public:
  explicit Nccl(const char* path) : library_(dlopen(path, RTLD_NOW)) {
    if (library_ == nullptr) Quit(dlerror());
  }

  // Returns a function that calls the library's `name`, and ends the process if that fails.
  template <typename Function>
  auto Find(const char* name) const {
    return [name, function = Symbol<Function>(name),
            message = Symbol<decltype(yali::nccl::ncclGetLastError)>("ncclGetLastError")](auto... arguments) {
      const auto result = static_cast<int>(function(arguments...));
      if (result != 0) Quit(std::string(name) + " returned " + std::to_string(result) + ": " + message(nullptr));
    };
  }

 private:
  template <typename Function>
  Function* Symbol(const char* name) const {
    void* symbol = dlsym(library_, name);
    if (symbol == nullptr) Quit(std::string("the library has no ") + name);
    return reinterpret_cast<Function*>(symbol);
  }

  void* const library_;
};

#define YALI_NCCL(name) nccl_.Find<decltype(yali::nccl::name)>(#name)

template <typename Function>
auto Checked(Function* function) {
  return [function](auto... arguments) { yali::Check(function(arguments...), nullptr); };
}

class Benchmark : private CallTimer {
 public:
  Benchmark(const std::string& where, const char* library, std::vector<size_t> sizes)
      : CallTimer(where, std::move(sizes)), nccl_(library) {}

  void RaceCalls() {
    CommHandle comm = Init();
    Run({ThroughNccl("init", comm)});
    YALI_NCCL(ncclCommDestroy)(comm);
  }

  void RaceSplit() {
    constexpr int kSplits = 8;
    std::vector<CommHandle> comms{Init()};
    for (int split = 0; split < kSplits; ++split) {
      CommHandle child = nullptr;
      YALI_NCCL(ncclCommSplit)(comms.back(), 0, static_cast<int>(rank_), &child, nullptr);
      comms.push_back(child);
    }
    Run({ThroughNccl("parent", comms.front()), ThroughNccl("split", comms.back())});
    std::for_each(comms.rbegin(), comms.rend(), YALI_NCCL(ncclCommDestroy));
  }

  void RaceHold() {
    yaliConfig config = yali::Config(ordinal_);
    config.flags = YALI_BUFFER_SENDS;  // The drop-in's other flags do not change how a call runs.
    const auto off = yali::Communicator::FromEnv(config);
    config.holdSeconds = 10;
    const auto on = yali::Communicator::FromEnv(config);
    Run({ThroughYali("off", off.get()), ThroughYali("on", on.get())});
  }

  void RaceRegistered() {
    CommHandle comm = Init();
    void* buffers[2] = {};
    void* registrations[2] = {};
    for (int i = 0; i < 2; ++i) {
      YALI_NCCL(ncclMemAlloc)(&buffers[i], max_bytes_);
      YALI_NCCL(ncclCommRegister)(comm, buffers[i], max_bytes_, &registrations[i]);
    }
    send_ = static_cast<float*>(buffers[0]);
    recv_ = static_cast<float*>(buffers[1]);
    // A registration is a local call, so peers may map the buffers some time after it has returned.
    std::this_thread::sleep_for(std::chrono::milliseconds(ordinal_ == YALI_DEVICE_HOST ? 0 : 300));
    Run({OnlyAllReduce("registered", comm),
         {"copy", [this](uint32_t count) { return std::vector{Copies(count)}; }, false}});
    for (int i = 0; i < 2; ++i) {
      YALI_NCCL(ncclCommDeregister)(comm, registrations[i]);
      YALI_NCCL(ncclMemFree)(buffers[i]);
    }
    YALI_NCCL(ncclCommDestroy)(comm);
  }

  // An all-reduce through host memory writes at least its buffer on each rank, and reads 2 (N - 1) buffers in all. The
  // copy engines move that much in both directions at once. On a shared GPU, one rank makes all the copies.
  void RacePinned() {
    if (ordinal_ == YALI_DEVICE_HOST) Quit("the race through pinned memory needs a GPU");
    const size_t most_bytes = 2 * max_bytes_ * ranks_;
    const yali::tools::Memory on_gpu = device_->Allocate(2 * most_bytes);
    std::byte* on_host = nullptr;
    cudaStream_t second = nullptr;
    if (cudaMallocHost(&on_host, 2 * most_bytes) != cudaSuccess ||
        cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking) != cudaSuccess) {
      Quit(cudaGetErrorString(cudaGetLastError()));
    }
    const auto copies = [&](uint32_t count) {
      const size_t written = count * sizeof(float) * (own_gpus_ ? 1 : rank_ == 0 ? ranks_ : 0);
      const size_t read = written / ranks_ * 2 * (ranks_ - 1);
      const Work enqueue = [&, written, read] {
        cudaMemcpyAsync(on_gpu.get(), on_host, read, cudaMemcpyHostToDevice, Stream());
        cudaMemcpyAsync(on_host + most_bytes, on_gpu.get() + most_bytes, written, cudaMemcpyDeviceToHost, second);
        cudaStreamSynchronize(second);
      };
      return std::vector<Call>{{"all_reduce", enqueue, {}}};
    };
    CommHandle comm = Init();
    Run({OnlyAllReduce("pinned", comm), {"copies", copies, false}});
    YALI_NCCL(ncclCommDestroy)(comm);
    cudaStreamDestroy(second);
    cudaFreeHost(on_host);
  }

  void RaceNorm() {
    constexpr float kEpsilon = 1e-6F;
    constexpr uint32_t kWidest = 8192;
    if (ordinal_ == YALI_DEVICE_HOST || max_bytes_ < size_t{2} * kWidest)
      Quit("the race of norms needs a GPU, and a size of 16 KiB or more");
    CommHandle theirs = Init();
    const auto ours = yali::Communicator::FromEnv(yali::Config(ordinal_));
    const yali::tools::Memory weight = device_->Allocate(size_t{2} * kWidest);
    ForEach(kWidest / 2, Fill{reinterpret_cast<float*>(weight.get()), 0, 0});
    // A size below one row stands for one row.
    const auto candidate = [&](const char* name, auto enqueue) {
      return Candidate{
          name, [=](uint32_t count) {
            const auto of = [&](uint32_t width) { return [=] { enqueue(std::max(2 * count / width, 1U), width); }; };
            return std::vector<Call>{{"hidden_4096", of(kWidest / 2), {}}, {"hidden_8192", of(kWidest), {}}};
          }};
    };
    const auto unfused = [&](auto all_reduce, auto comm) {
      return [=, this, &weight](uint32_t rows, uint32_t width) {
        all_reduce(send_, send_, size_t{rows} * width, yaliBfloat16, yaliSum, comm, Stream());
        yali::tools::LaunchAddNorm(send_, recv_, weight.get(), rows, width, kEpsilon, Stream());
      };
    };
    const auto fused = [&](uint32_t rows, uint32_t width) {
      Checked(yaliAllReduceRmsNorm)(send_, recv_, weight.get(), rows, width, yaliBfloat16, yaliSum, kEpsilon, nullptr,
                                    nullptr, ours.get(), Stream());
    };
    Run({candidate("fused", fused), candidate("unfused", unfused(Checked(yaliAllReduce), ours.get())),
         candidate("library", unfused(YALI_NCCL(ncclAllReduce), theirs))});
    YALI_NCCL(ncclCommDestroy)(theirs);
  }

  void RaceCounts() {
    constexpr uint32_t kWidth = 4;
    const auto comm = yali::Communicator::FromEnv(yali::Config(ordinal_));
    const yali::tools::Memory memory = device_->Allocate(2 * sizeof(int64_t) * ranks_);
    auto* const counts = reinterpret_cast<int64_t*>(memory.get());
    const auto calls = [&](bool plain, uint32_t count) {
      const uint32_t block = count / ranks_ / kWidth * kWidth;
      const std::vector<int64_t> rows(ranks_, block / kWidth);
      device_->Upload(memory.get(), reinterpret_cast<const std::byte*>(rows.data()), sizeof(int64_t) * ranks_);
      const Work exchange = [=, this, &comm] {
        plain ? comm.AllToAll(send_, recv_, block, Stream())
              : comm.AllToAllDeviceCounts(send_, counts, recv_, counts + ranks_, block / kWidth * ranks_, kWidth,
                                          Stream());
      };
      const Work sum = [=, this, &comm] {
        comm.AllReduce(send_, recv_, count, plain ? yaliSum : yaliTreeSum, Stream());
      };
      return std::vector<Call>{{"all_to_all_device_counts", exchange, {block * ranks_, block, 0, 1, rank_ * block}},
                               {"tree_sum", sum, {count, count, 0, ranks_, 0}}};
    };
    Run({{"plain", std::bind_front(calls, true)}, {"variant", std::bind_front(calls, false)}});
  }

 private:
  CommHandle Init() const {
    yaliUniqueId id{};
    if (rank_ == 0) YALI_NCCL(ncclGetUniqueId)(&id);
    auto* bytes = reinterpret_cast<uint8_t*>(&id);
    host_.Broadcast(bytes, bytes, sizeof id, 0);
    CommHandle comm = nullptr;
    YALI_NCCL(ncclCommInitRank)(&comm, static_cast<int>(ranks_), id, static_cast<int>(rank_));
    return comm;
  }

  Candidate ThroughNccl(const char* name, CommHandle comm) const {
    return FiveCalls(name, comm, YALI_NCCL(ncclAllReduce), YALI_NCCL(ncclAllGather), YALI_NCCL(ncclReduceScatter),
                     YALI_NCCL(ncclSend), YALI_NCCL(ncclRecv), YALI_NCCL(ncclGroupStart), YALI_NCCL(ncclGroupEnd));
  }

  Candidate OnlyAllReduce(const char* name, CommHandle comm) const {
    return {name, [five = ThroughNccl(name, comm)](uint32_t count) { return std::vector{five.calls(count)[0]}; }};
  }

  Candidate ThroughYali(const char* name, yaliComm_t comm) const {
    return FiveCalls(name, comm, Checked(yaliAllReduce), Checked(yaliAllGather), Checked(yaliReduceScatter),
                     Checked(yaliSend), Checked(yaliRecv), Checked(yaliGroupStart), Checked(yaliGroupEnd));
  }

  // NCCL's functions and Yali's take the same arguments. `count` is that of the larger buffer.
  Candidate FiveCalls(const char* name, auto comm, auto all_reduce, auto all_gather, auto reduce_scatter, auto send,
                      auto recv, auto group_start, auto group_end) const {
    yaliStream_t stream = device_->stream();
    const auto calls = [=, this](uint32_t count) -> std::vector<Call> {
      const uint32_t block = count / ranks_;
      const uint32_t previous = (rank_ + ranks_ - 1) % ranks_;
      const Work shift = [=, this] {
        group_start();
        send(send_, count, yaliFloat32, (rank_ + 1) % ranks_, comm, stream);
        recv(recv_, count, yaliFloat32, previous, comm, stream);
        group_end();
      };
      const Work all_to_all = [=, this] {
        group_start();
        for (uint32_t peer = 0; peer < ranks_; ++peer) {
          send(send_ + size_t{peer} * block, block, yaliFloat32, peer, comm, stream);
          recv(recv_ + size_t{peer} * block, block, yaliFloat32, peer, comm, stream);
        }
        group_end();
      };
      return {{"all_reduce",
               [=, this] { all_reduce(send_, recv_, count, yaliFloat32, yaliSum, comm, stream); },
               {count, count, 0, ranks_, 0}},
              {"all_gather",
               [=, this] { all_gather(send_, recv_, block, yaliFloat32, comm, stream); },
               {block * ranks_, block, 0, 1, 0}},
              {"reduce_scatter",
               [=, this] { reduce_scatter(send_, recv_, block, yaliFloat32, yaliSum, comm, stream); },
               {block, block, 0, ranks_, rank_ * block}},
              {"send_recv", shift, {count, count, previous, 1, 0}},
              {"all_to_all_p2p", all_to_all, {block * ranks_, block, 0, 1, rank_ * block}}};
    };
    return {name, calls};
  }

  // An all-reduce reads and writes at least one buffer for each rank. On a shared GPU, one rank copies them all.
  Call Copies(uint32_t count) const {
    const uint32_t copies = own_gpus_ ? 1 : rank_ == 0 ? ranks_ : 0;
    const Work enqueue = [=, this] {
      for (uint32_t copy = 0; copy < copies; ++copy) {
        device_->Copy(ordinary_recv_.get(), ordinary_send_.get(), count * sizeof(float));
      }
    };
    return {"all_reduce", enqueue, {}};
  }

  const Nccl nccl_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (Benchmark::*)()> races = {
      {"calls", &Benchmark::RaceCalls},           {"split", &Benchmark::RaceSplit},   {"hold", &Benchmark::RaceHold},
      {"registered", &Benchmark::RaceRegistered}, {"pinned", &Benchmark::RacePinned}, {"norm", &Benchmark::RaceNorm},
      {"counts", &Benchmark::RaceCounts}};
  const std::string where = argc > 4 ? argv[2] : "";
  if ((where != "shared" && where != "own" && where != "host") || !races.contains(argv[1])) {
    Quit("usage: time_calls calls|split|hold|registered|pinned|norm|counts shared|own|host LIBRARY BYTES...");
  }
  std::vector<size_t> sizes;
  for (int argument = 4; argument < argc; ++argument) {
    char* end = nullptr;
    sizes.push_back(std::strtoull(argv[argument], &end, 10));
    if (*end != '\0' || sizes.back() == 0 || sizes.back() > kMaxBytes)
      Quit("a size must be a number of bytes, up to 1 GiB");
  }
  if (where == "host") setenv("YALI_DEVICE", "host", 1);  // The drop-in has no other way to choose the host.
  Benchmark benchmark(where, argv[3], sizes);
  (benchmark.*races.at(argv[1]))();
  return 0;
} catch (const std::exception& error) {
  Quit(error.what());
}
