"""A communicator's collectives, sends and receives. Each method checks its arrays and makes one call to the C API."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from . import _grouping, _premul
from ._arrays import View, view, view_pair
from ._comm_pair import CommPair
from ._config import INT_MAX, integer
from ._library import ANY_RANK, library
from ._requests import Request
from ._types import Buffer, Op, PreMulSum, for_moving, for_reducing

A = TypeVar("A", bound=Buffer)
C = TypeVar("C", bound="Collectives")
P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", covariant=True)


def abort_on_error(method: Callable[Concatenate[C, P], T]) -> Callable[Concatenate[C, P], T]:
    """Decorates a method that peers wait for, so that a local error ends their waits too. See CommPair.fail."""

    @functools.wraps(method)
    def guarded(self: C, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(self, *args, **kwargs)
        except BaseException as error:
            to_raise = self._pair.fail(method.__name__.lstrip("_"), error)
            if to_raise is error:
                raise
            raise to_raise from None

    return guarded


class _Startable(Protocol[P, R]):
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, *args: Any, async_op: Literal[True], **kwargs: Any) -> Request: ...
    @overload
    def __call__(self, *args: Any, async_op: bool, **kwargs: Any) -> Any: ...


def _startable(method: Callable[Concatenate[C, P], T]) -> _Startable[P, T]:
    """Like abort_on_error, and adds the parameter `async_op`, with which the method starts its call as a Request."""
    guarded: Callable[..., T] = abort_on_error(method)

    @functools.wraps(method)
    def call(self: C, /, *args: Any, async_op: bool = False, **kwargs: Any) -> T | Request:
        if not async_op:
            return guarded(self, *args, **kwargs)
        with _grouping.group(async_op=True) as request:
            guarded(self, *args, **kwargs)
        return request

    return cast(_Startable[P, T], call)


def expect_length(name: str, array: View, length: int, why: str) -> None:
    if array.length != length:
        raise ValueError(f"`{name}` has {array.length} elements, and must have {length}: {why}")


def _same_length(x: Buffer, out: Buffer | None) -> tuple[View, View]:
    if out is None:
        both = view("x", x, True)
        return both, both
    send, recv = view_pair(x, out)
    expect_length("out", recv, send.length, "as many as `x`")
    return send, recv


class Collectives:
    """A call on host arrays returns when it is done. A call on GPU arrays returns once it is on the current stream.

    With `async_op=True`, any of these calls returns a Request as soon as it has started.
    """

    def __init__(self, pair: CommPair) -> None:
        self._pair = pair

    @property
    def rank(self) -> int:
        """This rank's number, from 0."""
        return self._pair.main.rank

    @property
    def world_size(self) -> int:
        """The number of ranks."""
        return self._pair.main.size

    @_startable
    def all_reduce(self, x: A, op: Op = "sum", out: A | None = None) -> A:
        """Reduces all ranks' `x` into `out`, or in place. Returns the result."""
        views = _same_length(x, out)
        self._reduce(library().yaliAllReduce, views, views[0].length, op)
        return x if out is None else out

    @_startable
    def reduce(self, x: Buffer, op: Op = "sum", out: Buffer | None = None, *, root: int = 0) -> None:
        """Like all_reduce, but only the root gets the result. On other ranks `out` is ignored."""
        root = self._rank("root", root)
        views = _same_length(x, out) if root == self.rank else (view("x", x, False),) * 2
        self._reduce(library().yaliReduce, views, views[0].length, op, root)

    @_startable
    def reduce_scatter(self, x: Buffer, op: Op = "sum", *, out: A) -> A:
        """Reduces all ranks' `x`, and gives rank r block r of the result."""
        send, recv = views = view_pair(x, out)
        expect_length("x", send, self.world_size * recv.length, "as many as `out` for each rank")
        self._reduce(library().yaliReduceScatter, views, recv.length, op)
        return out

    @_startable
    def all_gather(self, x: Buffer, out: A) -> A:
        """Copies rank r's `x` into block r of every rank's `out`."""
        send, recv = views = view_pair(x, out)
        expect_length("out", recv, self.world_size * send.length, "as many as `x` for each rank")
        self._move(library().yaliAllGather, views, send.length)
        return out

    @_startable
    def broadcast(self, x: A, *, root: int = 0) -> A:
        """Copies the root's `x` into every other rank's `x`."""
        root = self._rank("root", root)
        both = view("x", x, root != self.rank)
        self._move(library().yaliBroadcast, (both, both), both.length, root)
        return x

    @_startable
    def gather(self, x: Buffer, out: Buffer | None = None, *, root: int = 0) -> None:
        """Like all_gather, but only the root gets the result. On other ranks `out` is ignored."""
        root = self._rank("root", root)
        send, recv = views = view_pair(x, out) if root == self.rank else (view("x", x, False),) * 2
        if root == self.rank:
            expect_length("out", recv, self.world_size * send.length, "as many as `x` for each rank")
        self._move(library().yaliGather, views, send.length, root)

    @_startable
    def scatter(self, x: Buffer | None, out: A, *, root: int = 0) -> A:
        """Copies block r of the root's `x` into rank r's `out`. On other ranks `x` is ignored."""
        root = self._rank("root", root)
        send, recv = views = view_pair(x, out) if root == self.rank else (view("out", out, True),) * 2
        if root == self.rank:
            expect_length("x", send, self.world_size * recv.length, "as many as `out` for each rank")
        self._move(library().yaliScatter, views, recv.length, root)
        return out

    @_startable
    def all_to_all(
        self,
        x: A,
        out: A | None = None,
        *,
        send_counts: Sequence[int] | None = None,
        recv_counts: Sequence[int] | None = None,
    ) -> A:
        """Copies block p of rank r's `x` into block r of rank p's `out`, or in place if there is no `out`.

        By default all blocks have the same length. For blocks of different lengths, every rank passes `send_counts` and
        `recv_counts`, in elements, and `out`.
        """
        if send_counts is None and recv_counts is None:
            views = _same_length(x, out)
            block, rest = divmod(views[0].length, self.world_size)
            if rest != 0:
                raise ValueError(f"`x` has {views[0].length} elements, which {self.world_size} ranks cannot share")
            self._move(library().yaliAllToAll, views, block)
            return x if out is None else out
        if send_counts is None or recv_counts is None or out is None:
            raise TypeError("blocks of different lengths need `send_counts`, `recv_counts` and `out`")
        send, recv = views = view_pair(x, out)
        dtype, parts = for_moving(send.element)
        sent = self._counts("send_counts", send_counts, "x", send, parts)
        received = self._counts("recv_counts", recv_counts, "out", recv, parts)
        self._pair.run(library().yaliAllToAllV, views, send.pointer, sent, None, recv.pointer, received, None, dtype)
        return out

    @_startable
    def send(self, x: Buffer, peer: int, tag: int = 0) -> None:
        """Sends `x` to the peer's next recv from this rank with the same tag. The send is done once it is received."""
        self._transfer(library().yaliSendTagged, view("x", x, False), self._rank("peer", peer), tag)

    @_startable
    def recv(self, out: A, peer: int | None, tag: int = 0) -> A:
        """Receives the peer's next send with this tag into `out`. The two arrays must have the same length and type.

        If `peer` is None, any rank may be the sender, and Request.source says which it was. That, and any tag but 0,
        is only for host arrays.
        """
        sender = ctypes.c_int(ANY_RANK if peer is None else self._rank("peer", peer))
        self._transfer(library().yaliRecvTagged, view("out", out, True), sender.value, tag, sender)
        _grouping.note_sender(sender)
        return out

    @_startable
    def barrier(self) -> None:
        """Returns once all ranks have called it. It does not wait for work on a GPU."""
        self._pair.run(library().yaliBarrier, ())

    def _rank(self, name: str, rank: int) -> int:
        return integer(name, rank, 0, self.world_size - 1)

    def _reduce(self, function: Callable[..., int], views: tuple[View, ...], length: int, op: Op, *root: int) -> None:
        send, recv = views
        dtype, parts, redop = for_reducing(send.element, "sum" if isinstance(op, PreMulSum) else op)
        arguments = send.pointer, recv.pointer, length * parts, dtype
        if isinstance(op, PreMulSum):
            with _premul.native_op(self._pair.handle_for(send.device), op, send, dtype) as (redop, scalars):
                self._pair.run(function, views + scalars, *arguments, redop, *root)
        else:
            self._pair.run(function, views, *arguments, redop, *root)

    def _move(self, function: Callable[..., int], views: tuple[View, ...], length: int, *root: int) -> None:
        send, recv = views
        dtype, parts = for_moving(send.element)
        self._pair.run(function, views, send.pointer, recv.pointer, length * parts, dtype, *root)

    def _transfer(self, function: Callable[..., int], array: View, peer: int, tag: int, *sender: object) -> None:
        dtype, parts = for_moving(array.element)
        tag = integer("tag", tag, 0, INT_MAX)
        self._pair.run(function, (array,), array.pointer, array.length * parts, dtype, peer, tag, *sender)

    def _counts(self, name: str, counts: Sequence[int], array_name: str, array: View, parts: int) -> object:
        if len(counts) != self.world_size:
            raise ValueError(f"`{name}` has {len(counts)} entries, and there are {self.world_size} ranks")
        lengths = [integer(f"{name}[{rank}]", count, 0, array.length) for rank, count in enumerate(counts)]
        expect_length(array_name, array, sum(lengths), f"the sum of `{name}`")
        return (ctypes.c_size_t * len(lengths))(*(length * parts for length in lengths))
