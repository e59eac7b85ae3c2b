"""A communicator's memory, offspring and end."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

from . import _heap
from ._collectives import Collectives, shared_fate
from ._config import INT_MAX, config, device_name, device_number, integer
from ._errand import Errand
from ._grouping import refuse_in_group
from ._library import library
from ._team import Team


class Communicator(Collectives):
    """A rank's membership of a job, from yali.init(). Every rank makes the same calls in the same order."""

    @property
    def device(self) -> str:
        """'cuda:N' if it serves arrays on that GPU as well as host arrays, or else 'cpu'."""
        return device_name(self._team.main.device)

    def describe(self) -> dict[str, Any]:
        """Where each rank is, how they wait and move bytes, and why."""
        return self._team.main.describe()

    @shared_fate
    def empty(self, shape: int | Sequence[int], dtype: Any = "float32", *, device: object = None) -> Any:
        """An array that collectives use with no staging. Every rank calls it, for the same number of bytes.

        It is on `device`, by default the communicator's. A torch.dtype gives a tensor; any other gives a NumPy array
        on the host and a CuPy array on a GPU.
        """
        refuse_in_group("empty")
        handle = self._team.main if device is None else self._team.on(device_number(device), "it was asked for")
        return _heap.empty(self._team, handle, shape, dtype)

    @shared_fate
    def split(self, color: int | None, key: int = 0, *, timeout: float | None = None) -> "Communicator | None":
        """Every rank calls it. Those of one color form a communicator, ordered by key and then by rank.

        A rank whose color is None or negative gets None.
        """
        refuse_in_group("split")
        color = -1 if color is None else integer("color", color, -INT_MAX, INT_MAX)
        key = integer("key", key, -INT_MAX, INT_MAX)
        team, split, settings = self._team, library().yaliCommSplit, config(timeout=timeout)
        handle = team.main.derive(lambda comm, made: team.wait_for(split, comm, color, key, made, settings))
        return None if handle is None else Communicator(Team(handle))

    @shared_fate
    def shrink(self, exclude: Iterable[int] = (), *, timeout: float | None = None) -> "Communicator":
        """The ranks that stay call it, even after a failure. It leaves out `exclude`, and the ranks that have gone."""
        refuse_in_group("shrink")
        ranks = [self._rank("exclude", rank) for rank in exclude]
        array = (ctypes.c_int * len(ranks))(*ranks)
        main, shrink, settings = self._team.main, library().yaliCommShrink, config(timeout=timeout)
        handle = Errand().run(lambda: main.derive(lambda comm, made: shrink(comm, array, len(ranks), made, settings)))
        assert handle is not None
        return Communicator(Team(handle))

    @shared_fate
    def synchronize(self) -> None:
        """Waits for this rank's calls on the GPU, and raises the communicator's failure if it has one.

        A failed call drains its stream too, so only this says that one succeeded.
        """
        refuse_in_group("synchronize")
        self._team.synchronize()

    def abort(self) -> None:
        """Fails the communicator on every rank, which ends all its waits. Any thread may call it."""
        self._team.abort()

    def close(self) -> None:
        """Leaves the job, and raises a failure on the GPU that no call has yet. Arrays from empty() stay valid."""
        try:
            if self._team.may_hide_a_failure:
                self.synchronize()
        finally:
            self._team.close()

    def __enter__(self) -> "Communicator":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.close()
            return
        # Closing would wait for calls on the GPU, and would tell no peer while an array from empty() is alive.
        self.abort()
        self._team.close()

    def __repr__(self) -> str:
        return f"<yali.Communicator: rank {self.rank} of {self.world_size} on {self.device}>"
