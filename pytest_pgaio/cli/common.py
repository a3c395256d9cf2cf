"""What several subcommands share."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from ..record.run_record import RunRecord
from ..report.document import Document
from ..report.render import render
from ..report.text import ANY_WIDTH, printable, write
from ..system.errors import PgaioError
from ..system.outputs import abandon

SUITE = (sys.executable, "-m", "pytest", "--pyargs", "pytest_pgaio.suite", "--io-method=all")
ENDING_SECONDS = 4
"""What a command of ours that we started gets after a signal, to write its reports."""


def suite_command(options: Mapping[str, object], *arguments: str) -> list[str]:
    return [*SUITE, *(f"--pgaio-{name}={value}" for name, value in options.items()), *arguments]


def split_args(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise PgaioError(f"--args: {error}") from None


def say(line: str) -> None:
    print(printable(line), flush=True)


def say_aside(line: str) -> None:
    """On standard error. If that is full or closed, the work goes on for its other outputs."""
    try:
        print(printable(line), file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)


def terminal_width() -> int:
    return shutil.get_terminal_size((ANY_WIDTH, 0)).columns


def show(document: Document) -> None:
    print(write(document, terminal_width()), end="", flush=True)


def add_to_job_summary(markdown: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(markdown)


def publish_on_github(run: RunRecord) -> None:
    add_to_job_summary(render(run, "markdown"))
    print(render(run, "annotations"), end="", flush=True)
