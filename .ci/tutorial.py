"""Runs the commands of the tutorial with the installed Yali, and compares their output with the page.

Each `sh` block is one case. Each line of the `text` block that follows it must match a whole line of the output, in any
order, where `...` matches anything. A comment before the block changes the case:

    <!-- tutorial: skip -->       it is not a case
    <!-- tutorial: gpu -->        it runs only with --gpu
    <!-- tutorial: exit 137 -->   it must exit with this code, and not with 0

Each line of a `python` block must be in one of the examples that the page links to.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/start/tutorial.md"
TIME_LIMIT_SECONDS = 180
CASE = re.compile(r"(?:<!-- tutorial: ([^\n]+) -->\n)?```sh\n(.*?)\n```\n(?:\n```text\n(.*?)\n```)?", re.DOTALL)


def run(commands: str) -> tuple[int, str]:
    """Returns the exit code and the output. The programs beside this Python come first in the PATH."""
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with subprocess.Popen(
        ["bash", "-e", "-c", commands],
        cwd=ROOT,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            output = shell.communicate(timeout=TIME_LIMIT_SECONDS)[0]
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGTERM)
            output = shell.communicate()[0]
    return shell.returncode, output


def check_commands(commands: str, expected_code: int, expected_output: str) -> list[str]:
    code, output = run(commands)
    print(output, end="", flush=True)
    faults = [] if code == expected_code else [f"the exit code is {code}, and not {expected_code}"]
    for line in expected_output.splitlines():
        pattern = ".*".join(map(re.escape, line.split("...")))
        if not re.search(f"^{pattern}$", output, re.MULTILINE):
            faults.append(f"no line of the output matches: {line}")
    return faults


def check_excerpts(page: str) -> list[str]:
    examples = [(PAGE.parent / link).read_text() for link in re.findall(r"\]\((\S+\.py)\)", page)]
    known = {line.strip() for example in examples for line in example.splitlines()} | {"..."}
    excerpts = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    return [f"no example has the line: {line}" for line in excerpts.splitlines() if line.strip() not in known]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpu", action="store_true", help="also run the commands that need a GPU")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    options = parser.parse_args()
    suite = ElementTree.Element("testsuite", name="tutorial")

    def record(name: str, faults: list[str] | None) -> None:
        case = ElementTree.SubElement(suite, "testcase", name=name)
        if faults is None:
            ElementTree.SubElement(case, "skipped")
        elif faults:
            ElementTree.SubElement(case, "failure").text = "\n".join(faults)
            print(*(f"FAILED: {fault}" for fault in faults), sep="\n")

    page = PAGE.read_text()
    record("excerpts", check_excerpts(page))
    for mark, commands, expected_output in CASE.findall(page):
        if mark == "gpu" and not options.gpu:
            record(commands, None)
        elif mark != "skip":
            print(f"$ {commands}", flush=True)
            expected_code = 0 if mark in ("", "gpu") else int(mark.removeprefix("exit "))
            record(commands, check_commands(commands, expected_code, expected_output))

    if options.junit:
        ElementTree.ElementTree(suite).write(options.junit)
    failed, skipped = len(suite.findall("*/failure")), len(suite.findall("*/skipped"))
    print(f"{len(suite) - failed - skipped} passed, {failed} failed, {skipped} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
