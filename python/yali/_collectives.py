"""A communicator's collectives, sends and receives: each checks its arrays and makes one call of the C API."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec, TypeVar

from ._arrays import View, view, view_pair
from ._config import integer
from ._library import library
from ._team import Team
from ._types import Array, Op, for_moving, for_reducing

A = TypeVar("A", bound=Array)
C = TypeVar("C", bound="Collectives")
P = ParamSpec("P")
T = TypeVar("T")


def shared_fate(method: Callable[Concatenate[C, P], T]) -> Callable[Concatenate[C, P], T]:
    """For a method that peers wait for: they hear of it if it fails."""

    @functools.wraps(method)
    def guarded(self: C, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(self, *args, **kwargs)
        except BaseException as error:
            better = self._team.fail(method.__name__, error)
            if better is error:
                raise
            raise better from None

    return guarded


def _expect(name: str, array: View, length: int, why: str) -> None:
    if array.length != length:
        raise ValueError(f"`{name}` has {array.length} elements, and must have {length}: {why}")


def _same_length(x: Array, out: Array | None) -> tuple[View, View]:
    if out is None:
        both = view("x", x, True)
        return both, both
    send, recv = view_pair(x, out)
    _expect("out", recv, send.length, "as many as `x`")
    return send, recv


class Collectives:
    """Calls on host arrays return when they are done, and calls on GPU arrays when they are on the current stream."""

    def __init__(self, team: Team) -> None:
        self._team = team

    @property
    def rank(self) -> int:
        return self._team.main.rank

    @property
    def world_size(self) -> int:
        return self._team.main.size

    @shared_fate
    def all_reduce(self, x: A, op: Op = "sum", out: A | None = None) -> A:
        """Reduces all ranks' `x` into `out`, or in place. Returns the result."""
        send, recv = views = _same_length(x, out)
        kind, parts, how = for_reducing(send.element, op)
        self._team.run(library().yaliAllReduce, views, send.pointer, recv.pointer, send.length * parts, kind, how)
        return x if out is None else out

    @shared_fate
    def reduce(self, x: Array, op: Op = "sum", out: Array | None = None, *, root: int = 0) -> None:
        """As all_reduce, but only the root gets the result. Other ranks' `out` is ignored."""
        root = self._rank("root", root)
        send, recv = views = _same_length(x, out) if root == self.rank else (view("x", x, False),) * 2
        kind, parts, how = for_reducing(send.element, op)
        self._team.run(library().yaliReduce, views, send.pointer, recv.pointer, send.length * parts, kind, how, root)

    @shared_fate
    def reduce_scatter(self, x: Array, op: Op = "sum", *, out: A) -> A:
        """Reduces all ranks' `x`, and gives rank r block r of the result."""
        send, recv = views = view_pair(x, out)
        _expect("x", send, self.world_size * recv.length, "as many as `out` for each rank")
        kind, parts, how = for_reducing(send.element, op)
        self._team.run(library().yaliReduceScatter, views, send.pointer, recv.pointer, recv.length * parts, kind, how)
        return out

    @shared_fate
    def all_gather(self, x: Array, out: A) -> A:
        """Block r of `out` gets rank r's `x`."""
        send, recv = views = view_pair(x, out)
        _expect("out", recv, self.world_size * send.length, "as many as `x` for each rank")
        self._move(library().yaliAllGather, views, send.length)
        return out

    @shared_fate
    def broadcast(self, x: A, *, root: int = 0) -> A:
        """Every rank's `x` gets the root's."""
        root = self._rank("root", root)
        both = view("x", x, root != self.rank)
        self._move(library().yaliBroadcast, (both, both), both.length, root)
        return x

    @shared_fate
    def gather(self, x: Array, out: Array | None = None, *, root: int = 0) -> None:
        """As all_gather, but only the root receives. Other ranks' `out` is ignored."""
        root = self._rank("root", root)
        send, recv = views = view_pair(x, out) if root == self.rank else (view("x", x, False),) * 2
        if root == self.rank:
            _expect("out", recv, self.world_size * send.length, "as many as `x` for each rank")
        self._move(library().yaliGather, views, send.length, root)

    @shared_fate
    def scatter(self, x: Array | None, out: A, *, root: int = 0) -> A:
        """Rank r's `out` gets block r of the root's `x`. Other ranks' `x` is ignored."""
        root = self._rank("root", root)
        send, recv = views = view_pair(x, out) if root == self.rank else (view("out", out, True),) * 2
        if root == self.rank:
            _expect("x", send, self.world_size * recv.length, "as many as `out` for each rank")
        self._move(library().yaliScatter, views, recv.length, root)
        return out

    @shared_fate
    def all_to_all(
        self,
        x: A,
        out: A | None = None,
        *,
        send_counts: Sequence[int] | None = None,
        recv_counts: Sequence[int] | None = None,
    ) -> A:
        """Block p of rank r's `x` becomes block r of rank p's `out`, or of its `x`.

        The blocks are equal, unless every rank gives both lists of their lengths, in elements, and an `out`.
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
        kind, parts = for_moving(send.element)
        sent = self._counts("send_counts", send_counts, "x", send, parts)
        received = self._counts("recv_counts", recv_counts, "out", recv, parts)
        self._team.run(library().yaliAllToAllV, views, send.pointer, sent, None, recv.pointer, received, None, kind)
        return out

    @shared_fate
    def send(self, x: Array, peer: int) -> None:
        """Pairs with the peer's next recv from this rank. Outside a yali.group(), it waits for that."""
        self._transfer(library().yaliSend, view("x", x, False), peer)

    @shared_fate
    def recv(self, out: A, peer: int) -> A:
        """`out` gets the peer's next send to this rank, which must have the same length and type."""
        self._transfer(library().yaliRecv, view("out", out, True), peer)
        return out

    @shared_fate
    def barrier(self) -> None:
        """Returns once all ranks have called it. It does not wait for work on a GPU."""
        self._team.run(library().yaliBarrier, ())

    def _rank(self, name: str, rank: int) -> int:
        return integer(name, rank, 0, self.world_size - 1)

    def _move(self, function: Callable[..., int], views: tuple[View, ...], length: int, *root: int) -> None:
        send, recv = views
        kind, parts = for_moving(send.element)
        self._team.run(function, views, send.pointer, recv.pointer, length * parts, kind, *root)

    def _transfer(self, function: Callable[..., int], array: View, peer: int) -> None:
        kind, parts = for_moving(array.element)
        self._team.run(function, (array,), array.pointer, array.length * parts, kind, self._rank("peer", peer))

    def _counts(self, name: str, counts: Sequence[int], array_name: str, array: View, parts: int) -> object:
        if len(counts) != self.world_size:
            raise ValueError(f"`{name}` has {len(counts)} entries, and there are {self.world_size} ranks")
        lengths = [integer(f"{name}[{rank}]", count, 0, array.length) for rank, count in enumerate(counts)]
        _expect(array_name, array, sum(lengths), f"the sum of `{name}`")
        return (ctypes.c_size_t * len(lengths))(*(length * parts for length in lengths))
