"""Times whole steps of stock PyTorch on each backend that is named, and checks every element that they communicate.

Start one for each rank with yali-launch. Rank 0 prints lines of "STEP 0 BACKEND MICROSECONDS".
The backend `fake` is PyTorch's own, and moves nothing. Its times are the floor, and its results are not checked.
"""

import argparse
import functools
import importlib
import random
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

Tensor = Any
# A function that makes one step, and one that raises an error if the results are wrong.
Workload = tuple[Callable[[], object], Callable[[], None]]
WARM_UP_STEPS = 2
# Importing these modules registers their backends.
BACKEND_MODULES = {"fake": "torch.testing._internal.distributed.fake_pg", "yali": "yali.torch"}


def require_close(actual: Tensor, expected: Tensor, name: str) -> None:
    """Allows for bfloat16's rounding in any order of additions. A rank's missing share is far larger."""
    margin = 0.04 * float(expected.abs().max())
    torch.testing.assert_close(actual, expected, rtol=0, atol=margin, msg=lambda text: f"{name} is wrong: {text}")


class Benchmark:
    def __init__(self, where: str, small: bool) -> None:
        dist.init_process_group("gloo")
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        self.device = torch.device("cpu" if where == "host" else f"cuda:{self.rank if where == 'own' else 0}")
        if where != "host":
            torch.cuda.set_device(self.device)
        # At full size, the model has 85 million parameters.
        self.layers, self.width, self.tokens, self.decode_width = (2, 96, 16, 256) if small else (12, 768, 512, 4096)

    def random(self, seed: int, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device, generator=torch.Generator(self.device).manual_seed(seed))

    def model(self) -> Any:
        torch.manual_seed(0)
        layer = functools.partial(torch.nn.TransformerEncoderLayer, batch_first=True, device=self.device)
        return torch.nn.Sequential(*(layer(self.width, 12, 4 * self.width, 0.0) for _ in range(self.layers)))

    def batch(self, rank: int) -> Tensor:
        """Returns a rank's inputs and their targets."""
        return self.random(1 + rank, 2, 4, self.tokens, self.width)

    def backward(self, model: Any, batch: Tensor) -> None:
        with torch.autocast(self.device.type, torch.bfloat16):
            loss = torch.nn.functional.mse_loss(model(batch[0]).float(), batch[1])
        loss.backward()

    @functools.cached_property
    def gradients(self) -> list[Tensor]:
        """The mean of all ranks' gradients, which this rank computes alone."""
        model = self.model()
        for rank in range(self.ranks):
            self.backward(model, self.batch(rank))
        return [parameter.grad / self.ranks for parameter in model.parameters()]

    def training(self, model: Any, sharded: bool) -> Workload:
        batch = self.batch(self.rank)
        # The optimizer does all its work at a rate of 0, and the last step must then give the first one's gradients.
        optimizer = torch.optim.SGD(model.parameters(), lr=0)

        def step() -> None:
            optimizer.zero_grad()
            self.backward(model, batch)
            optimizer.step()

        def check() -> None:
            for (name, parameter), expected in zip(model.named_parameters(), self.gradients, strict=True):
                if sharded:
                    require_close(parameter.grad.to_local(), expected.chunk(self.ranks)[self.rank], name)
                else:
                    require_close(parameter.grad, expected, name)

        return step, check

    def ddp(self, group: Any) -> Workload:
        model = self.model()
        if dist.get_backend(group) != "fake":  # DDP cannot start on a backend that moves nothing.
            model = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
        return self.training(model, sharded=False)

    def fsdp(self, group: Any) -> Workload:
        model = self.model()
        mesh = DeviceMesh.from_group(group, self.device.type)
        for module in [*model, model]:
            fully_shard(module, mesh=mesh)
        return self.training(model, sharded=True)

    def decode(self, group: Any) -> Workload:
        """One token of 8 sequences passes through 32 tensor-parallel layers, each of which has two all-reduces."""
        width = self.decode_width
        tokens = self.random(0, 8, width).bfloat16()
        weights = (self.random(1 + self.rank, width, width // self.ranks) / width**0.5).bfloat16()

        def step(all_reduce: Callable[..., object] = dist.all_reduce) -> None:
            hidden = tokens
            for _ in range(64):
                partial = hidden @ weights @ weights.T
                all_reduce(partial, group=group)
                hidden = torch.nn.functional.rms_norm(hidden + partial, (width,))

        def check() -> None:
            """Makes one more step, and compares each of its sums with Gloo's."""
            inputs, sums = [], []

            def recording(partial: Tensor, group: Any) -> None:
                inputs.append(partial.float())
                dist.all_reduce(partial, group=group)
                sums.append(partial)

            step(recording)
            expected = torch.stack(inputs).cpu()
            dist.all_reduce(expected)
            for index, actual in enumerate(torch.stack(sums).float().cpu()):
                require_close(actual, expected[index], f"all-reduce {index}")

        return step, check

    def time(self, step: Callable[[], object]) -> float:
        dist.barrier()
        start = time.perf_counter()
        step()
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def run(self, backends: list[str], steps: int) -> None:
        """The backends take turns, so that a change in the machine's speed affects them all alike.

        A step's time also depends on which step ran before it, so each round has another order, the same on all ranks.
        """
        for backend in BACKEND_MODULES.keys() & backends:
            importlib.import_module(BACKEND_MODULES[backend])
        groups = [dist.new_group(backend=backend) for backend in backends]
        for make in self.ddp, self.fsdp, self.decode:
            workloads = [make(group) for group in groups]
            times: list[list[float]] = [[] for _ in workloads]
            for seed in range(steps):
                for index in random.Random(seed).sample(range(len(workloads)), len(workloads)):
                    times[index].append(self.time(workloads[index][0]))
            medians = torch.tensor([statistics.median(each[WARM_UP_STEPS:]) for each in times])
            dist.all_reduce(medians, dist.ReduceOp.MAX)
            for backend, seconds, (_, check) in zip(backends, medians.tolist(), workloads, strict=True):
                if self.rank == 0:
                    print(make.__name__, 0, backend, f"{seconds * 1e6:.1f}", flush=True)
                if backend != "fake":
                    check()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", choices=["shared", "own", "host"], help="GPU 0, a GPU each, or none")
    parser.add_argument("backends", nargs="+")
    parser.add_argument("--steps", type=int, choices=range(WARM_UP_STEPS + 1, 101), default=23, metavar="3..100")
    parser.add_argument("--small", action="store_true", help="a tiny model, to see that it works")
    options = parser.parse_args()
    Benchmark(options.where, options.small).run(options.backends, options.steps)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
