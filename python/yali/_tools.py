"""The commands that pip installs. Each becomes the program of the same name."""

import os
import signal
import sys
from typing import NoReturn

from ._library import PREFIX


def _become(name: str) -> NoReturn:
    # Python ignores these, and the program and its children would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(PREFIX / "bin" / name)
    os.execv(program, [program, *sys.argv[1:]])


def launch() -> NoReturn:
    _become("yali-launch")


def bench() -> NoReturn:
    _become("yali-bench")


def doctor() -> NoReturn:
    _become("yali-doctor")
