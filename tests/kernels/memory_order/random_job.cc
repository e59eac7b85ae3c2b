// Around each call, a rank's stream has two kernels of the program's. One writes the inputs. The other checks the
// outputs, and then overwrites both, which exposes a peer that is still reading them.
#include "tests/kernels/memory_order/random_job.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "tests/kernels/memory_order/simulated_comm.h"

namespace yali::test {
namespace {

using Floats = std::vector<float>;

template <typename T>
void StoreData(char* to, const std::vector<T>& values) {
  SimulatedGpus::BeforeAccess(to, values.size() * sizeof(T), true);
  std::ranges::copy(values, reinterpret_cast<T*>(to));
}

template <typename T>
T LoadData(const T& value) {
  SimulatedGpus::BeforeAccess(&value, sizeof value, false);
  return value;
}

class RandomJob {
 public:
  RandomJob(JobKind kind, uint64_t seed, const Reaches& weakened)
      : kind_(kind),
        random_(seed * kJobKinds + static_cast<int>(kind)),
        gpus_(random_(), weakened),
        comm_(gpus_, random_, kind == JobKind::kTimeSliced || kind == JobKind::kSteppedTransfers,
              kind == JobKind::kAbort || Below(2) == 0),
        size_(comm_.size()),
        late_(Below(size_)) {}

  JobOutcome Run() {
    const bool has_host = kind_ >= JobKind::kLateRank;
    for (int calls = kind_ == JobKind::kAbort ? 1 + Below(2)
                     : has_host               ? 1
                                              : 4;
         calls > 0 && kind_ != JobKind::kMismatch; --calls) {
      buffers_.assign(size_, {});
      zero_copy_ = kind_ == JobKind::kAbort && Below(2) == 0 ? 1 : Below(3);
      const bool transfers = kind_ == JobKind::kSteppedTransfers || (kind_ == JobKind::kAbort && Below(2) == 0);
      const uint32_t call = transfers ? 4 : Below(comm_.time_sliced() ? 8 : 11);
      if (call < 4) AddCollective();
      if (call >= 4 && call < 8) AddTransfers();
      if (call == 8) AddRmsNorm();
      if (call == 9) AddDeviceCounts();
      if (call == 10) AddHeaderRound();
    }
    if (kind_ == JobKind::kMismatch) AddMismatch();
    if (has_host) gpus_.NewStream(size_, -1).Enqueue([this] { RunHost(); });
    std::string failure = gpus_.Run();
    return {std::move(failure), gpus_.sites()};
  }

 private:
  // A buffer of the current call. An output's `expected` is not empty.
  struct Buffer {
    char* address;
    Floats initial;
    Floats expected;
  };

  uint32_t Below(uint64_t limit) { return random_() % limit; }

  // The values are small whole numbers, so that their sums are exact.
  Floats RandomFloats(size_t count) {
    Floats values(count);
    for (float& value : values) value = static_cast<float>(Below(1 << 20));
    return values;
  }

  // Successive calls use the same addresses.
  char* AddBuffer(int rank, Floats initial, Floats expected = {}) {
    constexpr uint64_t kBufferStride = 16 << 10;
    char* address = comm_.heap(rank) + buffers_[rank].size() * kBufferStride;
    buffers_[rank].push_back({address, std::move(initial), std::move(expected)});
    return address;
  }

  // In each call, no buffer, every buffer or every other buffer is zero-copy.
  RegionOffset LocationOf(int rank, const char* buffer, size_t count) {
    if (count == 0) return kLocalOnly;
    return zero_copy_ == 1 || (zero_copy_ == 2 && Below(2) == 0) ? comm_.LocationOf(rank, buffer) : kStaged;
  }

  CollectiveOp CallOf(Signature signature, const AlgorithmChoice& choice, int rank, const char* send, size_t send_count,
                      char* recv, size_t recv_count) {
    const RegionOffset send_location = LocationOf(rank, send, send_count);
    return {{signature, 0, send_location, send == recv ? send_location : LocationOf(rank, recv, recv_count)},
            choice.plan,
            choice.schedule,
            signature.type(),
            signature.op(),
            send,
            recv,
            nullptr,
            0,
            choice.kernel};
  }

  void Check(int rank, const std::string& call, const Buffer& buffer) {
    for (size_t index = 0; index < buffer.expected.size(); ++index) {
      const float got = LoadData(reinterpret_cast<const float*>(buffer.address)[index]);
      const float wanted = buffer.expected[index];
      // Only the normed values are not whole numbers, and their reference rounds differently.
      if (std::abs(got - wanted) <= 1e-4F) continue;
      return gpus_.Fail(fmt::format("{}: element {} on rank {} is {}, not {}", call, index, rank, got, wanted));
    }
  }

  template <typename Call>
  void Enqueue(int rank, const std::string& name, const Call& call) {
    SimulatedStream& stream = comm_.stream(rank);
    stream.Enqueue([buffers = buffers_[rank]] {
      for (const Buffer& buffer : buffers) StoreData(buffer.address, buffer.initial);
    });
    comm_.Enqueue(rank, call);
    stream.Enqueue([this, rank, name, buffers = buffers_[rank]] {
      const bool failed = comm_.Failed(rank);
      if (failed && kind_ < JobKind::kMismatch) gpus_.Fail(fmt::format("{} failed on rank {}", name, rank));
      for (const Buffer& buffer : buffers) {
        if (!failed) Check(rank, name, buffer);
        StoreData(buffer.address, Floats(std::max(buffer.initial.size(), buffer.expected.size()), -1.0F));
      }
    });
  }

  static std::string NameOf(const CollectiveOp& call) {
    return fmt::format("collective {} by kernel {}", static_cast<int>(call.header.signature.collective()),
                       static_cast<int>(call.kernel));
  }

  static Floats SumOf(const std::vector<Floats>& inputs, size_t begin, size_t count) {
    Floats sums(count);
    for (const Floats& input : inputs) {
      for (size_t index = 0; index < count; ++index) sums[index] += input[begin + index];
    }
    return sums;
  }

  Floats ResultOf(Collective collective, const std::vector<Floats>& inputs, size_t count, int root, int rank) const {
    if ((collective == Collective::kReduce || collective == Collective::kGather) && rank != root) return {};
    if (collective <= Collective::kReduce) return SumOf(inputs, 0, count);
    if (collective == Collective::kReduceScatter) return SumOf(inputs, rank * count, count);
    if (collective == Collective::kBroadcast) return inputs[root];
    if (collective == Collective::kScatter) return SumOf({inputs[root]}, rank * count, count);
    Floats blocks;
    for (const Floats& input : inputs) {
      const auto first = input.begin() + (collective == Collective::kAllToAll ? rank * count : 0);
      blocks.insert(blocks.end(), first, first + count);
    }
    return blocks;
  }

  void AddCollective() {
    const auto collective = static_cast<Collective>(Below(3) == 0 ? 0 : Below(kTunedCollectives));
    const bool whole = collective <= Collective::kReduce || collective == Collective::kBroadcast;
    const size_t count = 1 + Below(whole ? 1000 : 1000 / size_) / (1 + Below(2) * Below(8));
    const int root = Below(size_);
    // Every op sums here (see cuda_on_host.h), but only kSum gets the kernels for float sums.
    const RedOp sum = Below(3) == 0 ? RedOp::kMax : RedOp::kSum;
    const RedOp op = collective <= Collective::kReduceScatter ? sum : RedOp::kCopy;
    const Signature signature = Signature::Of(collective, count, DataType::kFloat32, op, root);
    const AlgorithmChoice choice = comm_.Select(signature);
    std::vector<Floats> inputs(size_);
    for (int rank = 0; rank < size_; ++rank) inputs[rank] = RandomFloats(SendBytes(choice.plan, rank) / sizeof(float));
    for (int rank = 0; rank < size_; ++rank) {
      const Floats result = ResultOf(collective, inputs, count, root, rank);
      const bool in_place = collective == Collective::kAllReduce && Below(2) == 0;
      char* send = AddBuffer(rank, inputs[rank], in_place ? result : Floats());
      char* recv = in_place ? send : AddBuffer(rank, {}, result);
      const CollectiveOp call = CallOf(signature, choice, rank, send, inputs[rank].size(), recv, result.size());
      Enqueue(rank, NameOf(call), call);
    }
  }

  void AddRmsNorm() {
    const uint32_t width = 64 << Below(2);
    const uint32_t rows = 1 + Below(7);
    const Signature signature =
        Signature::OfRows(Collective::kAllReduceRmsNorm, rows, width, DataType::kFloat32, RedOp::kSum);
    const AlgorithmChoice choice = comm_.Select(signature);
    std::vector<Floats> inputs(size_);
    for (Floats& input : inputs) input = RandomFloats(signature.elements());
    const Floats sums = SumOf(inputs, 0, signature.elements());
    Floats normed(sums.size());
    for (size_t index = 0; index < sums.size(); ++index) {
      double squares = 0;
      for (size_t column = 0; column < width; ++column) squares += std::pow(sums[index / width * width + column], 2);
      normed[index] = sums[index] / std::sqrt(squares / width);
    }
    for (int rank = 0; rank < size_; ++rank) {
      char* x = AddBuffer(rank, inputs[rank], normed);
      char* residual = AddBuffer(rank, Floats(sums.size()), sums);
      const char* weight = AddBuffer(rank, Floats(width, 1.0F));
      CollectiveOp call = CallOf(signature, choice, rank, x, sums.size(), x, sums.size());
      call.norm = {x, residual, weight, nullptr, nullptr, rows, width, 0.0F, DataType::kFloat32};
      Enqueue(rank, NameOf(call), call);
    }
  }

  void AddDeviceCounts() {
    constexpr uint64_t kWidth = 16;
    const uint64_t most = 1 + Below(16);
    const uint64_t capacity = most * size_;
    const Signature signature =
        Signature::OfRows(Collective::kAllToAllDeviceCounts, capacity, kWidth, DataType::kFloat32, RedOp::kCopy);
    const AlgorithmChoice choice = comm_.Select(signature);
    std::vector<std::vector<int64_t>> counts(size_);
    std::vector<Floats> inputs(size_);
    std::vector<Floats> results(size_);
    for (int sender = 0; sender < size_; ++sender) {
      for (Floats& result : results) {
        const Floats block = RandomFloats(counts[sender].emplace_back(Below(most + 1)) * kWidth);
        inputs[sender].insert(inputs[sender].end(), block.begin(), block.end());
        result.insert(result.end(), block.begin(), block.end());
      }
    }
    for (int rank = 0; rank < size_; ++rank) {
      char* send = AddBuffer(rank, inputs[rank]);
      char* recv = AddBuffer(rank, {}, results[rank]);
      auto* both_counts = reinterpret_cast<int64_t*>(gpus_.Allocate(2 * sizeof(int64_t) * size_));
      std::ranges::copy(counts[rank], both_counts);
      CollectiveOp call = CallOf(signature, choice, rank, send, capacity, recv, capacity);
      call.counts = {both_counts, both_counts + size_, capacity, kWidth * sizeof(float)};
      Enqueue(rank, NameOf(call), call);
    }
  }

  // As the multicast executor does, each rank reads what a peer's kernel wrote before a header round.
  void AddHeaderRound() {
    const Floats values = RandomFloats(16);
    const Strided memory{gpus_.Allocate(size_ * kGpuCacheLine), kGpuCacheLine};
    for (int rank = 0; rank < size_; ++rank) {
      comm_.stream(rank).Enqueue([=] { StoreData(memory.At(rank), values); });
      comm_.EnqueueHeaderRound(rank, {});
      comm_.stream(rank).Enqueue([=, this] {
        if (!comm_.Failed(rank)) Check(rank, "a header round", {memory.At((rank + 1) % size_), {}, values});
      });
    }
  }

  void AddTransfers() {
    std::vector<std::vector<P2pOp>> ops(size_);
    // An abort is most dangerous to a receiver that goes on to read from a sender that has given up.
    const bool aborts = kind_ == JobKind::kAbort;
    const size_t most = Below(2) == 0 ? 256 : 1000;
    for (uint32_t transfers = aborts ? 1 : 1 + Below(4); transfers > 0; --transfers) {
      const int receiver = aborts ? late_ : Below(size_);
      const int sender = (receiver + 1 + Below(size_ - 1)) % size_;
      const Floats values = RandomFloats(1 + Below(most));
      const Signature signature =
          Signature::Between(sender, receiver, Collective::kTransfer, values.size(), DataType::kFloat32);
      const char* send = AddBuffer(sender, values);
      ops[sender].push_back({signature, true, send, LocationOf(sender, send, values.size())});
      ops[receiver].push_back({signature, false, AddBuffer(receiver, {}, values), kLocalOnly});
    }
    for (int rank = 0; rank < size_; ++rank) Enqueue(rank, "transfers", ops[rank]);
  }

  void AddMismatch() {
    for (int rank = 0; rank < size_; ++rank) {
      CollectiveOp call{};
      call.header.signature = Signature::Of(Collective::kBarrier, 0, DataType::kUint8, RedOp::kCopy, rank);
      comm_.EnqueueHeaderRound(rank, call);
    }
  }

  // Returns the kind of a report, which must be complete if it has one.
  WaitResult ReadReport(WaitReport& report) {
    const auto kind = static_cast<WaitResult>(gpus_.Load(&report.kind, sizeof report.kind, Reach::kSystem));
    if (kind != WaitResult::kNone && LoadData(report.call) == 0) gpus_.Fail("the host read an incomplete report");
    return kind;
  }

  // Reads the reports, and lets the kernels of a failed job end, as the ranks' service threads do.
  void ServeRanks() {
    const bool aborted = gpus_.Load(&comm_.view(0).abort_flags->abort, sizeof(uint32_t), Reach::kSystem) != 0;
    bool any_fault = false;
    for (int rank = 0; rank < size_; ++rank) {
      KernelReport& report = *comm_.view(rank).report;
      any_fault |= ReadReport(report.fault) != WaitResult::kNone;
      ReadReport(report.collective_wait);
      ReadReport(report.p2p_wait);
    }
    if (!aborted || std::exchange(released_, true)) return;
    if (kind_ != JobKind::kAbort && !any_fault) gpus_.Fail("the host saw an abort with no report");
    for (int rank = 0; rank < size_; ++rank) {
      gpus_.Store(&comm_.view(rank).report->released, sizeof(uint32_t), 1, Reach::kSystem);
    }
  }

  // Serves the ranks for `steps`, or until all but `except` have finished.
  void ServeFor(uint64_t steps, int except = -1) {
    const uint64_t end = gpus_.steps() + steps;
    for (int rank = 0; rank < size_; ++rank) {
      for (; rank != except && !comm_.stream(rank).launches.empty() && gpus_.steps() < end; gpus_.Yield()) ServeRanks();
    }
  }

  void RunHost() {
    constexpr uint64_t kUntilDone = 1'000'000;
    if (kind_ != JobKind::kMismatch) {
      ServeFor(Below(uint64_t{200} << Below(3)));
      comm_.stream(late_).paused = true;
      if (kind_ == JobKind::kAbort) gpus_.Store(&comm_.view(0).abort_flags->abort, sizeof(uint32_t), 1, Reach::kSystem);
      ServeFor(15'000, late_);
      comm_.stream(late_).paused = false;
    }
    ServeFor(kUntilDone);
  }

  const JobKind kind_;
  std::mt19937_64 random_;
  SimulatedGpus gpus_;
  SimulatedComm comm_;
  const int size_;
  const int late_;                            // The rank that the host stops, if it stops one.
  std::vector<std::vector<Buffer>> buffers_;  // Each rank's, in the current call.
  uint32_t zero_copy_ = 0;
  bool released_ = false;
};

}  // namespace

JobOutcome RunRandomJob(JobKind kind, uint64_t seed, const Reaches& weakened) {
  return RandomJob(kind, seed, weakened).Run();
}

}  // namespace yali::test
