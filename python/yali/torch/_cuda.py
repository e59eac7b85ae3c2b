"""What the backend needs from CUDA: streams of its own, and facts about the current stream and the process's GPU."""

import ctypes
import functools
import os
from typing import Any

import torch

from .._errors import CudaError

_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING

# Streams are never destroyed, because PyTorch's allocator may still record events on them.
_spare_streams: dict[int, list[Any]] = {}

# The streams that have been current, by PyTorch's id of each. Making such an object is slow.
_known_streams: dict[tuple[int, int, int], Any] = {}

is_built = torch.backends.cuda.is_built
# These are called for every collective, and PyTorch's public wrappers take several times as long. A build without CUDA
# lacks them.
current_stream_pointer: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
is_capturing: Any = getattr(torch._C, "_cuda_isCurrentStreamCapturing", None)


def current_stream(index: int) -> Any:
    key = torch._C._cuda_getCurrentStream(index)
    if (stream := _known_streams.get(key)) is None:
        stream = _known_streams[key] = torch.cuda.current_stream(index)
    return stream


class use_stream:
    """Does what torch.cuda.stream() does, in a fraction of its time."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __enter__(self) -> None:
        stream = self._stream
        self._gpu = torch._C._cuda_getDevice()
        self._previous = torch._C._cuda_getCurrentStream(stream.device_index)
        torch._C._cuda_setStream(stream.stream_id, stream.device_index, stream.device_type)

    def __exit__(self, *_: object) -> None:
        torch._C._cuda_setStream(*self._previous)
        # Setting a stream makes its GPU the current one.
        if self._gpu != self._previous[1]:
            torch._C._cuda_setDevice(self._gpu)


class _OwnStream(torch.cuda.ExternalStream):
    """These methods skip the Python layer of torch.cuda.Event."""

    def record_event(self) -> Any:
        event = torch._C._CudaEventBase()
        event.record(self)
        return event

    def wait_stream(self, stream: Any) -> None:
        event = torch._C._CudaEventBase()
        event.record(stream)
        event.wait(self)


def record_stream(tensor: torch.Tensor, stream: Any) -> None:
    """Keeps the allocator from reusing the tensor's memory until `stream` has run what it holds when that is freed."""
    tensor.record_stream(stream)


def only_gpu_in_use() -> int | None:
    """Returns the only GPU that the process can see or has a context on. Any thread gets the same answer."""
    gpus = list(range(torch.cuda.device_count()))
    if len(gpus) > 1:
        gpus = [gpu for gpu in gpus if torch.cuda.is_initialized() and torch._C._cuda_hasPrimaryContext(gpu)]
    return gpus[0] if len(gpus) == 1 else None


def usual_gpu(global_rank: int) -> int:
    local_rank = os.environ.get("LOCAL_RANK", "")
    return int((int(local_rank) if local_rank.isdecimal() else global_rank) % max(torch.cuda.device_count(), 1))


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if result := getattr(_driver(), name)(*arguments):
        raise CudaError(f"could not make a stream: {name} gave CUDA's error {result}")


def take_stream(index: int) -> Any:
    """Returns a stream that nothing else uses.

    torch.cuda.Stream() hands out the 32 streams of a pool in turn. A posted receive on one of them would hold up the
    unrelated work that shares it.
    """
    if spare := _spare_streams.get(index):
        return spare.pop()
    device, context, stream = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()
    _call("cuDeviceGet", ctypes.byref(device), index)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    _call("cuCtxPushCurrent_v2", context)
    try:
        _call("cuStreamCreate", ctypes.byref(stream), _NON_BLOCKING)
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(context))
    return _OwnStream(stream.value, device=index)


def give_back_stream(index: int, stream: Any) -> None:
    _spare_streams.setdefault(index, []).append(stream)
