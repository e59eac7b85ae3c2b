"""Makes a communicator on a helper thread. No abort ends an init or a shrink, but Ctrl-C can leave one behind."""

import ctypes
import functools
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def _settle(future: "Future[T]", function: Callable[[], T]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


def _carry_cuda_context() -> Callable[[], object]:
    """Gives what makes this thread's CUDA context current on another, since it decides which GPU an init takes."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return lambda: None
    context = ctypes.c_void_p()
    driver.cuCtxGetCurrent(ctypes.byref(context))
    return lambda: context and driver.cuCtxSetCurrent(context)


class Errand:
    """One piece of work for a helper thread, which can hand parts of it back to the thread that waits."""

    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._abandoned = False
        self._reply: Future[Any] = Future()

    def run(self, work: Callable[[], T]) -> T:
        """If the wait is interrupted, the work goes on, and its result is closed."""
        outcome: Future[T] = Future()
        adopt_context = _carry_cuda_context()

        def help_out() -> None:
            adopt_context()
            _settle(outcome, work)
            self._requests.put(None)

        threading.Thread(target=help_out, name="yali-init", daemon=True).start()
        try:
            while request := self._requests.get():
                _settle(*request)
        except BaseException:
            self._abandoned = True
            self._reply.cancel()
            outcome.add_done_callback(_close_result)
            raise
        return outcome.result()

    def on_caller(self, function: Callable[..., T], *arguments: object) -> T:
        """For the work to call: runs the function on the thread that waits."""
        reply: Future[T] = Future()
        self._reply = reply
        if self._abandoned:
            reply.cancel()
        self._requests.put((reply, functools.partial(function, *arguments)))
        return reply.result()


def _close_result(outcome: "Future[Any]") -> None:
    if outcome.exception() is None and (made := outcome.result()) is not None:
        made.close()
