"""The owner of one yaliRequest_t, which stands for calls that were started and may not be done."""

import atexit
import ctypes
import itertools
import math
import os
import time
import weakref
from collections.abc import Callable

from . import _interrupts
from ._config import seconds
from ._errors import InvalidUsageError
from ._library import OnDone, library

# A wait returns to Python this often, so that signal handlers run.
_SLICE_SECONDS = 0.05
# How long the interpreter's exit waits for callbacks.
_EXIT_SECONDS = 5

# The callbacks that the library has yet to make, by the number that it passes as their context.
_callbacks: dict[int, Callable[[], object]] = {}
_numbers = itertools.count(1)
# Each function ends the calls that are still pending on some communicator. They run at the interpreter's exit.
before_exit: list[Callable[[], object]] = []


@OnDone  # type: ignore[untyped-decorator]
def _dispatch(number: int, _: int) -> None:
    try:
        _callbacks[number]()
    finally:
        del _callbacks[number]


def _call_when_done(pointer: int, callback: Callable[[], object]) -> None:
    number = next(_numbers)
    _callbacks[number] = callback
    library().yaliRequestOnDone(pointer, _dispatch, number)


def _abandon(pointer: int, kept: list[object], owner: int) -> None:
    """Frees a request. If its calls are not done, their arrays stay alive until they are."""
    if os.getpid() != owner:
        return
    if kept:
        _call_when_done(pointer, kept.clear)
    library().yaliRequestFree(pointer)


# A callback that enters Python while the interpreter shuts down would crash the process.
@atexit.register
def _finish_callbacks() -> None:
    if _callbacks:
        for end_calls in before_exit:
            end_calls()
    give_up = time.monotonic() + _EXIT_SECONDS
    while _callbacks and time.monotonic() < give_up:
        time.sleep(0.001)


os.register_at_fork(after_in_child=_callbacks.clear)


class Request:
    """Calls that were started with `async_op=True`. Any thread may use it.

    The calls go on, and their arrays stay alive, even if the program drops the request. Collectives keep their order,
    and a posted receive holds up no other call. On a GPU the calls go on the current stream, which must not be
    capturing a graph, and are done when it has run them.
    """

    __module__ = "yali"

    def __init__(self) -> None:
        self._pointer: int | None = None
        self._outcome: tuple[BaseException | None] | None = None
        self._sender: ctypes.c_int | None = None

    def _start(self, kept: list[object], explain: Callable[[int], BaseException]) -> int:
        """Ends this thread's group, and returns the result. explain(result) gives the exception for a failure."""
        made = ctypes.c_void_p()
        result: int = library().yaliGroupEndAsync(ctypes.byref(made))
        if made.value is not None:
            self._pointer, self._kept, self._explain = made.value, kept, explain
            weakref.finalize(self, _abandon, made.value, kept, os.getpid()).atexit = False
        return result

    def done(self) -> bool:
        """Returns whether the calls are done, without waiting. Raises their error if they have failed."""
        return self._poll(0)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for the calls, and raises their error if they have failed.

        Returns False if `timeout` seconds pass first. The calls then go on, as they do after Ctrl-C.
        """
        give_up = math.inf if timeout is None else time.monotonic() + seconds("timeout", timeout, zero=True)
        while not self._poll(max(0, min(give_up - time.monotonic(), _SLICE_SECONDS))):
            if time.monotonic() >= give_up:
                return False
        return True

    def add_done_callback(self, callback: "Callable[[Request], object]") -> None:
        """Calls callback(request) when the calls are done or have failed: at once, or later on a thread of Yali's."""
        _call_when_done(self._started(), lambda: callback(self))

    @property
    def source(self) -> int | None:
        """The sender, once a receive is done. It is None before that, and if the calls have no receive or several."""
        return self._sender.value if self._sender is not None and self.done() else None

    def _wait_or_abort(self, abort: Callable[[str], None]) -> None:
        """Like wait(), but Ctrl-C calls abort(reason). With no limit, the library may run the calls on this thread."""
        if self._outcome is None:
            _interrupts.call(library().yaliRequestWait, (self._started(), math.inf, ctypes.c_int()), abort)
        self.wait()

    def _started(self) -> int:
        if self._pointer is None:
            raise InvalidUsageError("the request has not started: its calls start when their yali.group() ends")
        return self._pointer

    def _poll(self, seconds: float) -> bool:
        if self._outcome is None:
            done = ctypes.c_int()
            if seconds > 0:
                result = library().yaliRequestWait(self._started(), seconds, ctypes.byref(done))
            else:
                result = library().yaliRequestTest(self._started(), ctypes.byref(done))
            if not done.value:
                if result != 0:
                    raise self._explain(result)
                return False
            self._outcome = (self._explain(result) if result != 0 else None,)
            self._kept.clear()
        if (error := self._outcome[0]) is not None:
            raise error.with_traceback(None)
        return True
