// Reads the file that YALI_TUNING names. docs/guides/tuning.md specifies its format, which every later release must
// still read.
#ifndef YALI_RUNTIME_TUNING_TUNING_FILE_H_
#define YALI_RUNTIME_TUNING_TUNING_FILE_H_

#include <memory>

#include "runtime/topology/description.h"
#include "runtime/tuning/tuning_table.h"

namespace yali {

constexpr size_t kMaxTuningFileBytes = size_t{1} << 20U;

// It never changes once it has been parsed, so a communicator shares it with its children.
struct TuningFile {
  // Returns null if the file has no table for `machine`.
  const TuningTable* Find(const MachineKey& machine) const;

  std::string path;
  std::string text;
  std::vector<std::pair<MachineKey, TuningTable>> tables;
};

// An error names `path`, and the place in the file that is wrong.
Result<std::shared_ptr<const TuningFile>> ParseTuningFile(std::string path, std::string text);

// Collective. Gives all ranks the file of rank 0, or the same error. That is `inherited` if rank 0 has one, and is
// otherwise read from `path`. The other ranks' arguments are ignored.
Result<std::shared_ptr<const TuningFile>> ShareTuningFile(Bootstrap& bootstrap, const Exchange& exchange,
                                                          const TuningFile* inherited, const std::string& path);

}  // namespace yali

#endif  // YALI_RUNTIME_TUNING_TUNING_FILE_H_
