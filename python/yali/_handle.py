"""The owner of one yaliComm_t."""

import ctypes
import json
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ._errors import Error, InvalidUsageError
from ._library import MAX_RANKS, last_error, library


class Handle:
    """`with handle as pointer` lends the pointer. It is destroyed once it has been closed and every loan has ended.

    Calls on other threads and blocks of the heap hold loans, so closing never takes memory from under them.
    """

    def __init__(self, pointer: int) -> None:
        self._pointer = pointer
        # Re-entrant, since the garbage collector may end a block's loan at any moment.
        self._lock = threading.RLock()
        self._loans = 0
        self.closed = False
        self.rank: int = library().yaliCommRank(pointer)
        self.size: int = library().yaliCommSize(pointer)
        self.device: int = library().yaliCommDevice(pointer)
        self._destroy = weakref.finalize(self, library().yaliCommDestroy, pointer)
        self._destroy.atexit = False

    def borrow(self) -> int:
        with self._lock:
            if self.closed:
                raise InvalidUsageError("the communicator has been closed")
            self._loans += 1
        return self._pointer

    def give_back(self, *_: object) -> None:
        with self._lock:
            self._loans -= 1
            last = self.closed and self._loans == 0
        if last:
            self._destroy()

    __enter__ = borrow
    __exit__ = give_back

    def close(self) -> None:
        with self._lock:
            self._loans += 1
            self.closed = True
        self.give_back()

    def abort(self) -> None:
        """Works on a closed handle too, for as long as something still uses it."""
        with self._lock:
            if self.closed and self._loans == 0:
                return
            self._loans += 1
        try:
            library().yaliCommAbort(self._pointer)
        finally:
            self.give_back()

    def check(self, result: int) -> None:
        """Raises if `result`, from a call that this thread has just made during a loan, is a failure."""
        if result != 0:
            raise self._explain(result)

    def failure(self) -> Error | None:
        """The communicator's first failure, without waiting."""
        try:
            with self as pointer:
                result = library().yaliCommGetAsyncError(pointer)
                return self._explain(result) if result != 0 else None
        except InvalidUsageError:
            return None

    def describe(self) -> dict[str, Any]:
        with self as pointer:
            description: dict[str, Any] = json.loads(library().yaliCommDescribe(pointer))
        return description

    def derive(self, make: Callable[[int, Any], int]) -> "Handle | None":
        """Calls make(this communicator, where to put a new one)."""
        made = ctypes.c_void_p()
        with self as pointer:
            self.check(make(pointer, ctypes.byref(made)))
        return Handle(made.value) if made.value else None

    def _explain(self, result: int) -> Error:
        error = last_error(result)
        ranks = (ctypes.c_int * MAX_RANKS)()
        if library().yaliCommGetAsyncError(self._pointer) == result:
            error.ranks = tuple(ranks[: library().yaliCommGetFailedRanks(self._pointer, ranks, MAX_RANKS)])
        return error
