"""Translates each of torch.distributed's collectives into a Call."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, strided
from torch.autograd import profiler
from torch.distributed import AllreduceOptions

from .._grouping import is_in_group
from . import _reductions, _sparse
from ._call import Call
from ._dispatch import Dispatcher, collective
from ._gpu_runner import GpuRunner
from ._reductions import op_of
from ._work import DONE, Work

# The C API's type and op for each dtype and ReduceOp hash that needs no other preparation, as each is first used.
_PLAIN_REDUCTIONS: dict[tuple[torch.dtype, int], tuple[int, int]] = {}


# A program that calls the process group directly may leave out the outer list, and give a root in place of the options.


def _only(items: Any) -> Any:
    if isinstance(items, Tensor):
        return items
    if len(items) != 1:
        raise ValueError(f"the call takes one tensor or list from each process, not {len(items)}")
    return items[0]


def _only_list(items: Any) -> list[Tensor]:
    return list(items if items and isinstance(items[0], Tensor) else _only(items))


def _root(call: Call, opts: Any, root: int) -> int:
    root = root if opts is None else getattr(opts, "rootRank", opts)
    if not 0 <= root < call.size:
        raise ValueError(f"the root is rank {root}, and the group has {call.size} ranks")
    return root


def _lengths(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def _even(tensors: list[Tensor]) -> list[Tensor]:
    if len(set(_lengths(tensors))) > 1:
        raise ValueError(f"the list's tensors must have one length, and have {_lengths(tensors)}")
    return tensors


def _counts(call: Call, tensor: Tensor, rows: Sequence[int] | None) -> list[int]:
    if rows:
        return [int(count) * math.prod(tensor.shape[1:]) for count in rows]
    if tensor.dim() == 0 or len(tensor) % call.size != 0:
        raise ValueError(f"{call.size} ranks cannot share the rows of a tensor of shape {list(tensor.shape)}")
    return [tensor.numel() // call.size] * call.size


def _all_gather_list(call: Call, parts: list[Tensor], mine: Tensor) -> None:
    lengths = _lengths(parts)
    if len(set(lengths)) == 1:
        call.all_gather(call.input(mine), call.outputs(parts))
    else:
        call.all_gather_uneven(call.input(mine), call.outputs(parts), lengths)


class ProcessGroup(Dispatcher):
    """The process group that init_process_group("yali") and new_group() create."""

    def allreduce(self, tensors: Any, opts: Any = None, timeout: object = None, op: Any = None) -> Any:
        # The time of a small all-reduce is mostly Python's, so the usual case goes straight to the library.
        if type(opts) is AllreduceOptions and type(tensors) is list and len(tensors) == 1:
            x = tensors[0]
            runner = self._direct.get(x.device)
            plain = _PLAIN_REDUCTIONS.get((x.dtype, hash(opts.reduceOp)))
            if (
                runner is not None
                and plain is not None
                and type(x) is Tensor
                and x.layout is strided
                and x.is_contiguous()
                and not (x.is_neg() or profiler._is_profiler_enabled or is_in_group())
            ):
                if not opts.asyncOp:
                    runner.all_reduce(x.data_ptr(), x.numel(), plain[0], plain[1])
                    return DONE
                if isinstance(runner, GpuRunner):
                    return self._track(runner.start_all_reduce(x, plain[0], plain[1]), tensors)
        tensors = [tensors] if isinstance(tensors, Tensor) else tensors
        opts = op if opts is None else opts
        if len(tensors) == 1 and (x := tensors[0]).is_sparse and x.device.type in self._kinds:
            return self._all_reduce_sparse(x, opts)
        return self._all_reduce_dense(tensors, *([] if opts is None else [opts]))

    @collective("all_reduce", "allreduce")
    def _all_reduce_dense(self, call: Call, tensors: list[Tensor], opts: Any = None) -> None:
        x, op = _only(tensors), op_of(opts)
        call.result = [x]
        call.all_reduce(call.output(x), op)
        dtype, parts, redop = _reductions.reducing(x.dtype, hash(op))
        if parts == 1 and hash(op) != _reductions.PREMUL_SUM:
            _PLAIN_REDUCTIONS[x.dtype, hash(op)] = dtype, redop

    def _all_reduce_sparse(self, tensor: Tensor, opts: Any) -> Work:
        runner = self._runner_for_collective(tensor.device)
        self._submit(runner, "all_reduce", lambda _: _sparse.check(op_of(opts)), async_op=False)
        _sparse.all_reduce(self, tensor)
        return Work([tensor])

    @collective("all_reduce_coalesced")
    def allreduce_coalesced(self, call: Call, tensors: list[Tensor], opts: Any = None) -> None:
        call.result = list(tensors)
        for tensor in tensors:
            call.all_reduce(call.output(tensor), op_of(opts))

    @collective("reduce")
    def reduce(self, call: Call, tensors: Any, opts: Any = None, op: Any = None, *, root: int = 0) -> None:
        tensor, root = _only(tensors), _root(call, opts, root)
        call.result = [tensor]
        x = call.output(tensor) if root == call.rank else call.input(tensor)
        call.reduce(x, x, op_of(opts if hasattr(opts, "reduceOp") else op), root)

    @collective("broadcast")
    def broadcast(self, call: Call, tensors: Any, opts: Any = None, *, root: int = 0) -> None:
        tensor, root = _only(tensors), _root(call, opts, root)
        call.result = [tensor]
        call.broadcast(call.input(tensor) if root == call.rank else call.output(tensor), root)

    @collective("all_gather")
    def allgather(self, call: Call, outputs: Any, inputs: Any, opts: Any = None) -> None:
        call.result = _only_list(outputs)
        _all_gather_list(call, call.result, _only(inputs))

    @collective("all_gather_coalesced")
    def allgather_coalesced(
        self, call: Call, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None
    ) -> None:
        """outputs[r][i] gets rank r's inputs[i]."""
        if any(len(of_rank) != len(inputs) for of_rank in outputs):
            raise ValueError(f"each output list must have {len(inputs)} tensors, like the input list")
        call.result = [tensor for of_rank in outputs for tensor in of_rank]
        for index, mine in enumerate(inputs):
            _all_gather_list(call, _even([of_rank[index] for of_rank in outputs]), mine)

    @collective("all_gather", "all_gather_single", "_allgather_base")
    def all_gather_single(self, call: Call, output: Tensor, input: Tensor, opts: Any = None) -> None:
        call.result = [output]
        call.all_gather(call.input(input), call.output(output))

    @collective("all_gather_coalesced", "all_gather_single_coalesced", "allgather_into_tensor_coalesced")
    def all_gather_single_coalesced(
        self, call: Call, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> None:
        call.result = list(outputs)
        for x, out in zip(inputs, outputs, strict=True):
            call.all_gather(call.input(x), call.output(out))

    @collective("reduce_scatter")
    def reduce_scatter(self, call: Call, outputs: Any, inputs: Any, opts: Any = None, *, op: Any = None) -> None:
        parts, op = _only_list(inputs), op_of(op if opts is None else opts)
        call.result = [_only(outputs)]
        x, out = call.inputs(parts), call.output(_only(outputs))
        if len(set(lengths := _lengths(parts))) == 1:
            call.reduce_scatter(x, out, op)
            return
        for root, block in enumerate(x.split(lengths)):
            call.reduce(block, out if root == call.rank else block, op, root)

    @collective("reduce_scatter", "reduce_scatter_single", "_reduce_scatter_base")
    def reduce_scatter_single(self, call: Call, output: Tensor, input: Tensor, opts: Any = None) -> None:
        call.result = [output]
        call.reduce_scatter(call.input(input), call.output(output), op_of(opts))

    @collective("reduce_scatter_coalesced", "reduce_scatter_single_coalesced", "reduce_scatter_tensor_coalesced")
    def reduce_scatter_single_coalesced(
        self, call: Call, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> None:
        call.result = list(outputs)
        for x, out in zip(inputs, outputs, strict=True):
            call.reduce_scatter(call.input(x), call.output(out), op_of(opts))

    @collective("gather")
    def gather(self, call: Call, outputs: Any, inputs: Any, opts: Any = None, *, root: int = 0) -> None:
        if is_root := (root := _root(call, opts, root)) == call.rank:
            call.result = _even(_only_list(outputs))
        call.gather(call.input(_only(inputs)), call.outputs(call.result) if is_root else None, root)

    @collective("gather", "gather_single", "gather_into_tensor")
    def gather_single(self, call: Call, output: Tensor, input: Tensor, opts: Any = None) -> None:
        root = _root(call, opts, 0)
        call.result = [output]
        call.gather(call.input(input), call.output(output) if root == call.rank else None, root)

    @collective("scatter")
    def scatter(self, call: Call, outputs: Any, inputs: Any, opts: Any = None, *, root: int = 0) -> None:
        root = _root(call, opts, root)
        call.result = [_only(outputs)]
        x = call.inputs(_even(_only_list(inputs))) if root == call.rank else None
        call.scatter(x, call.output(_only(outputs)), root)

    @collective("all_to_all", "all_to_all_single", "alltoall_base")
    def all_to_all_single(
        self,
        call: Call,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int] | None,
        input_split_sizes: Sequence[int] | None,
        opts: Any = None,
    ) -> None:
        # Always pass counts: this rank's blocks may be equal while a peer's are not, and all ranks must make the same
        # call.
        sent, received = _counts(call, input, input_split_sizes), _counts(call, output, output_split_sizes)
        call.result = [output]
        call.all_to_all(call.input(input), sent, call.output(output), received)

    @collective("all_to_all")
    def alltoall(self, call: Call, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> None:
        call.result = list(outputs)
        call.all_to_all(call.inputs(inputs), _lengths(inputs), call.outputs(outputs), _lengths(outputs))

    # Earlier releases of PyTorch call the methods by these names.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single
