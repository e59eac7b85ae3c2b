// Reads what launchers put in the environment. Everything here is a pure function of it.
#ifndef YALI_BOOTSTRAP_LAUNCHERS_H_
#define YALI_BOOTSTRAP_LAUNCHERS_H_

#include <optional>
#include <string>

#include "base/settings.h"
#include "bootstrap/address.h"

namespace yali {

enum class Launcher { kNone, kYali, kTorchrun, kOpenMpi, kMpich, kBare, kSlurm };

struct Launch {
  Launcher launcher = Launcher::kNone;
  int rank = 0;  // Not checked against `size`: the peers are to hear of that fault too.
  int size = 1;
  std::optional<int> local_rank;
  std::string id;
  bool guessable_id = true;
  std::optional<RootName> root;  // Unset: an abstract socket named after `id`.
};

Result<Launch> ReadLaunch(const Settings& settings, const Environment& environment);

// Which MPI's launcher started this process or an ancestor: kOpenMpi, kMpich or kNone.
Launcher FindMpiLauncher(const Environment& environment);

// The rendezvous's port in a job on several hosts, since torchrun's store holds MASTER_PORT itself.
int DerivedPort(int master_port);

}  // namespace yali

#endif  // YALI_BOOTSTRAP_LAUNCHERS_H_
