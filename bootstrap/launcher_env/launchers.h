// Reads a process's rank, world size and rendezvous from the variables that launchers set. Every function here depends
// only on its arguments, and follows the innermost launcher (see nesting.h). docs/reference/variables.md lists the
// rules.
#ifndef YALI_BOOTSTRAP_LAUNCHER_ENV_LAUNCHERS_H_
#define YALI_BOOTSTRAP_LAUNCHER_ENV_LAUNCHERS_H_

#include <optional>
#include <string>

#include "base/settings.h"
#include "bootstrap/launcher_env/conventions.h"
#include "bootstrap/launcher_env/derived_root.h"
#include "bootstrap/launcher_env/launcher_process.h"
#include "bootstrap/net/address.h"

namespace yali {

struct Launch {
  Launcher launcher = Launcher::kNone;
  int rank = 0;  // This is not checked against `size`, so that the rank can still report that error to its peers.
  int size = 1;
  std::string id;            // This is the job's secret, and is equal on all ranks.
  bool guessable_id = true;  // This is true unless `id` contains YALI_UNIQUE_ID.
  // If set, no variable identifies the job, and the caller must append IdentifyLauncherProcess() to `id`.
  bool add_launcher_id = false;
  std::optional<RootName> root;        // If unset, the root is an abstract socket that is named after `id`.
  std::optional<DerivedRoot> derived;  // This is set if the user did not choose the port of `root`.
  bool serves = false;                 // Whether this rank is the lowest on the Slurm node of `derived`.
  std::string warning;                 // The caller should log this unless it is empty.
};

Result<Launch> ReadLaunch(const Settings& settings, const Environment& environment,
                          const AncestorSource& ancestors = ReadAncestors);

// Returns this process's rank within its node, if a launcher has set one. An invalid value counts as unset.
std::optional<int> LocalRankFromEnvironment(const Environment& environment,
                                            const AncestorSource& ancestors = ReadAncestors);

// Returns this process's rank in the job, if a launcher has started several ranks. An invalid value counts as unset.
std::optional<int> RankFromEnvironment(const Environment& environment, const AncestorSource& ancestors = ReadAncestors);

// Returns the job's root if a launcher says that the job spans several nodes. Its name is kAnyAddress if the launcher
// gives no address.
std::optional<RootName> RootOfMultiNodeJob(const Environment& environment,
                                           const AncestorSource& ancestors = ReadAncestors);

// Returns whether MASTER_ADDR is a loopback address, and nothing says whether other nodes take part in the job.
bool MaySpanNodes(const Environment& environment, const AncestorSource& ancestors = ReadAncestors);

// Returns whether a launcher has started several ranks, and says that they are all on this node.
bool LaunchedOnOneNode(const Environment& environment, const AncestorSource& ancestors = ReadAncestors);

// Returns the MPI that could start in this environment: kOpenMpi, kMpich, or kNone if no variable indicates one.
Launcher FindMpiLauncher(const Environment& environment, const AncestorSource& ancestors = ReadAncestors);

}  // namespace yali

#endif  // YALI_BOOTSTRAP_LAUNCHER_ENV_LAUNCHERS_H_
