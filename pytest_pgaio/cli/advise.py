"""Measure which method, worker count and depth are best here, or say so from records."""

import argparse
from pathlib import Path

from ..options import values
from ..record.run_record import read_record
from ..report import advice
from ..report.document import Items
from ..report.text import write
from ..run.comparison import advising
from ..run.comparison.comparison_run import ComparisonRun
from ..system.errors import PgaioError, unknown
from ..verdict.policy import EXIT_TOO_LITTLE
from . import measuring
from .common import say


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("records", nargs="*", type=Path, help="without any, it measures")
    parser.add_argument("--price", action="append", default=[], metavar="LABEL=DOLLARS")
    parser.add_argument("--build", help="a bin directory or a release (default: as for gates)")
    measuring.add_arguments(parser)


def run(given: argparse.Namespace) -> int:
    return _from_records(given) if given.records else _by_measuring(given)


def _from_records(given: argparse.Namespace) -> int:
    for name, value in vars(given).items():
        if name not in ("records", "price", "run", "words") and value not in (None, [], False):
            flag = name.replace("_", "-")
            raise PgaioError(f"--{flag} is for measuring; leave out either it or the records")
    prices = values.prices(given.price)
    runs = [read_record(path) for path in given.records]
    labels = {label for run in runs for label in (*run.servers, run.storage) if label}
    for label in prices.keys() - labels:
        raise unknown("storage class or server", label, labels)
    for path, record in zip(given.records, runs, strict=True):
        say("\n".join([f"{path}: {record.machine.testbed}", *advice.advice(record), ""]))
    say("\n".join(advice.per_dollar(runs, prices)))
    return 0


def _by_measuring(given: argparse.Namespace) -> int:
    if given.price:
        raise PgaioError("--price compares records; make one for each --storage with --json")
    given.profile = given.profile or advising.PROFILE
    options = measuring.options_of(given)
    seconds = values.positive(given.time_limit or str(advising.SECONDS), "a time limit")
    workloads = measuring.workloads_of(given, options, advising.SCANS)
    measuring.check_outputs_of(given, options, workloads)
    with measuring.context_for(options) as context:
        builds = measuring.builds_of(context, [given.build] if given.build else [])
        subject, command = context.subject, measuring.command_of(given)
        if "io_method" not in subject.settings:
            raise PgaioError(f"{subject.info} has no io_method to choose; expected 18 or newer")
        run = ComparisonRun(context, command, builds, precision=advising.PRECISION, seconds=seconds)
        context.say(f"measuring {subject.info} in two stages, sampling for {seconds:.0f} s")
        with measuring.until_interrupted(run, given.json):
            advising.measure_for_advice(run, workloads)
    record = run.record
    lines = [f"note: {note}" for note in record.notes]
    lines += [
        f"{gate.name} was not measured: {gate.message}" for gate in record.gates if gate.fault
    ]
    text = write([Items(lines), *advice.document(record)])
    code = measuring.finish(given, record, text)
    return code or (EXIT_TOO_LITTLE if advice.is_withheld(record) else 0)
