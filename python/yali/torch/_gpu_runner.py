"""Runs a process group's calls on CUDA tensors.

A call without `async_op` goes on the current stream. Any other goes on a stream of Yali's own: one for the collectives,
and one for each peer and direction, so that a posted receive holds up nothing. A batch of transfers has a
stream for its directions: see _gpu_batch.py.
"""

import ctypes
import threading
from collections.abc import Hashable
from datetime import timedelta
from typing import Any

from torch import Tensor
from torch.futures import Future

from .._errors import Error
from .._library import BUFFER_SENDS, INDEPENDENT_TRANSFERS, SKIP_EMPTY, THROTTLE_CALLS, TRUST_BUFFERS, library
from . import _cuda
from ._call import Call
from ._gpu_failures import FailureWatch
from ._runner import Runner
from ._work import NO_TIMEOUT, Work, finished_future, seconds_or_none


class GpuRunner(Runner):
    # With these flags the communicator accepts what NCCL accepts, and is as fast as under the drop-in.
    FLAGS = Runner.FLAGS | BUFFER_SENDS | SKIP_EMPTY | TRUST_BUFFERS | THROTTLE_CALLS | INDEPENDENT_TRANSFERS
    HOLD_SECONDS = 10

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._index: int = self.device.index
        self._streams: dict[Hashable, Any] = {}
        self.watch = FailureWatch(self, self._creator)

    def all_reduce(self, address: int, count: int, dtype: int, op: int, on_stream: int | None = None) -> None:
        self._note_call()
        # Autograd's thread calls this too, so the arguments are not kept in the runner.
        buffer = ctypes.c_void_p(address)
        stream = ctypes.c_void_p(_cuda.current_stream_pointer(self._index) if on_stream is None else on_stream)
        if result := self._all_reduce(buffer, buffer, ctypes.c_size_t(count), dtype, op, self._comm, stream):
            raise self.explain(result)

    def run(self, call: Call) -> None:
        self._enqueue(call, _cuda.current_stream_pointer(self._index))
        if call.copies:
            call.copy_back()

    def start(self, call: Call, queue: Hashable = None) -> Work:
        stream, current = self._stream_after_current(queue)
        self._enqueue(call, stream.cuda_stream)
        if call.copies:
            with _cuda.use_stream(stream):
                call.copy_back()
        return _GpuWork(self, call.title, call.result, call.tensors, stream, current)

    def start_all_reduce(self, x: Tensor, dtype: int, op: int) -> Work:
        """Does what start() would for an in-place all-reduce, as DDP makes them, without the cost of a Call."""
        stream, current = self._stream_after_current(None)
        self.all_reduce(x.data_ptr(), x.numel(), dtype, op, stream.cuda_stream)
        return _GpuWork(self, "all_reduce", [x], [x], stream, current)

    def explain(self, result: int) -> Error:
        return self.watch.report(super().explain(result))

    def failure(self) -> Error | None:
        # Every Work asks this, so the usual answer takes no reference to the handle.
        if self.handle.closed or not library().yaliCommGetAsyncError(self._pointer):
            return None
        error = self.handle.failure()
        return error and self._translate(error)

    def close(self) -> None:
        try:
            self.watch.wait_until_idle()
        except BaseException:
            self.watch.release()  # After Ctrl-C, the destroy would wait for the calls that are left.
            raise
        finally:
            self.watch.stop()
            self.handle.close()
            while self._streams:
                _cuda.give_back_stream(self._index, self._streams.popitem()[1])

    def _stream_after_current(self, queue: Hashable) -> tuple[Any, Any]:
        """Makes the queue's stream wait for the current one, and returns both."""
        if (stream := self._streams.get(queue)) is None:
            stream = self._streams[queue] = _cuda.take_stream(self._index)
        current = _cuda.current_stream(self._index)
        stream.wait_stream(current)
        return stream, current

    def _note_call(self) -> None:
        self.watch.callers.add(threading.get_ident())
        if _cuda.is_capturing():
            self.watch.has_graphs = True

    def _enqueue(self, call: Call, stream: int) -> None:
        self._note_call()
        if call.is_group:
            library().yaliGroupStart()
        try:
            for function, arguments in call.steps:
                if result := function(*arguments, self._pointer, stream):
                    raise self.explain(result)
        finally:
            result = library().yaliGroupEnd() if call.is_group else 0
        if result:
            raise self.explain(result)


class _GpuWork(Work):
    """Keeps the call's tensors from the caching allocator while Yali's stream uses them.

    Normally the stream that started the call waits for it, and the memory may be reused at once. In every other case
    the allocator is told of Yali's stream, which delays the reuse until the GPU has got that far.
    """

    def __init__(
        self, runner: GpuRunner, title: str, result: list[Any], tensors: list[Tensor], stream: Any, started_on: Any
    ) -> None:
        super().__init__(result)
        self._tensors, self._stream, self._started_on = tensors, stream, started_on
        self._runner, self._watch, self._title = runner, runner.watch, title
        self._event = stream.record_event()
        self._future: Future[Any] | None = None
        self.blocks_thread = False

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        """As with NCCL, the current stream waits. The thread waits only for a barrier or with a `timeout`."""
        seconds = seconds_or_none(timeout)
        on_thread = (seconds is not None or self.blocks_thread) and not _cuda.is_capturing()
        if on_thread and not self._watch.wait_until(self._event.query, seconds):
            raise self._runner.wait_timed_out(self._title, seconds)
        current = _cuda.current_stream(self._runner.device.index)
        current.wait_event(self._event)
        if current.cuda_stream == self._started_on.cuda_stream:
            self._tensors = []
        self._watch.check()
        return True

    def is_completed(self) -> bool:
        done = bool(self._event.query())
        self._watch.check()
        if done:
            self._tensors = []
        return done

    def get_future(self) -> "Future[Any]":
        """As with NCCL, the future is complete at once, and the streams of its consumers wait for the call."""
        self._watch.check()
        if self._future is None:
            with _cuda.use_stream(self._stream):
                self._future = finished_future(self._result)
        return self._future

    def __del__(self) -> None:
        for tensor in self._tensors:
            _cuda.record_stream(tensor, self._stream)
