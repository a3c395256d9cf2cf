"""The fio study's file: five columns, with a row for each read size, depth and mode."""

import csv
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..system.errors import PgaioError
from ..system.files import read_text

COLUMNS = ("nblocks", "iod", "async", "bw_gib_s", "lat_usec")
LIMIT_MB = 1
MAX_PLACES = 1_000_000
"""Sizes times depths. The analysis has a place for each, even where the file has no row."""

_WHOLE = re.compile(r"\+?\d{1,6}([.,]0{1,2})?", re.ASCII)
_DECIMAL = re.compile(r"\+?(\d*[.,])?\d+([eE][-+]?\d{1,2})?", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?P<mark>[,. '\xa0\u202f])\d{3}((?P=mark)\d{3})*([.,]\d+)?")


class FioResult(NamedTuple):
    bandwidth: float
    latency: float


Grid = Mapping[tuple[int, int, int], FioResult]
"""By blocks, depth, and 1 for asynchronous or 0 for inline."""


def to_tsv(grid: Grid) -> str:
    rows = [(*cell, f"{r.bandwidth:.4f}", f"{r.latency:.4f}") for cell, r in sorted(grid.items())]
    return "".join("\t".join(map(str, row)) + "\n" for row in (COLUMNS, *rows))


def read_tsv(path: Path) -> Grid:
    """The study's five columns, also as a spreadsheet or an editor saves them."""
    rows = dict(_rows(path))
    if not rows:
        raise PgaioError(f"{path} has a header and no rows")
    # No bandwidth reaches 1,000 GiB/s, so a mark in that column is the file's decimal mark.
    decimal_marks = {mark for row in rows.values() for mark in ".," if mark in row["bw_gib_s"]}
    grid: dict[tuple[int, int, int], FioResult] = {}
    for where, row in rows.items():
        row["lat_usec"] = _without_thousands(row["lat_usec"], decimal_marks or {".", ","})
        blocks, depth, forced, *result = (_number(where, name, row[name]) for name in COLUMNS)
        if (cell := (int(blocks), int(depth), int(forced))) in grid:
            raise PgaioError(f"{where} repeats nblocks, iod and async {cell}")
        grid[cell] = FioResult(*result)
    for blocks, depth, forced in grid:
        if (blocks, depth, 1 - forced) not in grid:
            raise PgaioError(f"{path} lacks nblocks {blocks}, iod {depth} with async {1 - forced}")
    sizes, depths = (len({cell[axis] for cell in grid}) for axis in (0, 1))
    if sizes * depths > MAX_PLACES:
        raise PgaioError(
            f"{path} has {sizes:,} sizes by {depths:,} depths; the limit is {MAX_PLACES:,} cells"
        )
    return grid


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Where each row of data stands, and its five values as text."""
    lines = read_text(path, LIMIT_MB).split("\n")
    start = next((n for n, line in enumerate(lines) if "nblocks" in line.lower()), None)
    if start is None:
        raise PgaioError(f"{path} has no header; expected the columns {', '.join(COLUMNS)}")
    delimiter = next((mark for mark in "\t;,|" if mark in lines[start]), None)
    header = [name.lower() for name in _cells(lines[start], delimiter)]
    if odd := [name for name in COLUMNS if header.count(name) != 1]:
        raise PgaioError(f"{path}: the header must have the column {', '.join(odd)} once")
    for number, line in enumerate(lines[start + 1 :], start + 2):
        cells = _cells(line, delimiter)
        if not any(cells) or line.lstrip().startswith("#") or list(map(str.lower, cells)) == header:
            continue
        where = f"{path}, line {number}"
        if any(cells[len(header) :]):
            raise PgaioError(f"{where} has more values than the header has columns")
        named = dict(zip(header, cells, strict=False))
        yield where, {name: named.get(name, "") for name in COLUMNS}


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    # The csv module has a limit of its own for the length of a field.
    return [cell.strip() for cell in next(csv.reader([line[:4096]], delimiter=delimiter), [])]


def _without_thousands(text: str, decimal_marks: set[str]) -> str:
    grouped = _THOUSANDS.fullmatch(text)
    if grouped and (grouped["mark"] not in decimal_marks or grouped[3]):
        return text.replace(grouped["mark"], "")
    return text


def _number(where: str, column: str, text: str) -> float:
    whole = column in COLUMNS[:3]
    form = _WHOLE if whole else _DECIMAL
    value = float(text.replace(",", ".")) if form.fullmatch(text) else math.nan
    if column == "async":
        valid, expected = value in (0, 1), "0 or 1"
    else:
        valid = 0 < value < math.inf
        expected = "a whole number above 0" if whole else "a number above 0"
    if not valid:
        raise PgaioError(f"{where}: {column} is {text[:40]!r}; expected {expected}")
    return value
