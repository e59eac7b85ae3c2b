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
from ._paths import get_cmake_dir, get_include, get_library_dir
from ._registration import Registration
from ._requests import Request
from ._stragglers import StragglerStats
from ._types import Array, Buffer, Op, PreMulSum

# A test holds this to the version in <yali/version.h>.
__version__ = "0.2.0"

__all__ = [
    "AbortedError",
    "Array",
    "Buffer",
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
    "PreMulSum",
    "Registration",
    "Request",
    "StragglerStats",
    "SystemCallError",
    "UnsupportedError",
    "get_cmake_dir",
    "get_include",
    "get_library_dir",
    "group",
    "init",
]
