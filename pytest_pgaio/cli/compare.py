"""Compare builds, the steps of a patch series, or settings, and print a table to mail."""

import argparse
from pathlib import Path

from ..options.values import positive
from ..record.gate_id import GateId
from ..report import render
from ..run.comparison.grid import cells_of
from ..run.comparison.run import ComparisonRun
from ..run.comparison.settings import check_settings, usual_values
from ..run.context import Context
from ..servers.settings import Setup
from . import measuring

USUAL_SCANS = (("seq", "cached"), ("bitmap", "cold"))
SECONDS_A_WORKLOAD = 40
SECONDS_A_PAIR = 10


def arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the variants")
    group.add_argument(
        "--build",
        action="append",
        default=[],
        help="a bin directory, a release such as 18, or a revision of --source; it repeats",
    )
    group.add_argument("--source", type=Path, metavar="DIR", help="PostgreSQL's source")
    group.add_argument(
        "--patches",
        action="extend",
        nargs="+",
        default=[],
        type=Path,
        metavar="PATH",
        help="a series for --source: files from git format-patch, a mailbox, or diffs",
    )
    group.add_argument(
        "--vary", action="append", default=[], metavar="NAME=A,B,C", help="a setting's values"
    )
    measuring.add_arguments(parser)
    parser.add_argument("--precision", default="2", metavar="PERCENT", help="default: 2")
    parser.add_argument("--no-instructions", action="store_true", help="do not count them")


def run(given: argparse.Namespace) -> int:
    varied = measuring.axes_of(given.vary, "--vary", fold_case=True)
    for name in ("io_method", "io_workers"):
        if name in varied:
            setattr(given, name, ",".join(varied.pop(name)))
    options = measuring.options_of(given)
    precision = positive(given.precision.removesuffix("%"), "a precision") / 100
    limit = given.time_limit and positive(given.time_limit, "a time limit")
    workloads = measuring.workloads_of(given, options, USUAL_SCANS)
    with measuring.context_for(options) as context:
        source = given.source and given.source.expanduser()
        builds = measuring.builds_of(context, given.build, source, given.patches)
        check_settings(context, builds, varied)
        setups = _setups(context, given.gate)
        pairs = sum(len(cell.pairs) for cell in cells_of(workloads, builds, setups, varied))
        names = {named.name for named in workloads}
        seconds = limit or max(SECONDS_A_WORKLOAD * len(names), SECONDS_A_PAIR * pairs)
        command = measuring.command_of(given)
        run = ComparisonRun(context, command, builds, precision=precision, seconds=seconds)
        run.comparison.defaults = usual_values(context, varied)
        setups = run.available(setups, required=not options.every_method)
        cells = cells_of(workloads, builds, setups, varied)
        with measuring.until_interrupted(run):
            run.measure(cells, seconds, counts=True, instructions=not given.no_instructions)
    return measuring.finish(given, run.record, render.render(run.record, "text"))


def _setups(context: Context, gates: list[str]) -> list[Setup]:
    """Those of the options, or else those that the gates' names end in, or else the default."""
    named = dict.fromkeys(setup for gate in gates if (setup := GateId.parse(gate).setup))
    if named and not (context.options.io_method or context.options.io_workers):
        return [Setup.named(setup) for setup in named]
    if "io_method" not in context.subject.settings:
        return [Setup("sync")]
    return context.setups()
