// Times calls on all ranks of a job, and checks every element of their float32 results. time_calls.cu has the races.
#ifndef YALI_TOOLS_COMPARE_CALL_TIMER_CUH_
#define YALI_TOOLS_COMPARE_CALL_TIMER_CUH_

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>
#include <yali/yali.hpp>

#include "tools/common/device.h"

namespace yali::tools {

constexpr unsigned kBlocks = 256;
constexpr unsigned kThreads = 256;

// A failure unwinds nothing, because freeing GPU memory would wait for calls that the peers may never match.
[[noreturn]] inline void Quit(const std::string& message) {
  std::fprintf(stderr, "time_calls: %s\n", message.c_str());
  std::_Exit(1);
}

// The inputs are pseudo-random integers, so that their sum is exact in any order. Each seed gives different ones.
__host__ __device__ inline float Input(uint32_t seed, uint32_t rank, uint32_t index) {
  uint64_t bits = (uint64_t{seed} << 42U | uint64_t{rank} << 32U | index) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 32U) * 0x9e3779b97f4a7c15U;
  return static_cast<float>(bits >> 52U);
}

// Describes a result of `count` elements, in blocks of `block`. Block b is the sum of `sources` consecutive ranks'
// inputs from element `offset` on, and the first of those ranks is `first + b`.
struct Expected {
  uint32_t count;
  uint32_t block;
  uint32_t first;
  uint32_t sources;
  uint32_t offset;

  __host__ __device__ float At(uint32_t seed, uint32_t index) const {
    float sum = 0;
    for (uint32_t source = 0; source < sources; ++source) {
      sum += Input(seed, first + index / block + source, offset + index % block);
    }
    return sum;
  }
};

template <typename Function>
__global__ void ForEachKernel(uint32_t count, Function function) {
  for (uint32_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) function(i);
}

struct Fill {
  float* send;
  uint32_t seed;
  uint32_t rank;
  __host__ __device__ void operator()(uint32_t index) const { send[index] = Input(seed, rank, index); }
};

// Leaves the index of some wrong element in `wrong`.
struct Verify {
  const float* recv;
  uint32_t seed;
  Expected expected;
  int64_t* wrong;
  __host__ __device__ void operator()(uint32_t index) const {
    if (recv[index] != expected.At(seed, index)) *wrong = index;
  }
};

static __global__ void EmptyKernel() {}

// One call with all its arguments. `expected` has no elements if the call is not checked.
struct Call {
  const char* name;
  Work enqueue;
  Expected expected;
};

struct Candidate {
  const char* name;
  std::function<std::vector<Call>(uint32_t count)> calls;
  bool in_graph = true;
};

// Every rank makes one, and runs the same candidates. It owns the device and the buffers that the calls use.
class CallTimer {
 protected:
  CallTimer(const std::string& where, std::vector<size_t> sizes)
      : sizes_(std::move(sizes)),
        max_bytes_(*std::max_element(sizes_.begin(), sizes_.end())),
        own_gpus_(where == "own"),
        ordinal_(where == "host" ? YALI_DEVICE_HOST : static_cast<int>(own_gpus_ ? rank_ : 0)) {}

  template <typename Function>
  void ForEach(uint32_t count, const Function& function) const {
    if (ordinal_ == YALI_DEVICE_HOST) {
      for (uint32_t i = 0; i < count; ++i) function(i);
      return;
    }
    ForEachKernel<<<kBlocks, kThreads, 0, Stream()>>>(count, function);
    if (const cudaError_t error = cudaPeekAtLastError(); error != cudaSuccess) Quit(cudaGetErrorString(error));
  }

  cudaStream_t Stream() const { return static_cast<cudaStream_t>(device_->stream()); }

  // Runs `work` on inputs that no call has had, so a result that is left from an earlier call counts as wrong.
  void RunChecked(const Call& call, uint32_t count, const Work& work) {
    ForEach(count, Fill{send_, ++seed_, rank_});
    int64_t wrong = -1;
    auto* const wrong_bytes = reinterpret_cast<std::byte*>(&wrong);
    device_->Upload(wrong_.get(), wrong_bytes, sizeof wrong);
    host_.Barrier();
    work();
    device_->Synchronize();
    host_.Barrier();  // This keeps the check from sharing the GPU with a call that a peer is still timing.
    ForEach(call.expected.count, Verify{recv_, seed_, call.expected, reinterpret_cast<int64_t*>(wrong_.get())});
    device_->Download(wrong_bytes, wrong_.get(), sizeof wrong);
    if (wrong < 0) return;
    Quit("rank " + std::to_string(rank_) + ": element " + std::to_string(wrong) + " is wrong after " + call.name +
         " of " + std::to_string(count * sizeof(float)) + " bytes");
  }

  // Returns the median time of one call, in microseconds, on the rank where that is longest.
  double Time(const Call& call, uint32_t count, bool in_graph) {
    constexpr int kRounds = 5;
    const int calls = count * sizeof(float) > (size_t{1} << 20U) ? 4 : 20;
    const bool graph = in_graph && ordinal_ != YALI_DEVICE_HOST;
    RunChecked(call, count, call.enqueue);
    Work batch = [&] {
      for (int i = 0; i < calls; ++i) {
        // A program computes between its calls, which keeps one call from overlapping the next.
        if (graph) EmptyKernel<<<1, 32, 0, Stream()>>>();
        call.enqueue();
      }
    };
    if (graph) batch = device_->Capture(batch);
    std::vector<double> times;
    for (int round = 0; round < kRounds; ++round) {
      RunChecked(call, count, [&] {
        batch();  // The untimed batch brings the ranks into step.
        device_->Synchronize();
        const auto start = std::chrono::steady_clock::now();
        batch();
        batch();
        device_->Synchronize();
        times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
      });
    }
    std::sort(times.begin(), times.end());
    double median = times[kRounds / 2] / (2 * calls);
    host_.AllReduce(&median, &median, 1, yaliMax);
    return median;
  }

  void Run(const std::vector<Candidate>& candidates) try {
    for (const size_t bytes : sizes_) {
      const auto count = static_cast<uint32_t>(bytes / sizeof(float));
      if (count < ranks_) Quit("a size must hold an element for each rank");
      for (size_t index = 0; index < candidates[0].calls(count).size(); ++index) {
        for (const Candidate& candidate : candidates) {
          const Call call = candidate.calls(count)[index];
          const double time = Time(call, count, candidate.in_graph);
          if (rank_ == 0) std::printf("%s %zu %s %.3f\n", call.name, bytes, candidate.name, time);
          std::fflush(stdout);
        }
      }
    }
  } catch (const std::exception& error) {
    Quit(error.what());
  }

  // This communicator carries the unique id, the barriers and the times. It never touches a GPU.
  const Communicator host_ = Communicator::FromEnv(Config(YALI_DEVICE_HOST));
  const uint32_t rank_ = host_.rank();
  const uint32_t ranks_ = host_.size();
  const std::vector<size_t> sizes_;
  const size_t max_bytes_;
  const bool own_gpus_;
  const int ordinal_;
  const std::unique_ptr<Device> device_ = OpenDevice(ordinal_);
  const Memory ordinary_send_ = device_->Allocate(max_bytes_);
  const Memory ordinary_recv_ = device_->Allocate(max_bytes_);
  const Memory wrong_ = device_->Allocate(sizeof(int64_t));
  float* send_ = reinterpret_cast<float*>(ordinary_send_.get());
  float* recv_ = reinterpret_cast<float*>(ordinary_recv_.get());
  uint32_t seed_ = 0;
};

}  // namespace yali::tools

#endif  // YALI_TOOLS_COMPARE_CALL_TIMER_CUH_
