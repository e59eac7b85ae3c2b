"""The base of the two classes that run a process group's calls on one communicator."""

import abc
import ctypes
from collections.abc import Hashable, Sequence

import torch

from .._errors import Error, InvalidArgumentError, PeerFailedError, PeerTimeoutError, as_reason
from .._handle import Handle
from .._library import MATCH_BYTES, SURVIVE_REFUSALS, library
from ._call import Call
from ._work import Work


def name_ranks(ranks: Sequence[int]) -> str:
    """Returns "rank 1 has" or "ranks 1, 2 have"."""
    return f"rank {ranks[0]} has" if len(ranks) == 1 else f"ranks {', '.join(map(str, ranks))} have"


class Runner(abc.ABC):
    """Owns a communicator until close(). One thread at a time makes collectives, and any thread may call abort()."""

    # Gloo and NCCL move bytes whatever their type, and stay usable after they have refused a call.
    FLAGS = MATCH_BYTES | SURVIVE_REFUSALS
    HOLD_SECONDS = 0

    def __init__(
        self,
        handle: Handle,
        device: torch.device,
        name: str,
        global_ranks: Sequence[int],
        present: Sequence[int],
        creator: int,
    ) -> None:
        """`present` are the group's ranks that are in the communicator. `creator` is the thread that made the group."""
        self.handle, self.device, self.name, self.present = handle, device, name, present
        self._global_ranks, self._creator = global_ranks, creator
        self._peers = {rank: peer for peer, rank in enumerate(present)}
        self._gone = [each for rank, each in enumerate(global_ranks) if rank not in self._peers]
        # Calls use the pointer without a reference, since the library itself refuses one that follows a destroy.
        with handle as pointer:
            self._pointer = pointer
        # This function has no declared parameters and is given ctypes' own objects, which saves converting them.
        self._all_reduce = library()["yaliAllReduce"]
        self._comm = ctypes.c_void_p(pointer)

    @staticmethod
    def library_device(device: torch.device) -> str:
        return str(device)

    @abc.abstractmethod
    def all_reduce(self, address: int, count: int, dtype: int, op: int) -> None:
        """Does what run() would for an in-place all-reduce, without the cost of a Call."""

    @abc.abstractmethod
    def run(self, call: Call) -> None:
        """Makes a call for which the program's later work must wait."""

    @abc.abstractmethod
    def start(self, call: Call, queue: Hashable = None) -> Work:
        """Starts a call in the background. Calls of different queues never wait for each other."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def abort(self, reason: str) -> None:
        self.handle.abort(reason)

    def is_idle(self) -> bool:
        return bool(library().yaliCommIsIdle(self._pointer))

    def peer(self, rank: int) -> int:
        """Returns the communicator's rank for a rank of the group."""
        if rank in self._peers:
            return self._peers[rank]
        if not 0 <= rank < len(self._global_ranks):
            raise ValueError(f"the peer is rank {rank}, and the group has {len(self._global_ranks)} ranks")
        raise self._left([self._global_ranks[rank]])

    def require_all_ranks(self) -> None:
        if self._gone:
            raise self._left(self._gone)

    def refuse(self, title: str, error: BaseException, collective: bool) -> BaseException:
        """Handles an error that kept a call from reaching the library. Returns the exception to raise."""
        if collective:
            # Otherwise the library would match this rank's next call with the peers' current one.
            library().yaliRefuseCollective(f"{title}: {as_reason(error)}".encode(errors="replace"), self._pointer)
        if isinstance(error, TypeError | ValueError) and not isinstance(error, Error):
            me = self._global_ranks[self.present[self.handle.rank]]
            return InvalidArgumentError(f'rank {me}: {title} in "{self.name}": {error}', [me])
        return error

    def explain(self, result: int) -> Error:
        """Returns the exception for a result that this thread has just had from the library."""
        return self._translate(self.handle.explain(result))

    def wait_timed_out(self, title: str, seconds: float | None) -> Error:
        return PeerTimeoutError(f'wait() timed out after {seconds:g} s; the {title} in "{self.name}" goes on')

    def _translate(self, error: Error) -> Error:
        if isinstance(error, PeerTimeoutError):
            error.args = (f"{error}; the process group's timeout sets this limit",)
        error.ranks = tuple(self._global_ranks[self.present[rank]] for rank in error.ranks)
        return error

    def _left(self, ranks: Sequence[int]) -> Error:
        return PeerFailedError(f'a call in "{self.name}" cannot run: {name_ranks(ranks)} left or died', ranks)
