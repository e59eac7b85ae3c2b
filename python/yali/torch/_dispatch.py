"""The part of a process group that takes each call to its runner or to another backend, and to the profiler."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import _allow_inflight_collective_as_graph_input, _register_work
from torch.autograd import profiler

from .._config import INT_MAX, integer
from .._errors import PeerTimeoutError
from .._grouping import refuse_in_group
from .._library import ANY_RANK
from . import _cuda
from ._call import Call
from ._gpu_batch import GpuBatch
from ._gpu_runner import GpuRunner
from ._process_group_base import ProcessGroupBase
from ._runner import Runner
from ._self_transfers import SelfTransfers
from ._work import DONE, Work, Works, seconds_or_none

_CPU = torch.device("cpu")
_NOT_PROFILED = contextlib.nullcontext()
# The peer of a transfer and whether this rank sends, or None for a collective.
_Queue = tuple[int | None, bool] | None


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def _profiled(title: str, arguments: object) -> Any:
    if not profiler._is_profiler_enabled:
        return _NOT_PROFILED
    return torch._C._profiler._RecordFunctionFast(f"yali:{title}", list(_tensors_in(arguments)))


def collective(title: str, *names: str) -> Callable[[Callable[..., None]], Callable[..., Any]]:
    """Makes a method of the process group from a function that fills a Call, which is its first parameter.

    `title` names the call in messages and profiles. `names` are what PyTorch's releases call the method.
    """

    def decorate(fill: Callable[..., None]) -> Callable[..., Any]:
        name = next((name for name in names if hasattr(dist.ProcessGroup, name)), fill.__name__)

        @functools.wraps(fill)
        def method(self: "Dispatcher", *args: Any, **kwargs: Any) -> Any:
            tensor = args[0] if args and isinstance(args[0], Tensor) else None
            if tensor is None and (tensor := next(_tensors_in((args, list(kwargs.values()))), None)) is None:
                return DONE
            if tensor.device.type not in self._kinds:
                return getattr(self._others, name)(*args, **kwargs)
            async_op = getattr(kwargs.get("opts", args[-1] if args else None), "asyncOp", True)
            kwargs.pop("timeout", None)
            with _profiled(title, args):
                runner = self._runner_for_collective(tensor.device)
                return self._submit(runner, title, lambda call: fill(self, call, *args, **kwargs), async_op)

        return method

    return decorate


class _Batching(threading.local):
    """One thread's open _coalescing_manager or batch_isend_irecv."""

    works: list[Works] | None = None  # Only a manager has these.
    transfers_left: float = 0
    on_gpu: GpuBatch | None = None

    def end(self) -> None:
        batch, self.on_gpu, self.transfers_left = self.on_gpu, None, 0
        if batch is not None:
            batch.start()


class Dispatcher(ProcessGroupBase):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._self_transfers = SelfTransfers(self.rank())
        self._batching = _Batching()

    def send(self, tensors: list[Tensor], dstRank: int, tag: int = 0) -> Any:
        if tensors[0].device.type not in self._kinds:
            return self._others.send(tensors, dstRank, tag)
        return self._transfer("send", tensors, dstRank, tag)

    def recv(self, tensors: list[Tensor], srcRank: int, tag: int = 0) -> Any:
        if tensors[0].device.type not in self._kinds:
            return self._others.recv(tensors, srcRank, tag)
        return self._transfer("recv", tensors, srcRank, tag)

    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Any:
        if tensors[0].device.type not in self._kinds:
            return self._others.recv_anysource(tensors, tag)
        return self._transfer("recv", tensors, None, tag)

    recvAnysource = recv_anysource

    def barrier(self, opts: Any = None, timeout: timedelta | None = None) -> Any:
        """Waits for all ranks, and for the calls on their current streams."""
        timeout = opts if isinstance(opts, timedelta) else getattr(opts, "timeout", timeout)
        async_op = getattr(opts, "asyncOp", True)
        device = self._barrier_device(opts)
        with _profiled("barrier", ()):
            gpu = self._members.runners.get("cuda")
            if isinstance(gpu, GpuRunner) and device.type != "cuda" and not async_op and not _cuda.is_capturing():
                gpu.watch.wait_for_current_stream()
            if device.type not in self._kinds:
                if hasattr(opts, "device"):
                    opts.device = device
                    return self._others.barrier(opts)
                return self._others.barrier()
            runner = self._runner_for_collective(device)
            in_background = async_op or device.type == "cuda" or seconds_or_none(timeout) is not None
            work: Any = self._submit(runner, "barrier", Call.barrier, in_background)
            if device.type == "cuda":
                work.blocks_thread = True
            if not async_op:
                work.wait(timeout)
            return work if async_op else DONE

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """A barrier on the host with a time-out of its own. As in every call, the error names all the late ranks."""
        if "cpu" not in self._kinds:
            self._others.monitored_barrier(timeout or self.timeout, wait_all_ranks=wait_all_ranks)
            return
        runner, usual = self._runner_for_collective(_CPU), self._members.timeout
        seconds = usual if timeout is None else timeout.total_seconds()
        if seconds <= 0:
            raise PeerTimeoutError(f'monitored_barrier in "{self.label}" timed out after {seconds:g} s')
        runner.handle.set_timeout(seconds)
        try:
            with _profiled("monitored_barrier", ()):
                self._submit(runner, "monitored_barrier", Call.barrier, async_op=False)
        finally:
            runner.handle.set_timeout(usual)

    def expect_batch(self, tensors: list[Tensor]) -> None:
        """This thread's next transfers, one for each tensor, are those of a batch_isend_irecv."""
        if self._batching.works is None:
            self._batching.end()
            self._batching.transfers_left = sum(tensor.device.type in self._kinds for tensor in tensors)

    def _start_coalescing(self, device: torch.device) -> None:
        if device.type in self._kinds:
            self._batching.works, self._batching.transfers_left = [], math.inf
        else:
            self._others._start_coalescing(device)

    def _end_coalescing(self, device: torch.device) -> Any:
        if device.type not in self._kinds:
            return self._others._end_coalescing(device)
        batch, self._batching.works = self._batching.works or [], None
        self._batching.end()
        for work in batch:
            work.is_open = False
        return Works(batch)

    start_coalescing = _start_coalescing
    end_coalescing = _end_coalescing

    def _barrier_device(self, opts: Any) -> torch.device:
        """Follows PyTorch's choice, except that a group with only GPU collectives needs no host communicator.

        All ranks must choose alike, so the choice does not depend on which communicators a send may have created.
        """
        device = getattr(opts, "device", None) or self.bound_device_id or _CPU
        only_on_gpu = "cpu" in self._kinds and self._direct and _CPU not in self._direct
        if device.type != "cuda" and "cpu" in self._backends and not only_on_gpu:
            return _CPU
        if "cuda" in self._members.runners:
            return self._members.runners["cuda"].device
        return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)

    def _runner_for_collective(self, device: torch.device) -> Runner:
        refuse_in_group("torch.distributed")
        if (runner := self._direct.get(device)) is None:
            runner = self._members.runner(device)
            runner.require_all_ranks()
            self._direct[runner.device] = runner
        return runner

    def _transfer(self, title: str, tensors: list[Tensor], rank: int | None, tag: int) -> Work:
        refuse_in_group("torch.distributed")
        tensor, sends = tensors[0], title == "send"

        def fill(call: Call) -> None:
            if len(tensors) != 1:
                raise ValueError(f"the call takes one tensor from each process, not {len(tensors)}")
            # As with NCCL, transfers on a GPU pair up in order, whatever their tags.
            on_gpu = isinstance(runner, GpuRunner)
            checked_tag = 0 if on_gpu else integer("tag", tag, 0, INT_MAX)
            if rank is None and on_gpu:
                raise ValueError("only a CPU tensor can be received from any rank: give `src`")
            peer = ANY_RANK if rank is None else runner.peer(rank)
            if rank is not None:
                call.title += f" {'to' if sends else 'from'} rank {self._members.global_ranks[rank]}"
            call.result = [tensor]
            if sends:
                call.send(call.input(tensor), peer, checked_tag)
            else:
                call.recv(call.output(tensor), peer, checked_tag)

        batching = self._batching
        try:
            with _profiled(title, tensors):
                if rank == self.rank():
                    work = self._in_batch(self._self_transfers.post(tensor, sends, tag), defer=True)
                else:
                    runner = self._members.runner(tensor.device, transfer=True)
                    work = self._submit(runner, title, fill, async_op=True, queue=(rank, sends))
        except BaseException:
            if batching.works is None:
                batching.on_gpu, batching.transfers_left = None, 0
            raise
        batching.transfers_left -= 1
        if batching.transfers_left <= 0:
            batching.end()
        return work

    def _start(self, runner: Runner, call: Call, queue: _Queue) -> Work:
        batching = self._batching
        if queue is None or batching.transfers_left == 0 or not isinstance(runner, GpuRunner):
            return runner.start(call, queue)
        if batching.on_gpu is None or batching.on_gpu.work is not None:
            batching.on_gpu = GpuBatch(runner)
        return batching.on_gpu.add(call, sends=queue[1])

    def _submit(
        self, runner: Runner, title: str, fill: Callable[[Call], None], async_op: bool, queue: _Queue = None
    ) -> Work:
        call = Call(title, runner.handle, runner.device)
        try:
            try:
                fill(call)
            except BaseException as error:
                if (to_raise := runner.refuse(title, error, collective=queue is None)) is error:
                    raise
                raise to_raise from None
            if not async_op:
                runner.run(call)
                return DONE
            work = self._start(runner, call, queue)
        finally:
            call.destroy_ops()
        return self._track(work, call.result, defer=queue is not None)

    def _track(self, work: Work, result: list[Any], defer: bool = False) -> Work:
        """Tells the functional collectives and the open _coalescing_manager of a call that has started."""
        if _allow_inflight_collective_as_graph_input():
            for tensor in _tensors_in(result):
                _register_work(tensor, work)
        return self._in_batch(work, defer)

    def _in_batch(self, work: Work, defer: bool) -> Work:
        if self._batching.works is None:
            return work
        self._batching.works.append(member := Works([work], is_open=defer))
        return member if defer else work
