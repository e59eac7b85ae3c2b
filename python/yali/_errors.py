"""One exception for each yaliResult_t."""

from collections.abc import Iterable


class Error(RuntimeError):
    """A call failed. `ranks` are the ranks to blame, if the communicator has failed."""

    __module__ = "yali"

    def __init__(self, message: str, ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.ranks = tuple(ranks)

    def __init_subclass__(cls) -> None:
        # Tracebacks and pickles then give the name that programs use.
        if cls.__module__ == __name__:
            cls.__module__ = "yali"


class InvalidArgumentError(Error, ValueError):
    """This rank's arguments were refused."""


class InvalidUsageError(Error):
    """The call cannot be made now, or here."""


class PeerTimeoutError(Error):
    """A rank was late, stopped or absent."""


class PeerFailedError(Error):
    """A rank died, left, or had an error of its own."""


class MismatchError(Error):
    """The ranks' calls were not the same."""


class AbortedError(Error):
    """A rank called abort(), was interrupted, or had its arguments refused."""


class UnsupportedError(Error):
    """This machine or this build cannot do it."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the GPU has no room."""


class CudaError(Error):
    """A CUDA call failed."""


class SystemCallError(Error):
    """The operating system refused something."""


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
