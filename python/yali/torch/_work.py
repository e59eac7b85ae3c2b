"""When a process group's calls run, and the handles that torch.distributed waits on.

torch.distributed hands a batch of sends and receives over one at a time and does not say where it ends, and a send
holds up its thread or stream until it is received. So they are kept until a thread waits for one or makes another
call, and then run as one yali.group().
"""

import contextlib
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed

from .._communicator import Communicator
from .._grouping import group, refuse_in_group
from ._staging import Staging

Call = Callable[[Communicator, Staging], object]


class Batch:
    """Calls that will run together."""

    def __init__(self) -> None:
        self.works: list[Work] = []
        self.started = False
        self._lock = threading.Lock()
        self._error: BaseException | None = None

    def run(self) -> None:
        """Runs them the first time, and raises their failure every time."""
        with self._lock:
            self.started = True
            works, self.works = self.works, []
            try:
                with group() if len(works) > 1 else contextlib.nullcontext():
                    for work in works:
                        work.issue()
                for work in works:
                    work.finish()
            except BaseException as error:
                self._error = error
        if self._error is not None:
            raise self._error


class _Thread(threading.local):
    batch: Batch | None = None


_thread = _Thread()


def open_batch() -> Batch:
    if _thread.batch is None or _thread.batch.started:
        _thread.batch = Batch()
    return _thread.batch


class Work(torch.distributed.Work):
    def __init__(self, comm: Communicator, call: Call, result: list[torch.Tensor]) -> None:
        """Joins this thread's batch."""
        refuse_in_group("torch.distributed")
        super().__init__()
        self._comm, self._call, self._result = comm, call, result
        self._staging = Staging()
        self._stream = None if comm.device == "cpu" else torch.cuda.current_stream(comm.device)
        self.batch = open_batch()
        self.batch.works.append(self)

    def issue(self) -> None:
        with self._on_stream():
            self._call(self._comm, self._staging)

    def finish(self) -> None:
        with self._on_stream():
            self._staging.copy_back()

    def wait(self, timeout: timedelta = timedelta()) -> bool:
        """As with NCCL, on a GPU it is the current stream that waits. The process group's time-out applies."""
        self.batch.run()
        if self._stream is not None and (current := torch.cuda.current_stream(self._comm.device)) != self._stream:
            current.wait_stream(self._stream)
        return True

    def is_completed(self) -> bool:
        self.batch.run()
        return self._stream is None or bool(self._stream.query())

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._result

    def get_future(self) -> "torch.futures.Future[Any]":
        self.batch.run()
        on_gpu = self._stream is not None
        future: torch.futures.Future[Any] = torch.futures.Future(devices=[self._comm.device] if on_gpu else None)
        # It records an event on the current stream, for which whoever uses the result will wait.
        with self._on_stream():
            future.set_result(self._result)
        return future

    def _on_stream(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext() if self._stream is None else torch.cuda.stream(self._stream)
