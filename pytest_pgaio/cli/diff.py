"""Compare two run records without running anything, and exit as a run would."""

import argparse
from pathlib import Path

from ..history.diff import diff
from ..report.diff import lines
from ..verdict.policy import conclude
from .common import say


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, help="a file from --pgaio-json")
    parser.add_argument("new", type=Path, help="the one to judge against it")


def run(given: argparse.Namespace) -> int:
    compared = diff(given.old, given.new)
    for line in lines(compared):
        say(line)
    return conclude(compared.judged).code
