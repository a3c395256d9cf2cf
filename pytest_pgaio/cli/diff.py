"""Compare two run records without running anything, and exit as a run would."""

import argparse
from pathlib import Path

from ..history.diff import diff
from ..report.diff import document, verdict_line
from ..verdict.policy import conclude
from .common import say, show


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, help="a file from --pgaio-json or compare --json")
    parser.add_argument("new", type=Path, help="the one to judge against it")


def run(given: argparse.Namespace) -> int:
    compared = diff(given.old, given.new)
    show(document(compared))
    say(verdict_line(compared))
    return conclude(compared.judged).code
