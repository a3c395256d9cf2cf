"""Compare builds, the steps of a patch series, or settings, and print a table to mail."""

import argparse
from collections.abc import Sequence

from ..options.values import positive
from ..record.gate_id import GateId
from ..report import render
from ..run.comparison.comparison_run import ComparisonRun
from ..run.comparison.grid import Cell, cells_of
from ..run.comparison.settings import check_duration, check_settings, doubts, usual_values
from ..run.context import Context
from ..servers.settings import Setup
from . import measuring

USUAL_SCANS = (("seq", "cached"), ("bitmap", "cold"))
SECONDS_A_WORKLOAD = 40
SECONDS_A_PAIR = 7
LONG_ROUNDS = 15
"""With --duration, the default time limit allows so many."""


def arguments(parser: argparse.ArgumentParser) -> None:
    measuring.add_build_arguments(parser)
    parser.add_argument(
        "--vary", action="append", default=[], metavar="NAME=A,B,C", help="a setting's values"
    )
    measuring.add_arguments(parser)
    parser.add_argument("--precision", default="2", metavar="PERCENT", help="default: 2")
    parser.add_argument("--no-instructions", action="store_true", help="do not count them")


def run(given: argparse.Namespace) -> int:
    varied = measuring.varied_settings(given.vary)
    for name in ("io_method", "io_workers"):
        if name in varied:
            setattr(given, name, ",".join(varied.pop(name)))
    options = measuring.options_of(given)
    precision = positive(given.precision.removesuffix("%"), "a precision") / 100
    limit = given.time_limit and positive(given.time_limit, "a time limit")
    workloads = measuring.workloads_of(given, options, USUAL_SCANS)
    measuring.check_outputs_of(given, options, workloads)
    duration = measuring.duration_of(given)
    check_duration(varied, duration)
    with measuring.context_for(options) as context:
        measuring.choose_source(context, given)
        builds = measuring.builds_of(context, given.build)
        check_settings(builds, varied)
        setups = _setups(context, given.gate)
        cells = cells_of(workloads, builds, setups, varied)
        seconds = limit or _usual_seconds(cells, duration)
        command = measuring.command_of(given)
        run = ComparisonRun(context, command, builds, precision=precision, seconds=seconds)
        run.comparison.defaults = usual_values(context, varied)
        for note in doubts(context, varied, duration):
            context.say(f"note: {note}")
            run.record.notes.append(note)
        setups = run.available(setups, required=not options.every_method)
        cells = cells_of(workloads, builds, setups, varied)
        with measuring.until_interrupted(run, given.json):
            instructions = not given.no_instructions
            run.measure(cells, seconds, overtime=not limit, counts=True, instructions=instructions)
    return measuring.finish(given, run.record, render.render(run.record, "text"))


def _usual_seconds(cells: Sequence[Cell], duration: int) -> float:
    return max(
        SECONDS_A_WORKLOAD * len({cell.info.workload for cell in cells}),
        SECONDS_A_PAIR * sum(len(cell.pairs) for cell in cells),
        LONG_ROUNDS * (duration and duration + 1) * sum(len(cell.members) for cell in cells),
    )


def _setups(context: Context, gates: list[str]) -> list[Setup]:
    """Those of the options, or else those that the gates' names end in, or else the default."""
    named = dict.fromkeys(setup for gate in gates if (setup := GateId.parse(gate).setup))
    if named and not (context.options.io_method or context.options.io_workers):
        return [Setup.named(setup) for setup in named]
    if "io_method" not in context.subject.settings:
        return [Setup("sync")]
    return context.setups()
