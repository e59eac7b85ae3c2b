"""The public Communicator class, which adds memory, children, suspension and teardown to the collectives."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import _heap, _stragglers
from ._arrays import view
from ._collectives import abort_on_error
from ._comm_pair import CommPair
from ._config import INT_MAX, config, device_name, device_number, integer, seconds
from ._errors import InvalidArgumentError, PeerFailedError, as_reason
from ._grouping import refuse_in_group
from ._handle import Handle
from ._inference import InferenceCalls
from ._init_thread import InitThread
from ._library import library
from ._registration import Registration
from ._types import Buffer


class Communicator(InferenceCalls):
    """One rank's communicator, as returned by yali.init().

    Every rank makes the same calls in the same order, from one thread at a time. Any thread may call abort() or
    close(). The communicator lives until it is closed or garbage-collected. A `with` block closes it, and aborts it if
    the block raises an exception.

    A communicator on a GPU takes host arrays too. In each call, all ranks must pass host arrays or all must pass GPU
    arrays, or the call times out. A call on host arrays returns when it is done. A call on GPU arrays goes on PyTorch's
    or CuPy's current stream, or for any other framework on the default stream, and returns at once. Only synchronize()
    or a Request then says whether it succeeded. A call that gives every rank a result returns that array.

    The collectives, send(), recv() and barrier() also take `async_op=True`, and then return a Request as soon as they
    have started. The two calls for inference do not.
    """

    @property
    def device(self) -> str:
        """'cuda:N' if the communicator takes arrays on that GPU as well as host arrays, and otherwise 'cpu'."""
        return device_name(self._pair.main.device)

    @property
    def is_replacement(self) -> bool:
        """Whether this communicator came from an init() that joined the other ranks' repair()."""
        return self._pair.main.is_replacement

    def describe(self) -> dict[str, Any]:
        """Returns where each rank runs, how the ranks wait and move data, and the reasons for those choices."""
        return self._pair.main.describe()

    @abort_on_error
    def empty(self, shape: int | Sequence[int], dtype: Any = "float32", *, device: object = None) -> Any:
        """Allocates an array that collectives use zero-copy. Every rank must call this with the same size in bytes.

        The array is on `device`, which defaults to the communicator's. A torch.dtype gives a tensor. Any other dtype
        gives a NumPy array on the host and a CuPy array on a GPU. The memory is not cleared, and lasts as long as the
        array and its views, even past close().
        """
        refuse_in_group("empty")
        handle = self._pair.main if device is None else self._pair.handle_for(device_number(device), "it was asked for")
        return _heap.empty(self._pair, handle, shape, dtype)

    @abort_on_error
    def register(self, x: Buffer, *, local: bool = False) -> Registration:
        """Lets calls use `x` zero-copy. Every rank must call this, each with an array of its own, unless it is `local`.

        Memory that cannot be shared, such as pageable host memory, is no error: calls stage it as before. Returns a
        Registration, which a `with` block closes.
        """
        return Registration(self._pair, view("x", x, False), local)

    def set_timeout(self, timeout: float) -> None:
        """Sets the time-out of this rank's later waits, in seconds. With math.inf there is none."""
        try:
            timeout = seconds("timeout", timeout)
        except ValueError as error:
            raise InvalidArgumentError(f"set_timeout: {error}") from None
        self._pair.set_timeout(timeout)

    @abort_on_error
    def split(
        self, color: int | None, key: int = 0, *, timeout: float | None = None, name: str | None = None
    ) -> "Communicator | None":
        """Creates one child communicator for each color. Every rank must call this.

        Ranks are ordered by `key`, and then by their rank in the parent. A rank whose color is None or negative gets
        None. `name` names the child in messages.
        """
        refuse_in_group("split")
        color = -1 if color is None else integer("color", color, -INT_MAX, INT_MAX)
        key = integer("key", key, -INT_MAX, INT_MAX)
        pair, split, settings = self._pair, library().yaliCommSplit, config(timeout=timeout, name=name)
        handle = pair.main.create_child(
            lambda comm, made: pair.call_interruptibly(split, comm, color, key, made, settings)
        )
        return None if handle is None else Communicator(CommPair(handle, name))

    @abort_on_error
    def shrink(
        self, exclude: Iterable[int] = (), *, timeout: float | None = None, name: str | None = None
    ) -> "Communicator":
        """Creates a communicator without the ranks in `exclude` and the ranks that have exited or died.

        Every remaining rank must call this. It works on a communicator that has failed.
        """
        refuse_in_group("shrink")
        ranks = [self._rank("exclude", rank) for rank in exclude]
        array = (ctypes.c_int * len(ranks))(*ranks)
        main, shrink, settings = self._pair.main, library().yaliCommShrink, config(timeout=timeout, name=name)
        handle = InitThread().run(
            lambda: main.create_child(lambda comm, made: shrink(comm, array, len(ranks), made, settings)),
            self._pair.abort,
        )
        assert handle is not None
        return Communicator(CommPair(handle, name))

    @abort_on_error
    def repair(self, *, timeout: float | None = None, name: str | None = None) -> "Communicator":
        """Creates a communicator with the same size and ranks, in which a replacement stands for each lost rank.

        Every survivor of a failure must call this. A replacement is a new process that calls init().
        """
        refuse_in_group("repair")
        settings = config(timeout=timeout, name=name)

        def repaired(parent: Handle, pointer: int) -> Handle:
            made = ctypes.c_void_p()
            parent.check(library().yaliCommRepair(pointer, ctypes.byref(made), settings))
            assert made.value is not None
            return Handle(made.value)

        with contextlib.ExitStack() as references:
            handle = self._pair.main
            pointer = references.enter_context(handle)
            while True:
                handle = InitThread().run(functools.partial(repaired, handle, pointer), handle.abort)
                pointer = references.enter_context(handle)
                # On a GPU, a rank may die while the host communicator is split off. The job is by then the new one.
                with contextlib.suppress(PeerFailedError):
                    return Communicator(CommPair(handle, name))

    @abort_on_error
    def synchronize(self) -> None:
        """Waits for this rank's calls on the GPU, and raises the communicator's error if it has failed.

        The stream of a failed call drains too, so only this method confirms that a call on the GPU succeeded. It waits
        for the last call's stream and for the current one.
        """
        refuse_in_group("synchronize")
        self._pair.synchronize()

    @abort_on_error
    def suspend(self) -> None:
        """Waits for all ranks' calls, and frees the scratch memory on `device`. Every rank must call this.

        Until resume(), calls on that device's arrays raise InvalidUsageError, and captured graphs must not be replayed.
        """
        self._call_main("suspend", library().yaliCommSuspend)

    @abort_on_error
    def resume(self) -> None:
        """Undoes suspend(). Every rank must call this. Graphs that were captured earlier work again."""
        self._call_main("resume", library().yaliCommResume)

    def memory_stats(self) -> dict[str, int]:
        """Returns this rank's suspendable_bytes, persistent_bytes and total_bytes on `device`, and suspended (0 or 1).

        The sizes stay the same while the communicator is suspended.
        """
        return self._pair.main.memory_stats()

    def stragglers(self) -> list[_stragglers.StragglerStats]:
        """Returns, for each rank, how often it arrived last and how long the others waited for it. It is local."""
        return _stragglers.read(self._pair)

    def _call_main(self, name: str, function: Callable[..., int]) -> None:
        refuse_in_group(name)
        with self._pair.main as pointer:
            self._pair.main.check(self._pair.call_interruptibly(function, pointer))

    def abort(self, reason: object = None) -> None:
        """Fails the communicator on every rank, which ends all waits in it. Any thread may call this.

        Every rank's AbortedError ends with the first 512 bytes of `reason`, which may be a string or an exception.
        """
        if isinstance(reason, BaseException):
            reason = as_reason(reason)
        self._pair.abort("" if reason is None else str(reason))

    def close(self) -> None:
        """Leaves the job, and raises any GPU failure that has not been raised yet. Arrays from empty() stay valid."""
        try:
            if self._pair.may_have_unreported_failure:
                self.synchronize()
        finally:
            self._pair.close()

    def __enter__(self) -> "Communicator":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.close()
            return
        # Abort first. close() would wait for calls on the GPU, and while an array from empty() keeps the native
        # communicator alive, the peers would not learn that this rank has left.
        self.abort(error)
        self._pair.close()

    def __repr__(self) -> str:
        return f"<yali.Communicator: rank {self.rank} of {self.world_size} on {self.device}>"
