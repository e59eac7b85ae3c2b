#!/usr/bin/env python3
"""Times Yali beside OpenMPI and MPICH on host memory, and prints the tables of the performance page."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAUNCHERS = {"openmpi": "mpirun.openmpi", "mpich": "mpiexec.mpich"}
SIZES = [8, 64, 1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24, 1 << 26]
LONGEST_JOB_SECONDS = 600

# Microseconds by size in bytes, and then by contestant.
Times = dict[int, dict[str, float]]


def run(command: Sequence[object]) -> str:
    words = [str(word) for word in command]
    try:
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, timeout=LONGEST_JOB_SECONDS).stdout
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"compare: {error}")


def build() -> Path:
    bazel = ROOT / "tools/bazel"
    os.chdir(ROOT)
    run([bazel, "build", "//tools/compare:all", "//tools/launch:yali-launch"])
    return Path(run([bazel, "info", "bazel-bin"]).strip())


def launcher(flavour: str, ranks: int) -> list[object]:
    """Gives each rank a core of its own where there are enough, which is each MPI's best setting."""
    binding = "core" if ranks <= len(os.sched_getaffinity(0)) else "none"
    if flavour == "mpich":
        return [LAUNCHERS[flavour], "-bind-to", binding, "-n", ranks]
    return [LAUNCHERS[flavour], "--allow-run-as-root", "--oversubscribe", "--bind-to", binding, "-n", ranks]


def race(built: Path, flavour: str, ranks: int, sizes: Sequence[int], seconds: float) -> Times:
    times: Times = {size: {} for size in sizes}
    for line in run([*launcher(flavour, ranks), built / f"tools/compare/race_{flavour}", seconds, *sizes]).splitlines():
        size, contestant, microseconds = line.split()
        times[int(size)][contestant] = float(microseconds)
    return times


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def size_name(size: int) -> str:
    unit, name = next(pair for pair in [(1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")] if size % pair[0] == 0)
    return f"{size // unit} {name}"


def compare_calls(built: Path, flavours: Sequence[str], ranks: int, sizes: Sequence[int], seconds: float) -> None:
    races = [race(built, flavour, ranks, sizes, seconds) for flavour in flavours]
    heading(f"{ranks} ranks, us", *flavours, "Yali, ordinary", "Yali, shared")
    for size in sizes:
        # Yali's times are those from the faster MPI's own job, so that each ratio is of one run.
        best = min((times[size] for times in races), key=lambda times: times["mpi"])
        ours = [f"{figure(best[kind])} ({best['mpi'] / best[kind]:.1f}x)" for kind in ("ordinary", "shared")]
        row(size_name(size), *(figure(times[size]["mpi"]) for times in races), *ours)


def compare_starts(built: Path, flavours: Sequence[str], sizes: Sequence[int], repeats: int) -> None:
    heading("launch to exit, ms", *flavours, "Yali")
    for ranks in sizes:
        jobs = [[*launcher(flavour, ranks), built / f"tools/compare/start_{flavour}"] for flavour in flavours]
        jobs.append([built / "tools/launch/yali-launch", "-n", ranks, built / "tools/compare/start_yali"])
        times: list[list[float]] = [[] for _ in jobs]
        for _ in range(repeats):
            for job, taken in zip(jobs, times, strict=True):
                start = time.perf_counter()
                run(job)
                taken.append((time.perf_counter() - start) * 1e3)
        *theirs, ours = map(statistics.median, times)
        row(f"{ranks} ranks", *map(figure, theirs), f"{figure(ours)} ({min(theirs) / ours:.0f}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few small cases, to see that it works")
    parser.add_argument("--built", type=Path, metavar="FOLDER", help="use this bazel-bin, and build nothing")
    options = parser.parse_args()
    built = options.built or build()
    flavours = [
        flavour
        for flavour, program in LAUNCHERS.items()
        if shutil.which(program) and (built / f"tools/compare/race_{flavour}").exists()
    ]
    if not flavours:
        sys.exit("compare: there is no MPI to compare with; install openmpi-bin and libopenmpi-dev, or MPICH's pair")
    if options.quick:
        compare_calls(built, flavours, 2, [8, 1 << 16], 0.001)
        compare_starts(built, flavours, [2], 1)
        return
    compare_calls(built, flavours, 2, SIZES, 0.3)
    compare_calls(built, flavours, 8, [1 << 10, 1 << 20], 0.3)
    compare_starts(built, flavours, [8, 64], 5)


if __name__ == "__main__":
    main()
