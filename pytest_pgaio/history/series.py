"""Putting records in order, and their figures into series that can be compared."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ..record.build import BuildInfo
from ..record.gate import Acceptance
from ..record.run_record import RunRecord, read_figures
from ..system.errors import PgaioError
from .parallel import map_on_all_cores
from .readings import Quantity, conditions, is_broken, is_noisy, readings

BATCH = 25

_Conditions = tuple[tuple[str, str], ...]
_Figures = dict[tuple[str, Quantity, _Conditions], list[tuple[int, float, float]]]
"""For each gate, quantity and conditions: the file's number, the value and its error."""


@dataclass(frozen=True)
class Revision:
    """What is kept of a record besides its figures."""

    path: Path
    build: BuildInfo
    started: float
    testbed: str
    finished: bool
    profile: str
    options: dict[str, Any]
    gates: list[str]
    errors: dict[str, str]
    acceptances: dict[str, Acceptance]
    """These two go by the gate's name."""

    @property
    def identity(self) -> str:
        return self.build.commit or self.build.digest

    @property
    def name(self) -> str:
        return self.identity[:10]


class Point(NamedTuple):
    run: int
    """Its place among all runs."""
    value: float
    error: float
    """Half the width of a ratio's interval, as a logarithm."""


@dataclass(frozen=True, eq=False)
class Series:
    """One quantity of one gate, over the runs that had the same conditions."""

    gate: str
    quantity: Quantity
    conditions: dict[str, str]
    points: list[Point]

    @property
    def can_be_judged(self) -> bool:
        return self.quantity.measure.judged and len(self.points) > 1


def record_files(paths: Iterable[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        found = sorted(path.rglob("*.json")) if path.is_dir() else [path]
        if not found:
            raise PgaioError(f"{path} holds no .json file; expected records from --pgaio-json")
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def read_series(files: Sequence[Path]) -> tuple[list[Revision], list[Series]]:
    """The runs in order, and every series."""
    numbered = list(enumerate(files))
    batches = [numbered[start : start + BATCH] for start in range(0, len(files), BATCH)]
    parts = map_on_all_cores(_read_batch, batches)
    runs = [run for some_runs, _ in parts for run in some_runs]
    order = _in_order(runs)
    place = {number: place for place, number in enumerate(order)}
    found: dict[tuple[str, str, _Conditions], list[tuple[list[Point], Quantity]]] = {}
    for _, figures in parts:
        for (gate, quantity, held), rows in figures.items():
            points = [Point(place[number], value, error) for number, value, error in rows]
            found.setdefault((gate, quantity.name, held), []).append((points, quantity))
    series = []
    for (gate, _, held), pieces in found.items():
        # The latest run says what the bound is.
        _, quantity = max(pieces, key=lambda piece: max(piece[0]))
        points = sorted(point for some_points, _ in pieces for point in some_points)
        series.append(Series(gate, quantity, dict(held), points))
    series.sort(key=lambda one: (one.gate, one.points[0].run))
    return [runs[number] for number in order], series


def _read_batch(files: Sequence[tuple[int, Path]]) -> tuple[list[Revision], _Figures]:
    runs = []
    figures: _Figures = {}
    for number, path in files:
        record = read_figures(path)
        runs.append(_revision(path, record))
        for gate in record.gates:
            held = tuple(conditions(record, gate).items())
            for quantity, value, ratio in readings(record, gate):
                if ratio and is_noisy(record, gate):
                    continue
                error = math.log(ratio.high / value) if ratio and ratio.high else 0
                figures.setdefault((gate.name, quantity, held), []).append((number, value, error))
    return runs, figures


def _revision(path: Path, record: RunRecord) -> Revision:
    if record.comparison or record.search:
        command = "pgaio compare" if record.comparison else "pgaio search"
        raise PgaioError(
            f"{path} is from `{command}`, and holds no gates; expected one from --pgaio-json"
        )
    try:
        started = datetime.fromisoformat(record.started).timestamp()
    except ValueError as error:
        raise PgaioError(f"{path} is damaged at started: {error}") from None
    return Revision(
        path,
        record.subject,
        started,
        record.machine.testbed,
        record.finished,
        record.profile,
        record.options,
        [gate.name for gate in record.gates],
        {gate.name: gate.message for gate in record.gates if is_broken(gate)},
        {gate.name: gate.acceptance for gate in record.gates if gate.acceptance},
    )


def _in_order(runs: Sequence[Revision]) -> list[int]:
    """By commit, as far as the records know their commits' places, and otherwise by time."""
    times = {run.build.commit: run.build.commit_time for run in runs if run.build.commit_time}
    depths = {run.build.commit: run.build.depth for run in runs if run.build.depth}

    def by_time(number: int) -> tuple[float, bool, float]:
        run = runs[number]
        return times.get(run.build.commit, run.started), run.build.modified, run.started

    order = sorted(range(len(runs)), key=by_time)
    # A rebased series has one time for all its commits, and clocks err. Ancestry does not.
    placed = [number for number in order if runs[number].build.commit in depths]
    by_depth = iter(sorted(placed, key=lambda number: depths[runs[number].build.commit]))
    return [next(by_depth) if runs[number].build.commit in depths else number for number in order]
