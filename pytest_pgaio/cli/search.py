"""Look for a patch's worst case, and for its best."""

import argparse
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from ..builds.build import OLDEST_SUBJECT, Build
from ..builds.patch_files import patch_paths
from ..options.table import parse_options
from ..options.values import positive
from ..report import render
from ..report.facts import counted
from ..run.context import Context
from ..servers.config_file import config_files
from ..system.errors import PgaioError
from ..system.outputs import check_outputs
from . import measuring

if TYPE_CHECKING:
    from ..search.search_run import SearchRun

SHARED_WITH_GATES = ("io_method", "config", "set", "datadir", "timeout", "logs")
PROGRESS_SECONDS = 15
"""Between two lines in a log, which cannot show a bar."""


def arguments(parser: argparse.ArgumentParser) -> None:
    measuring.add_build_arguments(parser)
    parser.add_argument("--time-limit", default="60", metavar="SECONDS", help="default: 60")
    parser.add_argument("--seed", type=int, help="repeat the search that printed this seed")
    parser.add_argument("--io-method", metavar="METHODS", help="default: all")
    parser.add_argument("--config", type=Path, metavar="FILE", help="a postgresql.conf")
    parser.add_argument("--set", action="append", metavar="NAME=VALUE", help="a server setting")
    parser.add_argument("--datadir", type=Path, metavar="DIR", help="where clusters are made")
    parser.add_argument("--timeout", metavar="SECONDS", help="after which a statement has hung")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep the servers' logs")
    parser.add_argument("--json", type=Path, metavar="PATH", help="write the run record")
    parser.add_argument("-o", "--output", type=Path, metavar="REPORT", help="HTML or text")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write scripts and gate files")


def run(given: argparse.Namespace) -> int:
    from ..search.saving import files_of
    from ..search.search_run import SearchRun  # It loads Hypothesis.

    seconds = positive(given.time_limit, "a time limit")
    seed = secrets.randbelow(10**6) if given.seed is None else given.seed
    typed = {name: getattr(given, name) for name in SHARED_WITH_GATES}
    options = parse_options({name: text for name, text in typed.items() if text is not None})
    check_outputs(
        {"--json": given.json, "-o": given.output},
        inputs=[*patch_paths(given.patches), *config_files(options.config)],
        folders={"--logs": given.logs, "--save": given.save},
    )
    most = 0 if given.patches else 2
    if len(given.build) > most or (len(given.build) < 2 and not given.source):
        raise PgaioError("a search takes two builds; give --source, or --build OLD --build NEW")
    with measuring.context_for(options) as context:
        reference = _choose(context, given)
        search = SearchRun(
            context, measuring.command_of(given), reference, seed=seed, seconds=seconds
        )
        context.say(f"searching for {seconds:g} s with --seed {seed}")
        with measuring.until_interrupted(search, given.json), _progress(search) as watch:
            search.measure(watch)
    record = search.record
    files = files_of(search.search, search.cases, given.save) if given.save else ()
    saved = [(path, partial(str, text)) for path, text in files]
    return measuring.finish(given, record, render.render(record, "text"), saved)


def _choose(context: Context, given: argparse.Namespace) -> Build:
    """Makes the last build the subject, and returns the first."""
    measuring.choose_source(context, given)
    choices = measuring.builds_of(context, given.build, steps=False)
    old, new = choices[0].build, choices[-1].build
    for build in (old, new):
        if build.info.major < OLDEST_SUBJECT:
            raise PgaioError(
                f"a search needs PostgreSQL {OLDEST_SUBJECT} or newer, got {build.info}"
            )
    context.subject = new
    return old


@contextmanager
def _progress(search: "SearchRun") -> Iterator[Callable[[], None]]:
    experiment, console = search.experiment, Console(stderr=True)
    columns = BarColumn(), TextColumn("{task.description}")
    said = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=search.search.time_limit)

        def watch() -> None:
            nonlocal said
            seconds = time.monotonic() - experiment.started
            found = counted(len(experiment.findings), "finding")
            text = (
                f"{seconds:.0f} s, {counted(experiment.cases, 'case')}, {found}: {experiment.doing}"
            )
            bar.update(task, completed=seconds, description=text)
            if not console.is_terminal and time.monotonic() > said + PROGRESS_SECONDS:
                said = time.monotonic()
                search.context.say(text)

        yield watch
