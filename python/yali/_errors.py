"""One exception for each yaliResult_t."""

from collections.abc import Iterable


class Error(RuntimeError):
    """A call failed. `ranks` are the ranks to blame, if the communicator has failed.

    `ranks` is empty for an init, whose message names the ranks, and for an error that leaves the communicator usable.
    """

    __module__ = "yali"

    def __init__(self, message: str, ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.ranks = tuple(ranks)

    def __init_subclass__(cls) -> None:
        # With this module name, tracebacks and pickles show the public name, such as yali.CudaError.
        if cls.__module__ == __name__:
            cls.__module__ = "yali"


class InvalidArgumentError(Error, ValueError):
    """This rank's arguments were refused.

    That fails the communicator, because this rank's next call would otherwise pair with its peers' last one.
    """


class InvalidUsageError(Error):
    """The call is not allowed in the current state."""


class PeerTimeoutError(Error):
    """A rank was late, stopped or absent."""


class PeerFailedError(Error):
    """A rank died, left, or had an error of its own."""


class MismatchError(Error):
    """The ranks' calls were not the same."""


class AbortedError(Error):
    """A rank called abort(), was interrupted, had its arguments refused, or left its `with` block by an exception."""


class UnsupportedError(Error):
    """This machine or this build does not support the call."""


class OutOfMemoryError(Error, MemoryError):
    """Host or GPU memory ran out."""


class CudaError(Error):
    """A CUDA call failed."""


class SystemCallError(Error):
    """A system call failed."""


BY_RESULT: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: InvalidUsageError,
    3: PeerTimeoutError,
    4: PeerFailedError,
    5: MismatchError,
    6: AbortedError,
    7: UnsupportedError,
    8: OutOfMemoryError,
    9: CudaError,
    10: SystemCallError,
}


def as_reason(error: BaseException) -> str:
    """Returns the reason for an abort that `error` has caused. It never raises, since the abort must still happen."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
