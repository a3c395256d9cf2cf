"""Analyze a fio grid from the study's five-column TSV or a run record, or export one."""

import argparse
from pathlib import Path

from ..record.run_record import read_record
from ..report.threshold import analysis
from ..studies import threshold
from ..studies.grid_file import read_tsv, to_tsv
from ..system.errors import PgaioError
from ..system.outputs import STANDARD_OUTPUT, check_outputs, write_outputs
from .common import show


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a TSV file, or a run record ending in .json")
    parser.add_argument("--one-core", action="store_true", help="take a record's one-core grid")
    parser.add_argument("--export", type=Path, metavar="TSV", help="write the grid as TSV")


def run(given: argparse.Namespace) -> int:
    check_outputs({"--export": given.export}, inputs=[given.file])
    if given.file.suffix.lower() != ".json":
        grid = read_tsv(given.file)
    elif not (grid := threshold.grid_of(read_record(given.file), one_core=given.one_core)):
        raise PgaioError(
            f"{given.file} holds no such grid; record one with "
            "pytest --io-method=io_uring --pgaio-gate=threshold_fio --pgaio-json=PATH"
        )
    write_outputs([(given.export, lambda: to_tsv(grid))])
    if given.export != STANDARD_OUTPUT:
        show(analysis(grid))
    return 0
