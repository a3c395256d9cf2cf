"""Join the records of a run's shards into one verdict and one baseline update."""

import argparse
from contextlib import closing
from pathlib import Path

from ..history import baselines as store
from ..history.update import update
from ..record.merge import merge
from ..record.run_record import read_record
from ..report import render, terminal
from ..system.cache import Cache
from ..system.errors import PgaioError
from ..system.outputs import STANDARD_OUTPUT, Output, check_outputs, write_outputs
from ..verdict.policy import conclude
from .common import publish_on_github, say, terminal_width


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("records", nargs="+", type=Path, help="one from each --pgaio-shard")
    parser.add_argument("--json", type=Path, help="write the joined record")
    parser.add_argument("--html", type=Path, help="write the HTML report")
    parser.add_argument("--update-baselines", action="store_true")
    parser.add_argument("--baselines", type=Path, default=Path("baselines"), metavar="DIR")
    parser.add_argument("--github", action="store_true", help="write a job summary and annotations")


def run(given: argparse.Namespace) -> int:
    record = merge([(path, read_record(path)) for path in given.records])
    if given.update_baselines and not record.updating:
        raise PgaioError("the shards took too few pairs to store; run them with --update-baselines")
    baselines = given.baselines.absolute() / store.file_name(record.subject.major, record.profile)
    check_outputs(
        {"--json": given.json, "--html": given.html},
        folders={"--baselines": given.baselines if given.update_baselines else None},
        inputs=[*given.records, baselines],
    )
    changes: list[str] = []

    def store_baselines() -> None:
        changes.extend(update(baselines, record, families=None, prune=False))
        with closing(Cache(say)) as cache:
            store.remember(cache, baselines)

    outputs: list[Output] = [
        (given.json, lambda: record.model_dump_json() + "\n"),
        (given.html, lambda: render.render(record, "html")),
    ]
    try:
        write_outputs(outputs, store_baselines if given.update_baselines else None)
    finally:
        if STANDARD_OUTPUT not in (given.json, given.html):
            for line, _ in terminal.summary(record, changes, width=terminal_width()):
                say(line)
        if given.github:
            publish_on_github(record)
    return conclude(record).code
