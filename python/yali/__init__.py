"""Collectives between processes, on NumPy, PyTorch and CuPy arrays."""

from ._communicator import Communicator
from ._errors import (
    AbortedError,
    CudaError,
    Error,
    InvalidArgumentError,
    InvalidUsageError,
    MismatchError,
    OutOfMemoryError,
    PeerFailedError,
    PeerTimeoutError,
    SystemCallError,
    UnsupportedError,
)
from ._grouping import group
from ._init import init
from ._types import Array, Op

__all__ = [
    "AbortedError",
    "Array",
    "Communicator",
    "CudaError",
    "Error",
    "InvalidArgumentError",
    "InvalidUsageError",
    "MismatchError",
    "Op",
    "OutOfMemoryError",
    "PeerFailedError",
    "PeerTimeoutError",
    "SystemCallError",
    "UnsupportedError",
    "group",
    "init",
]
