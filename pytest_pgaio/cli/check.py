"""Review a patch: count, time and search, and end in one mail."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..builds.build import OLDEST_SUBJECT
from ..builds.patch_files import patch_paths
from ..options.row import Option
from ..options.table import OPTIONS
from ..options.values import positive
from ..record.run_record import RunRecord
from ..report import explain, render, text
from ..run.context import Context
from ..servers.config_file import config_files
from ..system.errors import PgaioError
from ..system.outputs import STANDARD_OUTPUT, Output, check_outputs, is_stream, write_outputs
from . import measuring
from .common import say_aside, split_args
from .report import format_for

TIME_LIMIT = 300
OF_THE_BUILDS = ("source", "patches", "base", "meson")
SHARED_WITH_GATES = (
    *("tests", "io_method", "io_workers", "exact", "gate", "without", "size", "set", "config"),
    *("datadir", "latency", "storage", "memory", "accept", "build_bound", "timeout", "logs"),
)
_SHARED = [option for option in OPTIONS if option.name in SHARED_WITH_GATES]
_THIS_MACHINES = ("datadir", "logs")
"""Left out of the command that the mail gives."""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="PATCH", help="by default, the working tree"
    )
    measuring.add_build_arguments(parser)
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="also count at these values of a setting that the patch adds; it repeats",
    )
    group = parser.add_argument_group("the result")
    group.add_argument(
        "--time-limit",
        metavar="SECONDS",
        help=f"cuts timing and the search, and never the exact gates (default: {TIME_LIMIT})",
    )
    group.add_argument("--json", type=Path, metavar="PATH", help="write the run record")
    group.add_argument(
        *("-o", "--output"),
        action="append",
        default=[],
        type=Path,
        metavar="REPORT",
        help="text, .html, .md, or .sql for the first failure as a script; it repeats",
    )
    group = parser.add_argument_group("as for gates")
    for option in _SHARED:
        flags = dict.fromkeys([_short(option), option.flag])
        meaning = "the I/O methods (default: all)" if option.name == "io_method" else option.help
        if option.kind == "flag":
            group.add_argument(*flags, action="store_true", help=option.help)
        else:
            action = "append" if option.repeats else "store"
            group.add_argument(*flags, action=action, metavar=option.metavar, help=meaning)
    group.add_argument("--args", default="", help="more options for pytest, quoted as in a shell")


def run(given: argparse.Namespace) -> int:
    from ..plugin.check import Check  # It loads pytest and Hypothesis.

    given.patches = [*given.files, *given.patches]
    limit = given.time_limit or TIME_LIMIT
    seconds = 0 if limit == "0" else positive(limit, "a time limit")
    _check_builds(given)
    outputs = {f"-o {path}": path for path in given.output} | {"--json": given.json}
    config = given.config and Path(given.config).expanduser()
    check_outputs(outputs, inputs=[*patch_paths(given.patches), *config_files(config)])
    varied = measuring.varied_settings(given.vary)
    check = Check([*_command(given)], seconds, varied, partial(_choose_two, given.build), say_aside)
    code = check.run([*_for_pytest(given), *split_args(given.args)])
    if check.record:
        _finish(given, check.record)
    elif code == 2:
        say_aside("pgaio: interrupted before anything was measured")
    elif code == 5:
        raise PgaioError("these options leave no gate to run")
    return code


def _check_builds(given: argparse.Namespace) -> None:
    for name in OF_THE_BUILDS:
        if getattr(given, name) and not given.source:
            what = "a patch file" if name == "patches" else f"--{name}"
            raise PgaioError(f"{what} needs --source, PostgreSQL's source")
    most = 0 if given.patches or given.base else 2
    if len(given.build) > most or (len(given.build) < 2 and not given.source):
        raise PgaioError(
            "a check takes two builds; give --source with or without patch files, "
            "or --build OLD --build NEW"
        )


def _choose_two(words: list[str], context: Context) -> None:
    if len(words) == 2:
        old, new, *_ = (choice.build for choice in measuring.builds_of(context, words))
        if new.info.major < OLDEST_SUBJECT:
            raise PgaioError(f"the new build must be {OLDEST_SUBJECT} or newer, got {new.info}")
        context.reference, context.subject = old, new


def _for_pytest(given: argparse.Namespace) -> Iterator[str]:
    yield from ("--io-method=all", "--pgaio-builds-only")
    for option in OPTIONS:
        if option.name in (*OF_THE_BUILDS, *SHARED_WITH_GATES):
            yield from _words(option.flag, getattr(given, option.name))
    if len(given.build) == 1:
        yield f"--pgaio-reference={given.build[0]}"
    if given.json and not is_stream(given.json):
        yield f"--pgaio-json={given.json}"  # It is then written as the run goes.


def _command(given: argparse.Namespace) -> Iterator[str]:
    yield from ("pgaio", "check")
    if given.source:
        yield from ("--source", str(given.source))
    # The reader has these files from the same mail, in a folder of their own.
    yield from (path.name if path.is_file() else str(path) for path in given.patches)
    for name in ("build", "base", "meson", "vary", "time_limit", "args"):
        yield from _words(f"--{name.replace('_', '-')}", getattr(given, name))
    for option in (option for option in _SHARED if option.name not in _THIS_MACHINES):
        yield from _words(_short(option), getattr(given, option.name))


def _words(flag: str, given: object) -> list[str]:
    values = given if isinstance(given, list) else [given]
    return [flag if value is True else f"{flag}={value}" for value in values if value]


def _short(option: Option) -> str:
    return f"--{option.name.replace('_', '-')}"


def _finish(given: argparse.Namespace, record: RunRecord) -> None:
    """How to accept a failure is for the terminal, and not for the mail."""
    for line in text.plain_lines(explain.accept_lines(record.gates)):
        say_aside(line)
    reports = list(given.output)
    if STANDARD_OUTPUT not in (given.json, *reports):
        reports.insert(0, STANDARD_OUTPUT)
    outputs: list[Output] = [(given.json, lambda: record.model_dump_json() + "\n")]
    outputs += [(path, partial(render.render, record, format_for(path))) for path in reports]
    write_outputs(outputs)
