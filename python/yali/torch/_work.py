"""The Work handles that do not depend on the kind of memory: their base, a finished one, and a set of several."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed
from torch.futures import Future

from .._errors import Error, InvalidUsageError

NO_TIMEOUT = timedelta()


def seconds_or_none(timeout: timedelta | float | None) -> float | None:
    """PyTorch writes "no time-out of its own" as 0 or as a negative time."""
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    return seconds if seconds and seconds > 0 else None


def finished_future(result: list[Any]) -> "Future[Any]":
    """On a GPU, the future's consumers wait for what is on the current stream now."""
    gpus = list({each.device for each in result if isinstance(each, torch.Tensor) and each.is_cuda})
    # PyTorch's own backends return this base class of Future too.
    future: Future[Any] = torch._C.Future(gpus)
    future.set_result(result)
    return future


class Work(torch.distributed.Work):
    """A call that is done, or on a GPU is on the current stream. Subclasses stand for calls that may not be.

    A failed call raises its error from wait(), from is_completed() and from its future.
    """

    def __init__(self, result: list[Any]) -> None:
        super().__init__()
        self._result = result

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def get_future(self) -> "Future[Any]":
        return finished_future(self._result)

    def result(self) -> list[Any]:
        self.wait()
        return self._result

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def exception(self) -> Error | None:
        try:
            self.is_completed()
        except Error as error:
            return error
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def source_rank(self) -> int:
        raise InvalidUsageError("only a finished receive of a CPU tensor has a source rank")

    def _source_rank(self) -> int:
        return self.source_rank()


# A call without `async_op` returns this.
DONE = Work([])


class Works(Work):
    """The calls of a _coalescing_manager. While it is open, wait() does nothing, so dist.send() does not block."""

    def __init__(self, works: Sequence[Work], is_open: bool = False) -> None:
        super().__init__([each for work in works for each in work._result])
        self._works, self.is_open = works, is_open

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        return self.is_open or all(work.wait(timeout) for work in self._works)

    def is_completed(self) -> bool:
        return all(work.is_completed() for work in self._works)

    def get_future(self) -> "Future[Any]":
        futures = [work.get_future() for work in self._works]
        return torch.futures.collect_all(futures).then(lambda _: [each for one in futures for each in one.wait()])
