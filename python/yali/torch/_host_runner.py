"""Runs a process group's calls on CPU tensors. Asynchronous ones are requests of the C API."""

import contextlib
import ctypes
import threading
from collections.abc import Hashable
from datetime import timedelta
from typing import Any

import torch
from torch.futures import Future

from .. import _interrupts
from .._errors import Error
from .._library import library
from .._requests import Request
from ._call import Call
from ._runner import Runner
from ._work import NO_TIMEOUT, Work, seconds_or_none


class HostRunner(Runner):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._address, self._count = ctypes.c_void_p(), ctypes.c_size_t()

    @staticmethod
    def library_device(device: torch.device) -> str:
        return "cpu"

    def all_reduce(self, address: int, count: int, dtype: int, op: int) -> None:
        self._address.value = address
        self._count.value = count
        arguments = self._address, self._address, self._count, dtype, op, self._comm, None
        if result := _interrupts.call(self._all_reduce, arguments, self.abort):
            raise self.explain(result)

    def run(self, call: Call) -> None:
        for function, arguments in call.steps:
            if result := _interrupts.call(function, (*arguments, self._pointer, None), self.abort):
                raise self.explain(result)
        if call.copies:
            call.copy_back()

    def start(self, call: Call, queue: Hashable = None) -> Work:
        request = Request()
        if result := library().yaliGroupStart():
            raise self.explain(result)
        try:
            # The group's end repeats the first failure.
            for function, arguments in call.steps:
                function(*arguments, self._pointer, None)
        finally:
            result = request._start([call], self.explain)
        if result != 0:
            raise self.explain(result)
        return _HostWork(self, request, call, is_collective=queue is None)

    def close(self) -> None:
        self.handle.close()


class _InCallback(threading.local):
    active = False


_in_callback = _InCallback()


class _HostWork(Work):
    def __init__(self, runner: HostRunner, request: Request, call: Call, is_collective: bool) -> None:
        super().__init__(call.result)
        self._runner, self._request, self._call, self._is_collective = runner, request, call, is_collective
        self._copying = threading.Lock()
        self._future: Future[Any] | None = None
        if call.copies:
            request.add_done_callback(lambda _: self.exception())

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        if (seconds := seconds_or_none(timeout)) is None:
            self._request._wait_or_abort(self._runner.abort)
        elif not self._request.wait(seconds):
            raise self._runner.wait_timed_out(self._call.title, seconds)
        self._copy_back()
        return True

    def is_completed(self) -> bool:
        if done := self._request.done():
            self._copy_back()
        return done

    def source_rank(self) -> int:
        if self._call.sender is None or not self.is_completed():
            return super().source_rank()
        return self._runner.present[self._call.sender.value]

    def get_future(self) -> "Future[Any]":
        if self._future is None:
            # Only an exception from a callback fails a future in a way that PyTorch's C++ code can see.
            finished: Future[Any] = Future()
            request, result = self._request, self._result
            self._future = finished.then(lambda _: request.wait() and result)
            # One thread completes all futures. DDP's PowerSGD hook waits for a future inside a callback of another.
            if _in_callback.active and self._is_collective:
                with contextlib.suppress(Error):  # The future reports it.
                    self.wait()
            request.add_done_callback(lambda _: self._complete(finished))
        return self._future

    def _complete(self, finished: "Future[Any]") -> None:
        outer, _in_callback.active = _in_callback.active, True
        try:
            self.exception()
            finished.set_result(None)
        finally:
            _in_callback.active = outer

    def _copy_back(self) -> None:
        with self._copying:
            if self._call.copies:
                self._call.copy_back()
