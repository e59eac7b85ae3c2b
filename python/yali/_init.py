"""Implements yali.init(), which joins a job."""

import ctypes
from collections.abc import Callable, Sequence

from ._comm_pair import CommPair
from ._communicator import Communicator
from ._config import config, integer
from ._errors import InvalidArgumentError
from ._grouping import refuse_in_group
from ._handle import Handle
from ._init_thread import InitThread
from ._library import MAX_RANKS, AllGather, Bootstrap, Config, last_error, library

Gatherer = Callable[[bytes], Sequence[bytes]]


def init(
    *,
    rank: int | None = None,
    world_size: int | None = None,
    all_gather: Gatherer | None = None,
    device: object = None,
    timeout: float | None = None,
    name: str | None = None,
) -> Communicator:
    """Joins a job, and returns this rank's communicator once all ranks have called init().

    By default the launcher's environment variables identify the ranks. Without a launcher, this process is rank 0 of 1.
    Ranks that can already communicate pass `rank`, `world_size` and `all_gather` instead. `all_gather` takes this
    rank's bytes and returns every rank's bytes, in rank order. It is called only during init, on the calling thread.

    `device` is 'cpu', or a GPU such as 0 or 'cuda:0'. The default is the first available of: YALI_DEVICE, the thread's
    current GPU, a GPU chosen by local rank, and 'cpu'. init() does not make that GPU the framework's current one.

    `timeout` is in seconds, and applies to init and to each later wait. The default is YALI_TIMEOUT, or else 600, and
    math.inf means none. `name` names the communicator in messages.
    """
    refuse_in_group("init")
    try:
        settings = config(device, timeout, name)
        if (rank, world_size, all_gather) != (None, None, None):
            if rank is None or world_size is None or not callable(all_gather):
                raise TypeError("give all or none of `rank`, `world_size` and a function for `all_gather`")
            world_size = integer("world_size", world_size, 1, MAX_RANKS)
            rank = integer("rank", rank, 0, world_size - 1)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"init: {error}") from None
    cancel = cancellation(settings)
    if rank is None or world_size is None or all_gather is None:
        handle = InitThread().run(lambda: _join(library().yaliCommInitFromEnv, settings), cancel)
    else:
        handle = join_through(all_gather, rank, world_size, settings, cancel)
    return Communicator(CommPair(handle, name))


def cancellation(settings: Config) -> Callable[[str], None]:
    """Returns a function that any thread may call to end the init that uses `settings`."""
    cancelled = ctypes.c_int()
    settings.cancel = ctypes.pointer(cancelled)

    def cancel(_: str) -> None:
        cancelled.value = 1

    return cancel


def _join(function: Callable[..., int], *arguments: object) -> Handle:
    made = ctypes.c_void_p()
    result = function(ctypes.byref(made), *arguments)
    if made.value is None:
        raise last_error(result)
    return Handle(made.value)


def _gather(all_gather: Gatherer, mine: bytes, world_size: int) -> bytes:
    parts = all_gather(mine)
    try:
        if len(parts) == world_size and all(memoryview(part).nbytes == len(mine) for part in parts):
            return b"".join(parts)
    except TypeError:
        pass
    raise InvalidArgumentError(
        f"init: `all_gather` must return a list of {world_size} bytes objects, each of {len(mine)} bytes as it was "
        f"given, and returned {parts!r:.80}"
    )


def join_through(
    all_gather: Gatherer, rank: int, world_size: int, settings: Config, cancel: Callable[[str], None]
) -> Handle:
    init_thread = InitThread()
    raised: list[BaseException] = []

    def callback(_: int, mine: int, everyone: int, size: int) -> int:
        try:
            gathered = init_thread.on_caller(_gather, all_gather, ctypes.string_at(mine, size), world_size)
        except BaseException as error:
            raised.append(error)
            return 1
        ctypes.memmove(everyone, gathered, len(gathered))
        return 0

    def join() -> Handle:
        bootstrap = Bootstrap(ctypes.sizeof(Bootstrap), rank, world_size, None, AllGather(callback))
        try:
            return _join(library().yaliCommInitBootstrap, bootstrap, settings)
        except Exception:
            if not raised:
                raise
        raise raised[0]

    return init_thread.run(join, cancel)
