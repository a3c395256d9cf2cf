"""The arguments that `compare` and `advise` share, and the run that they lead to."""

import argparse
import csv
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..builds.select import Choice, choose_builds
from ..options.table import OPTIONS, Options, parse_options
from ..record.gate_id import GateId, matches
from ..record.run import RunRecord
from ..report import render
from ..report.text import printable
from ..run.comparison.grid import NamedWorkload
from ..run.comparison.workloads import own_workloads, usual_workloads
from ..run.context import Context
from ..run.run import Run
from ..system.errors import PgaioError, unknown
from ..system.outputs import check_outputs, write_outputs
from ..system.signals import interruptible
from ..verdict.policy import conclude
from ..workloads.base import Standalone
from ..workloads.cached import CACHE_STATES
from .report import format_for

SHARED_WITH_GATES = (
    *("io_method", "io_workers", "config", "set", "size", "profile"),
    *("datadir", "latency", "storage", "memory", "cgroup", "timeout", "logs"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the workloads")
    files: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    many: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    group.add_argument("--sql", **files, **many, help="statements to time")
    group.add_argument("--pgbench", **files, **many, help="a pgbench script")
    group.add_argument("--setup", **files, help="a script or dump (default: pgbench's tables)")
    group.add_argument("--gate", **many, help="a workload of the suite, such as 'scan[seq-*]'")
    group.add_argument("--cache", choices=CACHE_STATES, help="the data's state (default: cached)")
    group.add_argument("--clients", type=int, default=1, metavar="N", help="for --pgbench")
    group.add_argument("--any-answer", action="store_true", help="let --sql's rows differ")
    group = parser.add_argument_group("the servers, as for gates")
    for option in (option for option in OPTIONS if option.name in SHARED_WITH_GATES):
        group.add_argument(
            *dict.fromkeys([f"--{option.name.replace('_', '-')}", option.flag]),
            action="append" if option.kind == "list" else "store",
            type=_path if option.kind == "path" else str,
            metavar=option.metavar,
            help=option.help,
        )
    group = parser.add_argument_group("the result")
    group.add_argument("--time-limit", metavar="SECONDS", help="for all the sampling")
    group.add_argument("--json", type=Path, metavar="PATH", help="write the run record")
    group.add_argument("-o", "--output", type=Path, metavar="REPORT", help="HTML, text or CSV")


def axes_of(lines: Sequence[str], flag: str, *, fold_case: bool) -> dict[str, tuple[str, ...]]:
    """`NAME=A,B,C`. Single quotes go around a value that is empty or holds a comma."""
    axes: dict[str, tuple[str, ...]] = {}
    for line in lines:
        name, _, text = (part.strip() for part in line.partition("="))
        if not name or not text:
            raise PgaioError(f"{flag}: expected NAME=A,B,C, got {line!r}")
        name = name.lower() if fold_case else name
        row = next(csv.reader([text.replace("\n", " ")], quotechar="'", skipinitialspace=True))
        axes[name] = tuple(dict.fromkeys([*axes.get(name, ()), *(value.strip() for value in row)]))
    return axes


def options_of(given: argparse.Namespace) -> Options:
    inputs = [*given.sql, *given.pgbench, *getattr(given, "patches", ())]
    inputs += [path for path in (given.setup, given.config) if path]
    outputs = {"--json": given.json, "-o": given.output}
    check_outputs(outputs, inputs=inputs, folders={"--logs": given.logs})
    typed = {name: getattr(given, name) for name in SHARED_WITH_GATES}
    return parse_options({name: text for name, text in typed.items() if text is not None})


def workloads_of(
    given: argparse.Namespace, options: Options, usual_scans: Sequence[tuple[str, str]]
) -> list[NamedWorkload]:
    workloads = own_workloads(
        given.sql,
        given.pgbench,
        given.setup,
        options.sizes,
        cache=given.cache or "cached",
        clients=given.clients,
        same_answer=not given.any_answer,
    )
    if given.gate and given.cache and not workloads:
        raise PgaioError("--cache is not for gates, whose names choose it, as in 'scan[seq-cold]'")
    if given.cache:
        usual_scans = [(kind, given.cache) for kind, _ in usual_scans]
    return workloads + _gates(given.gate, options) or usual_workloads(usual_scans, options.sizes)


@contextmanager
def context_for(options: Options) -> Iterator[Context]:
    """Progress goes to standard error, so that standard output can be mailed as it is."""
    context = Context(options, lambda line: print(printable(line), file=sys.stderr, flush=True))
    with interruptible(), context.stack:
        yield context


def builds_of(
    context: Context, words: Sequence[str], source: Path | None = None, patches: Sequence[Path] = ()
) -> list[Choice]:
    """The newest becomes the subject, whose clients drive them all."""
    if source:
        context.take_turn()  # Compiling would disturb another run's timing.
    builds = choose_builds(context.cache, words, source, patches) or [Choice(context.subject)]
    context.subject = max(reversed(builds), key=lambda choice: choice.build.info.major).build
    return builds


@contextmanager
def until_interrupted(run: Run) -> Iterator[None]:
    """Every interval holds whenever sampling stops, so Ctrl-C still gives a result."""
    with suppress(KeyboardInterrupt):
        yield
        run.record.finished = True
    run.close()


def command_of(given: argparse.Namespace) -> str:
    return shlex.join(["pgaio", *given.words])


def finish(given: argparse.Namespace, record: RunRecord, text: str) -> int:
    """Show the result and write the outputs. Returns the exit code."""
    if Path("-") not in (given.json, given.output):
        print(text, end="", flush=True)
    write_outputs(
        [
            (given.json, lambda: record.model_dump_json() + "\n"),
            (given.output, lambda: render.render(record, format_for(given.output))),
        ]
    )
    return conclude(record).code


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _gates(patterns: Sequence[str], options: Options) -> list[NamedWorkload]:
    """A gate's name may be given with or without its method."""
    if not patterns:
        return []
    from ..plugin.catalog import suite_plans  # It loads pytest.

    plans = {
        name: plan
        for name, plan in suite_plans(options).items()
        if not isinstance(plan.workload, Standalone)
    }
    workloads: dict[str, NamedWorkload] = {}
    for pattern in patterns:
        wanted = GateId.parse(pattern).workload
        names = {name: GateId.parse(name).workload for name in plans}
        found = [n for n, bare in names.items() if matches(pattern, n) or matches(wanted, bare)]
        if not found:
            raise unknown("timed gate", pattern, names.values())
        for name in found:
            workload = plans[name].workload
            workloads.setdefault(repr(workload.parameters()), NamedWorkload(names[name], workload))
    return list(workloads.values())
