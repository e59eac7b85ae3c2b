"""Implements yali.group(), the Python form of yaliGroupStart, yaliGroupEnd and yaliGroupEndAsync."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Literal, Protocol, overload

from . import _interrupts
from ._errors import InvalidUsageError, as_reason
from ._handle import Handle
from ._library import last_error, library
from ._requests import Request


class HandleOwner(Protocol):
    """What a group needs from the owner of a native communicator in order to report a failure."""

    def abort(self, reason: str) -> None:
        """Aborts all of the owner's communicators."""

    def fail(self, call: str, error: BaseException) -> BaseException:
        """Handles the error of `call`, and returns the exception to raise."""


class _Group:
    """Keeps the communicators, arrays and streams of a group's calls alive until the calls have run.

    A group belongs to the thread that opened it. Only abort() is called from another thread, at Ctrl-C.
    """

    def __init__(self) -> None:
        self.owners: dict[Handle, HandleOwner] = {}
        self.kept: list[object] = []
        self.senders: list[ctypes.c_int] = []

    def abort(self, reason: str) -> None:
        for owner in list(self.owners.values()):
            owner.abort(reason)

    def end(self, request: Request | None) -> BaseException | None:
        try:
            if request is None:
                result = _interrupts.call(library().yaliGroupEnd, (), self.abort)
            else:
                result = request._start(self.kept, self._explain)
                request._sender = self.senders[0] if len(self.senders) == 1 else None
            return self._explain(result) if result != 0 else None
        finally:
            for handle in self.owners:
                handle.release()

    def _explain(self, result: int) -> BaseException:
        error = last_error(result)
        failed = [(owner, failure) for handle, owner in self.owners.items() if (failure := handle.failure())]
        errors = [owner.fail("group", failure) for owner, failure in failed]
        return errors[0] if errors else error


class _Open(threading.local):
    group: _Group | None = None


_open = _Open()


def is_in_group() -> bool:
    return _open.group is not None


def refuse_in_group(call: str) -> None:
    if _open.group is not None:
        raise InvalidUsageError(f"{call} cannot be called inside yali.group(), whose calls run only when it ends")


def add_to_group(owner: HandleOwner, handle: Handle, needed: object) -> None:
    """If this thread has an open group, keeps `handle` and the objects in `needed` alive until the group ends."""
    if (current := _open.group) is None:
        return
    if handle not in current.owners:
        handle.acquire()
        current.owners[handle] = owner
    current.kept.append(needed)


def note_sender(sender: ctypes.c_int) -> None:
    """Tells this thread's open group, if any, where a receive's sender will be found."""
    if _open.group is not None:
        _open.group.senders.append(sender)


@overload
def group(*, async_op: Literal[False] = False) -> AbstractContextManager[None]: ...
@overload
def group(*, async_op: Literal[True]) -> AbstractContextManager[Request]: ...
def group(*, async_op: bool = False) -> AbstractContextManager[Request | None]:
    """Defers this thread's calls until the outermost block ends, and then runs them concurrently.

    All ranks may therefore send before they receive. If the block raises an exception, the communicators that it used
    are aborted. With `async_op=True` the block's end only starts the calls, and the block gives their Request.

    Inside a group, init(), split(), shrink(), repair(), empty(), synchronize() and calls with `async_op=True` raise
    InvalidUsageError.
    """
    if async_op:
        refuse_in_group("async_op=True")
    return _group(Request() if async_op else None)


@contextlib.contextmanager
def _group(request: Request | None) -> Iterator[Request | None]:
    if _open.group is not None:
        yield None
        return
    if result := library().yaliGroupStart():
        raise last_error(result)
    current = _open.group = _Group()
    try:
        yield request
    except BaseException as raised:
        current.abort(as_reason(raised))
        raise
    finally:
        _open.group = None
        error = current.end(request)
    if error is not None:
        raise error
