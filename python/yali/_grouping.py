"""Groups of calls that progress together."""

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import _interrupts
from ._errors import InvalidUsageError
from ._handle import Handle
from ._library import last_error, library

if TYPE_CHECKING:
    from ._team import Team


class _Group:
    """What a group's calls need until they have run."""

    def __init__(self) -> None:
        self.teams: dict[Handle, Team] = {}
        self.kept: list[object] = []

    def abort(self) -> None:
        for team in list(self.teams.values()):
            team.abort()

    def end(self) -> BaseException | None:
        try:
            result = _interrupts.call(library().yaliGroupEnd, (), self.abort)
            if result == 0:
                return None
            error = last_error(result)
            failed = [(team, failure) for handle, team in self.teams.items() if (failure := handle.failure())]
            errors = [team.fail("group", failure) for team, failure in failed]
            return errors[0] if errors else error
        finally:
            for handle in self.teams:
                handle.give_back()


class _Open(threading.local):
    group: _Group | None = None


_open = _Open()


def refuse_in_group(call: str) -> None:
    if _open.group is not None:
        raise InvalidUsageError(f"{call} cannot be called inside yali.group(), whose calls run only when it ends")


def enlist(team: "Team", handle: Handle, needed: object) -> None:
    """If this thread is in a group, keeps a call's communicator, arrays and stream alive until that ends."""
    if (current := _open.group) is None:
        return
    if handle not in current.teams:
        handle.borrow()
        current.teams[handle] = team
    current.kept.append(needed)


@contextlib.contextmanager
def group() -> Iterator[None]:
    """This thread's calls inside the block run when the outermost block ends, and progress together.

    So ranks may all send before they receive. If the block raises, the communicators that it used are aborted.
    """
    if _open.group is not None:
        yield
        return
    if result := library().yaliGroupStart():
        raise last_error(result)
    current = _open.group = _Group()
    try:
        yield
    except BaseException:
        current.abort()
        raise
    finally:
        _open.group = None
        error = current.end()
    if error is not None:
        raise error
