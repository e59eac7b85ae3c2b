// Decides which launcher's variables describe this process's job, when one launcher has started another.
//
// A rank inherits the variables of every launcher around it, so the variables alone do not say which is innermost. The
// ancestors' variables do. Going outwards from the rank, a launcher is found at the first process that lacks its marks:
//
//   process        started with the marks of
//   rank           yali-launch, torchrun
//   torchrun       yali-launch                 torchrun is found first, so it is the innermost
//   yali-launch    nothing
//
// A daemon, such as Slurm's, gives a rank the variables of a process that is not its ancestor, so several launchers are
// found at once. The one that owns the daemon is then the innermost.
#ifndef YALI_BOOTSTRAP_LAUNCHER_ENV_NESTING_H_
#define YALI_BOOTSTRAP_LAUNCHER_ENV_NESTING_H_

#include <string>
#include <vector>

#include "bootstrap/launcher_env/conventions.h"
#include "bootstrap/launcher_env/launcher_process.h"

namespace yali {

struct Nesting {
  // The applicable conventions. The first gives the rank and the size, and the others follow from the inside outwards.
  std::vector<const Convention*> order;
  // An error if the first would make this process a job of one rank, and a larger job may be the innermost instead.
  Status ambiguity;
  // Set if YALI_WORLD_SIZE=1 was set by hand, and overrides a launcher that has since started several ranks.
  std::string warning;
};

// Calls `ancestors` only if the variables of several launchers are set. docs/reference/variables.md lists the rules.
Nesting FindNesting(const Environment& environment, const AncestorSource& ancestors);

}  // namespace yali

#endif  // YALI_BOOTSTRAP_LAUNCHER_ENV_NESTING_H_
