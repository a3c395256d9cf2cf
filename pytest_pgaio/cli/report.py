"""Make a report from a run record."""

import argparse
from pathlib import Path

from ..record.run_record import read_record
from ..report import render
from ..system.outputs import STANDARD_OUTPUT, check_outputs, write_outputs

BY_SUFFIX = {".html": "html", ".htm": "html", ".md": "markdown", ".csv": "csv", ".sql": "sql"}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("record", type=Path, help="a file from --pgaio-json")
    parser.add_argument(
        "--format", choices=render.FORMATS, help="default: by the output's suffix, else text"
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=STANDARD_OUTPUT, help="default: -, standard output"
    )


def format_for(output: Path | None) -> str:
    return BY_SUFFIX.get(output.suffix.lower(), "text") if output else "text"


def run(given: argparse.Namespace) -> int:
    check_outputs({"-o": given.output}, inputs=[given.record])
    record = read_record(given.record)
    kind = given.format or format_for(given.output)
    write_outputs([(given.output, lambda: render.render(record, kind))])
    return 0
