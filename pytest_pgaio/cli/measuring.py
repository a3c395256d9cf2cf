"""The arguments that `compare` and `advise` share, and the run that they lead to."""

import argparse
import csv
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..builds.patch_files import patch_paths
from ..builds.select import Choice, choose_builds
from ..builds.sides import Source
from ..options.table import OPTIONS, Options, parse_options
from ..options.values import meson, positive
from ..record.gate_id import GateId, matches
from ..record.run_record import RunRecord
from ..report import render
from ..run.comparison.grid import NamedWorkload
from ..run.comparison.workloads import OwnFiles, lasting, usual_workloads
from ..run.context import Context
from ..run.run import Run
from ..servers import variables
from ..servers.config_file import config_files
from ..system.errors import PgaioError, unknown
from ..system.outputs import STANDARD_OUTPUT, Output, check_outputs, write_outputs
from ..system.signals import stoppable
from ..verdict.policy import conclude
from ..workloads.base import Standalone
from ..workloads.cached import CACHE_STATES
from ..workloads.pgbench import BUILTINS
from ..workloads.pgbench_script import MODES
from .common import say_aside
from .report import format_for

SHARED_WITH_GATES = (
    *("io_method", "io_workers", "config", "set", "size", "profile"),
    *("datadir", "latency", "storage", "memory", "cgroup", "timeout", "logs"),
)
# A comma ends a value, unless it stands in a leading SQL literal or after a backslash.
_VALUE = re.compile(r"(?:^|,)(\s*(?:'[^']*')*(?:\\,|[^,])*)")


def add_build_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the builds")
    group.add_argument(
        "--build",
        action="append",
        default=[],
        help="a bin directory, a release such as 18, or a revision of --source; the old one first",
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
        "--base", metavar="REV", help="what --patches apply to, unless they say (default: HEAD)"
    )
    group.add_argument(
        "--meson",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a build option for all builds of --source, such as lz4=enabled",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the workloads")
    files: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    many: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    group.add_argument("--sql", **files, **many, help="statements to time")
    group.add_argument(
        *("--pgbench", "-b"),
        **files,
        **many,
        help=f"scripts, or {_or(BUILTINS)}; a.sql@9 b.sql@1 mixes them",
    )
    group.add_argument("--gate", **many, help="a workload of the suite, such as 'scan[seq-*]'")
    group.add_argument(
        "--setup", **files, **many, help="scripts or dumps, in order (default: pgbench's tables)"
    )
    group.add_argument("--init", metavar="OPTIONS", help="first run pgbench -i, as with '-s 10'")
    group.add_argument(
        *("-D", "--define"),
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="a variable's values, for --sql, --pgbench and --setup",
    )
    group.add_argument("-M", "--protocol", metavar="MODE", help=f"for --pgbench: {_or(MODES)}")
    group.add_argument("--clients", **many, metavar="N,N", help="for --pgbench (default: 1)")
    group.add_argument("-R", "--rate", **many, metavar="TPS,TPS", help="time --pgbench's latency")
    group.add_argument(
        "--cache", **many, metavar="STATE,STATE", help=f"{_or(CACHE_STATES)} (default: cached)"
    )
    group.add_argument("--duration", metavar="SECONDS", help="of each sample")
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
    group.add_argument("--time-limit", metavar="SECONDS", help="for sampling and counting")
    group.add_argument("--json", type=Path, metavar="PATH", help="write the run record")
    group.add_argument(
        "-o", "--output", type=Path, metavar="REPORT", help="HTML, Markdown, text or CSV"
    )


def with_init_joined(words: Sequence[str]) -> list[str]:
    """argparse would take a value such as `-s10` for an option of ours."""
    joined: list[str] = []
    for word in words:
        if joined[-1:] == ["--init"]:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def axes_of(
    lines: Sequence[str], flag: str, split: Callable[[str], list[str]]
) -> dict[str, tuple[str, ...]]:
    """From `NAME=A,B,C`. A name that is repeated gains values."""
    axes: dict[str, tuple[str, ...]] = {}
    for line in lines:
        name, _, text = (part.strip() for part in line.partition("="))
        if not name or not text:
            raise PgaioError(f"{flag}: expected NAME=A,B,C, got {line!r}")
        values = (value.strip() for value in split(text))
        axes[name] = tuple(dict.fromkeys([*axes.get(name, ()), *values]))
    return axes


def varied_settings(lines: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Single quotes go around a value that is empty or holds a comma, as in postgresql.conf."""

    def split(text: str) -> list[str]:
        return next(csv.reader([text.replace("\n", " ")], quotechar="'", skipinitialspace=True))

    folded = [re.sub(r"^[^=]*", lambda name: name[0].lower(), line) for line in lines]
    return axes_of(folded, "--vary", split)


def variables_of(lines: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Values stay as they were typed, with any quotes, as for psql and pgbench."""

    def split(text: str) -> list[str]:
        return [value.replace("\\,", ",") for value in _VALUE.findall(text)]

    axes = axes_of(lines, "-D", split)
    variables.checked(axes)
    return axes


def duration_of(given: argparse.Namespace) -> int:
    return 0 if given.duration is None else _whole(given.duration.removesuffix("s"), "--duration")


def options_of(given: argparse.Namespace) -> Options:
    typed = {name: getattr(given, name) for name in SHARED_WITH_GATES}
    return parse_options({name: text for name, text in typed.items() if text is not None})


def check_outputs_of(
    given: argparse.Namespace, options: Options, workloads: Sequence[NamedWorkload]
) -> None:
    inputs = [*patch_paths(getattr(given, "patches", ())), *config_files(options.config)]
    inputs += [file for named in workloads for file in named.workload.input_files()]
    outputs = {"--json": given.json, "-o": given.output}
    check_outputs(outputs, inputs=dict.fromkeys(inputs), folders={"--logs": given.logs})


def workloads_of(
    given: argparse.Namespace, options: Options, usual_scans: Sequence[tuple[str, str]]
) -> list[NamedWorkload]:
    _refuse_unused(given)
    caches, duration = _listed(given.cache), duration_of(given)
    own = OwnFiles(
        queries=given.sql,
        scripts=given.pgbench,
        setup=given.setup,
        init=given.init,
        variables=variables_of(given.define),
        clients=[_whole(text, "--clients") for text in _listed(given.clients)] or [1],
        rates=[positive(text, "a rate") for text in _listed(given.rate)] or [0],
        caches=caches or ["cached"],
        mode=given.protocol or "simple",
        duration=duration,
        same_answer=not given.any_answer,
    ).workloads(options.sizes)
    suite = _gates(given.gate, options)
    if not own and not suite:
        scans = [(kind, cache) for kind, usual in usual_scans for cache in caches or [usual]]
        suite = usual_workloads([] if duration else scans, options.sizes)
    return own + [lasting(named, duration) if duration else named for named in suite]


@contextmanager
def context_for(options: Options) -> Iterator[Context]:
    """Progress goes to standard error, so that standard output can be mailed as it is."""
    context = Context(options, say_aside)
    with stoppable(), context.stack:
        yield context


def choose_source(context: Context, given: argparse.Namespace) -> None:
    """From the arguments of `add_build_arguments`."""
    for name in ("patches", "base", "meson"):
        if getattr(given, name) and not given.source:
            raise PgaioError(f"--{name} needs --source, PostgreSQL's source")
    if given.source:
        patches = [path.expanduser() for path in given.patches]
        path = given.source.expanduser()
        context.source = Source(context.cache, path, patches, given.base, meson(given.meson))
        context.source.check()


def builds_of(context: Context, words: Sequence[str], *, steps: bool = True) -> list[Choice]:
    """The newest becomes the subject, whose clients drive them all."""
    if context.source:
        context.take_turn()  # Compiling would disturb another run's timing.
    builds = choose_builds(context.cache, words, context.source, steps=steps)
    builds = builds or [Choice(context.subject)]
    context.subject = max(reversed(builds), key=lambda choice: choice.build.info.major).build
    return builds


@contextmanager
def until_interrupted(run: Run, path: Path | None = None) -> Iterator[None]:
    """Every interval holds whenever sampling stops, so Ctrl-C still gives a result.

    The run keeps its record at `path` as it goes.
    """
    run.path = path
    with suppress(KeyboardInterrupt):
        run.save()
        try:
            yield
            run.record.finished = True
        finally:
            run.save()
        run.close()


def command_of(given: argparse.Namespace) -> str:
    return shlex.join(["pgaio", *given.words])


def finish(
    given: argparse.Namespace, record: RunRecord, text: str, more: Iterable[Output] = ()
) -> int:
    """Write the record and each other output, and show the text. Returns the exit code."""
    shown = None if STANDARD_OUTPUT in (given.json, given.output) else STANDARD_OUTPUT
    outputs: list[Output] = [
        (given.json, lambda: record.model_dump_json() + "\n"),
        (shown, lambda: text),
        (given.output, lambda: render.render(record, format_for(given.output))),
    ]
    write_outputs([*outputs, *more])
    return conclude(record).code


def _refuse_unused(given: argparse.Namespace) -> None:
    if not (given.sql or given.pgbench):
        if given.setup or given.init is not None:
            flag = "--setup" if given.setup else "--init"
            raise PgaioError(f"{flag} gives only the data; add --sql or --pgbench to run on it")
        if given.define:
            raise PgaioError("-D is for your own files; add --sql or --pgbench")
        if given.gate and given.cache:
            raise PgaioError("--cache is not for gates, whose names choose it: 'scan[seq-cold]'")
    clients = _listed(given.clients) not in ([], ["1"])
    for flag, used in {"-M": given.protocol, "--clients": clients, "-R": given.rate}.items():
        if used and not given.pgbench:
            raise PgaioError(f"{flag} is for scripts that are given with --pgbench")


def _listed(words: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(" ".join(words).replace(",", " ").split()))


def _whole(text: str, flag: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise PgaioError(f"{flag}: expected a whole number of at least 1, got {text!r}")
    return int(text)


def _or(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}"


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
