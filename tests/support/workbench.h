// Buffers of every kind on one rank, and an all-reduce on them with its result and its surroundings checked.
#ifndef YALI_TESTS_SUPPORT_WORKBENCH_H_
#define YALI_TESTS_SUPPORT_WORKBENCH_H_

#include <map>

#include "tests/support/ranks.h"
#include "tests/support/values.h"

namespace yali {

struct Trial {
  // The same on every rank.
  size_t count;
  yaliDataType_t type = yaliFloat32;
  yaliRedOp_t op = yaliSum;
  uint64_t seed = 0;

  // Each rank may choose its own. Offsets are in elements.
  MemoryKind send_kind = MemoryKind::kOrdinary;
  MemoryKind recv_kind = MemoryKind::kOrdinary;
  bool in_place = false;
  size_t send_offset = 0;
  size_t recv_offset = 0;

  Trial On(MemoryKind kind) const;
  // Draws this rank's choices. A third of the seeds give every rank shared buffers, and a third ordinary ones.
  Trial Shuffled(int rank, const std::vector<MemoryKind>& kinds = {MemoryKind::kOrdinary, MemoryKind::kShared}) const;
};

class Workbench {
 public:
  // Collective.
  Workbench(Rank& rank, yaliComm_t comm, size_t most_bytes,
            const std::vector<MemoryKind>& kinds = {MemoryKind::kOrdinary, MemoryKind::kShared});

  // Collective, for kShared.
  yaliResult_t Add(MemoryKind kind);

  // A buffer for sending, or for receiving, `offset` bytes from an aligned address.
  char* Buffer(MemoryKind kind, bool receiving, size_t offset) const;
  // Writes `bytes` to `buffer` and a guard on either side, and reads them back while checking the guards.
  void Put(char* buffer, const std::string& bytes) const;
  std::string Get(const char* buffer, size_t bytes) const;

  // Where the call succeeds, a wrong result fails the test.
  yaliResult_t AllReduce(const Trial& trial) const;
  testing::AssertionResult Passes(const Trial& trial) const { return Gave(AllReduce(trial), comm_); }

 private:
  Rank& rank_;
  yaliComm_t comm_;
  size_t half_;
  std::map<MemoryKind, char*> memory_;
};

}  // namespace yali

#endif  // YALI_TESTS_SUPPORT_WORKBENCH_H_
