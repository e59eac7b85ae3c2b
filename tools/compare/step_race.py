"""Races the whole PyTorch steps of time_steps.py: the drop-in and the `yali` backend against NCCL and the floor."""

import sys
from collections.abc import Iterator
from pathlib import Path

from gpu_jobs import GpuJobs, search_path
from tables import Table

STEPS = {"ddp": "DDP", "fsdp": "FSDP2", "decode": "64 small all-reduces"}
OURS = ["drop-in", "`yali` backend"]


def race_steps(jobs: GpuJobs, ranks: int, quick: bool, sliced_nccl: bool) -> Iterator[Table]:
    sliced = jobs.placement == "sliced"
    script = [sys.executable, Path(__file__).with_name("time_steps.py"), *(["--small"] if quick else [])]
    script.append("own" if jobs.placement == "own" else "shared")
    title = f"{jobs.where}, whole steps, {ranks} ranks, ms"
    backends = ["fake", "nccl", "yali"]
    with jobs.python_package() as variables:
        ours = jobs.time(ranks, [*script, *backends], variables | search_path("LD_PRELOAD", jobs.drop_in))
    columns = dict(zip(["floor", *OURS], backends, strict=True))
    rows = {
        label: {column: ours[step]["0"][backend] / 1e3 for column, backend in columns.items()}
        for step, label in STEPS.items()
    }
    yield Table(title, ["floor"], OURS, rows, par=0)
    if sliced and not sliced_nccl:
        return
    variables = jobs.nccl_variables(NCCL_MAX_CTAS=16) | search_path("LD_PRELOAD", jobs.nccl)
    # A step is slower if other models run between its turns, so NCCL takes turns with the same ones.
    with jobs.python_package() as package:
        theirs = jobs.time(ranks, [*script, *backends, *(["--steps", 4] if sliced else [])], variables | package)
    rows = {label: rows[label] | {"NCCL": theirs[step]["0"]["nccl"] / 1e3} for step, label in STEPS.items()}
    yield Table(title, ["NCCL"], OURS, rows)
