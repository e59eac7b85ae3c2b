"""Runs the programs that do the timing."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence

LONGEST_JOB_SECONDS = 900

# Microseconds by case, then by size in bytes, and then by contestant.
Times = dict[str, dict[str, dict[str, float]]]


def run(command: Sequence[object], seconds: float | None = LONGEST_JOB_SECONDS) -> str:
    words = [str(word) for word in command]
    try:
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, timeout=seconds).stdout
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"compare: {error}")


def race(command: Sequence[object]) -> Times:
    """Of a program that prints "CASE BYTES NAME MICROSECONDS". What its libraries print is passed over."""
    times: Times = defaultdict(lambda: defaultdict(dict))
    for line in run(command).splitlines():
        match line.split():
            case [case, size, name, microseconds] if size.isdigit():
                times[case][size][name] = float(microseconds)
    return times
