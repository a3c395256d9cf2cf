"""What several subcommands share."""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from ..record.run import RunRecord
from ..report.render import render
from ..report.terminal import printable
from ..system.errors import PgaioError

SUITE = (sys.executable, "-m", "pytest", "--pyargs", "pytest_pgaio.suite", "--io-method=all")


def suite_command(options: Mapping[str, object], *arguments: str) -> list[str]:
    return [*SUITE, *(f"--pgaio-{name}={value}" for name, value in options.items()), *arguments]


def split_args(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise PgaioError(f"--args: {error}") from None


def say(line: str) -> None:
    print(printable(line), flush=True)


def add_to_job_summary(markdown: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(markdown)


def publish_on_github(run: RunRecord) -> None:
    add_to_job_summary(render(run, "markdown"))
    print(render(run, "annotations"), end="", flush=True)
