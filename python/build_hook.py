"""The wheel's build step. It installs Yali with Bazel, and copies the install into the package."""

import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_TEMPORARY_FOLDERS = ("pip-install-", "pip-req-build-", "pip-wheel-", "build-via-sdist-")


def _bazel(root: Path, *arguments: str) -> int:
    # pip sets these two variables to hide every installed package, but tools/bazel may need pip itself.
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    return subprocess.call([root / "tools" / "bazel", *arguments], cwd=root, env=variables)


def _install(root: Path, prefix: Path) -> None:
    flags = shlex.split(os.environ.get("YALI_BAZEL_FLAGS", ""))
    try:
        if _bazel(root, "run", *flags, "//:install", "--", str(prefix)) != 0:
            raise SystemExit("Bazel could not build Yali: see its messages above.")
    finally:
        # pip or build is about to delete its copy of the source, which would leave Bazel's server and outputs behind.
        if any(folder.name.startswith(_TEMPORARY_FOLDERS) for folder in (root, root.parent)):
            _bazel(root, "clean", "--expunge")


def _copy_without_links(prefix: Path, native: Path) -> None:
    """Copies an install into the package. A wheel cannot hold symbolic links, so each link would become a copy."""
    # The Bazel repository is made of links to everything else, and the library is shipped only under its soname.
    shutil.copytree(prefix, native, ignore=shutil.ignore_patterns("bazel", "libyali.so", "libyali.so.*.*"))
    # This linker script takes the place of the link that -lyali looks for.
    (native / "lib" / "libyali.so").write_text("INPUT(libyali.so.0)\n")


class BazelBuild(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # The files go into the source tree, so that an editable install finds them too.
        native = root / "python" / "yali" / "_native"
        with tempfile.TemporaryDirectory() as folder:
            prefix = Path(folder)
            _install(root, prefix)
            shutil.rmtree(native, ignore_errors=True)
            _copy_without_links(prefix, native)
        build_data["pure_python"] = False
        # Nothing is linked against Python, so one wheel serves every version of it.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
