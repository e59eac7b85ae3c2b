"""Makes sure that a program hears of a failed GPU call before it can use that call's output.

The CPU runs ahead of the GPU, so a call has long returned when it fails. The library then holds its stream
(`holdSeconds`), and nothing that depends on the output can run. Whichever of these comes first raises the error and
releases the stream:

- The program's next call on the process group, or on a Work.
- The next step of a torch.optim optimiser, which first waits for the calls that the current stream depends on.
- The watchdog thread, after _GRACE_SECONDS. The program may be blocked on the held stream, as in Tensor.item(). The
  watchdog sets an asynchronous exception in its threads, so the blocked call raises as it returns.

The optimiser's thread might miss an error that another thread has taken. So every step raises the error too, until a
call has raised it in that thread.
If the watchdog cannot get the GIL, the library ends the process.
"""

import ctypes
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Protocol

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .._errors import Error
from . import _cuda

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 1.0

_set_async_exception = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.c_void_p)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)


class Watched(Protocol):
    device: torch.device

    def failure(self) -> Error | None: ...
    def is_idle(self) -> bool: ...
    def abort(self, reason: str) -> None: ...


def _is_native(thread: threading.Thread | None) -> bool:
    """Returns whether Python did not start the thread. Autograd's are such, and pass their exceptions to the caller."""
    return thread is None or type(thread).__name__ == "_DummyThread"


def _pause(waited: float) -> None:
    time.sleep(min(waited / 1000, 0.01))


class _Process:
    def __init__(self) -> None:
        self.watches: list[FailureWatch] = []
        self.interrupted: set[int] = set()
        self.has_thread = False


_process = _Process()
os.register_at_fork(after_in_child=_process.__init__)  # type: ignore[misc]


class FailureWatch:
    """Watches one GPU communicator until stop(). The communicator's owner fills `callers` and `has_graphs`."""

    def __init__(self, runner: Watched, creator: int) -> None:
        self.callers: set[int] = set()
        self.has_graphs = False
        self._runner, self._creator = runner, creator
        self._reported = self._released = False
        self._told: set[int] = set()  # The threads in which a call has raised the failure.
        self._noticed: float | None = None
        self._last_report: tuple[float, tuple[int, ...]] = -math.inf, ()
        _process.watches.append(self)
        if not _process.has_thread:
            _process.has_thread = True
            threading.Thread(target=_watch, name="yali-gpu-watchdog", daemon=True).start()

    def stop(self) -> None:
        _process.watches.remove(self)

    def report(self, error: Error) -> Error:
        """Notes that this thread is about to raise `error`, and releases the streams if the communicator has failed."""
        if self._runner.failure() is not None:
            self._note_report(error)
            is_native = _is_native(threading.current_thread())
            self._told.add(self._creator if is_native else threading.get_ident())
            # The program must not get a second exception while it handles this one.
            if is_native:
                while _process.interrupted:
                    _set_async_exception(_process.interrupted.pop(), None)
            self.release()
        return error

    def check(self, unless_reported: bool = False) -> None:
        if not (unless_reported and self._reported) and (error := self._runner.failure()) is not None:
            raise self.report(error)

    def check_unless_this_thread_knows(self) -> None:
        """Another thread may have got the report, and an asynchronous exception may have been swallowed."""
        if self._reported and threading.get_ident() not in self._told:
            self.check()

    def wait_until(self, is_done: Callable[[], bool], seconds: float | None = None) -> bool:
        """Waits for the GPU. Raises the new failure of any communicator, since any may be holding the stream."""
        start = time.monotonic()
        while True:
            done = is_done()
            for watch in list(_process.watches):
                watch.check(unless_reported=True)
            waited = time.monotonic() - start
            if done or (seconds is not None and waited >= seconds):
                return done
            _pause(waited)

    def wait_for_current_stream(self) -> None:
        """Waits for those calls that the current stream holds or depends on. A posted receive is not among them."""
        if self._runner.is_idle():
            self.check(unless_reported=True)
        else:
            # The stream's later kernels, such as DDP's copies of the gradients, may go on while the step is enqueued.
            reached = _cuda.current_stream(self._runner.device.index).record_event().query
            self.wait_until(lambda: self._runner.is_idle() or reached())

    def wait_until_idle(self) -> None:
        """Raises if one of this rank's calls fails and the program has not heard of the cause."""
        start = time.monotonic()
        while not self._runner.is_idle():
            if (error := self._runner.failure()) is not None:
                if not self._is_known(error):
                    raise self.report(error)
                self.release()
                return
            _pause(time.monotonic() - start)

    def release(self) -> None:
        if not self._released:
            self._released = True
            self._runner.abort("")

    def inspect(self) -> None:
        if self._released or (error := self._runner.failure()) is None:
            return
        now = time.monotonic()
        self._noticed = self._noticed or now
        # If the communicator is idle, no call has failed, and the next one raises. A graph's replay cannot raise.
        unaffected = not self.has_graphs and self._runner.is_idle()
        if unaffected or self._is_known(error):
            self.release()
        elif now >= self._noticed + _GRACE_SECONDS:
            self._note_report(error)
            self._interrupt_callers(error)
            self.release()

    def _note_report(self, error: Error) -> None:
        self._reported = True
        for watch in list(_process.watches):
            watch._last_report = time.monotonic(), error.ranks

    def _is_known(self, error: Error) -> bool:
        """One dead rank fails several communicators at about one time, and the program needs to hear of it once."""
        when, ranks = self._last_report
        recent = when > (self._noticed or time.monotonic()) - _GRACE_SECONDS
        return self._reported or (recent and error.ranks == ranks)

    def _interrupt_callers(self, error: Error) -> None:
        # An asynchronous exception is given as a class, which Python calls with no arguments.
        kind = type(error)
        members = {"__module__": kind.__module__, "__init__": lambda made: kind.__init__(made, str(error), error.ranks)}
        members["__reduce__"] = lambda _: (kind, (str(error), error.ranks))
        to_raise = type(kind.__name__, (kind,), members)
        threads = {thread.ident: thread for thread in threading.enumerate()}
        targets = {self._creator if _is_native(threads.get(caller)) else caller for caller in list(self.callers)}
        for target in targets:
            _process.interrupted.add(target)
            _set_async_exception(target, id(to_raise))


def _watch() -> None:
    while True:
        time.sleep(_POLL_SECONDS)
        for watch in list(_process.watches):
            watch.inspect()


def _before_optimizer_step(*_: object) -> None:
    if not torch.compiler.is_compiling() and _process.watches and not _cuda.is_capturing():
        for watch in list(_process.watches):
            watch.wait_for_current_stream()
            watch.check_unless_this_thread_knows()


register_optimizer_step_pre_hook(_before_optimizer_step)
