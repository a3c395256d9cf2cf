"""Putting records in order, and their figures into series that can be compared."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ..record.build import BuildInfo
from ..record.gate import NOISY, OTHERS, STEAL
from ..system.errors import PgaioError
from .measures import Measure, conditions, readings
from .outline import Gate, Options, Outline, read_outline
from .parallel import map_on_all_cores

_ACCEPTED_IN_FORMAT_1 = re.compile(r"accepted: .*?, because: (.*)", re.DOTALL)
BATCH = 25

_Conditions = tuple[tuple[str, str], ...]
_Figures = dict[tuple[str, Measure, _Conditions], list[tuple[int, float, float]]]
"""For each gate, measure and conditions: the file's number, the value and its error."""


@dataclass(frozen=True)
class Run:
    """What is kept of a record besides its figures."""

    path: Path
    build: BuildInfo
    started: datetime
    profile: str
    options: Options
    accepted: dict[str, str]
    """The reason for each pattern of gates."""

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
    """One measure of one gate, over the runs that had the same conditions."""

    gate: str
    measure: Measure
    conditions: dict[str, str]
    points: list[Point]


def record_files(paths: Iterable[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        found = sorted(path.rglob("*.json")) if path.is_dir() else [path]
        if not found:
            raise PgaioError(f"{path} holds no .json file; expected records from --pgaio-json")
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def read_series(files: Sequence[Path]) -> tuple[list[Run], list[Series]]:
    """The runs in order, and every series."""
    numbered = list(enumerate(files))
    batches = [numbered[start : start + BATCH] for start in range(0, len(files), BATCH)]
    parts = map_on_all_cores(_read_batch, batches)
    runs = [run for some_runs, _ in parts for run in some_runs]
    order = _in_order(runs)
    place = {number: place for place, number in enumerate(order)}
    found: dict[tuple[str, str, _Conditions], list[tuple[list[Point], Measure]]] = {}
    for _, figures in parts:
        for (gate, measure, held), rows in figures.items():
            points = [Point(place[number], value, error) for number, value, error in rows]
            found.setdefault((gate, measure.name, held), []).append((points, measure))
    series = []
    for (gate, _, held), pieces in found.items():
        # The latest run says what the bound is.
        _, measure = max(pieces, key=lambda piece: max(piece[0]))
        points = sorted(point for some_points, _ in pieces for point in some_points)
        series.append(Series(gate, measure, dict(held), points))
    series.sort(key=lambda one: (one.gate, one.points[0].run))
    return [runs[number] for number in order], series


def _read_batch(files: Sequence[tuple[int, Path]]) -> tuple[list[Run], _Figures]:
    runs = []
    figures: _Figures = {}
    for number, path in files:
        outline = read_outline(path)
        runs.append(run_of(path, outline))
        for gate in outline.gates:
            held = tuple(conditions(outline, gate).items())
            for measure, value, interval in readings(outline, gate):
                if interval and is_noisy(outline, gate):
                    continue
                error = math.log(interval[1] / value) if interval else 0
                figures.setdefault((gate.name, measure, held), []).append((number, value, error))
    return runs, figures


def run_of(path: Path, outline: Outline) -> Run:
    accepted = dict(outline.options.accept)
    for gate in outline.gates if outline.format == 1 else ():
        for match in filter(None, map(_ACCEPTED_IN_FORMAT_1.fullmatch, gate.notes)):
            accepted[gate.name] = match[1]
    return Run(path, outline.subject, outline.started, outline.profile, outline.options, accepted)


def is_noisy(run: Outline, gate: Gate) -> bool:
    """Ratios between methods depend on free cores, so a busy machine is another testbed."""
    return not run.servers and gate.noise.get(STEAL, 0) + gate.noise.get(OTHERS, 0) > NOISY


def _in_order(runs: Sequence[Run]) -> list[int]:
    """By commit, as far as the records know their commits' places, and otherwise by time."""
    times = {run.build.commit: run.build.commit_time for run in runs if run.build.commit_time}
    depths = {run.build.commit: run.build.depth for run in runs if run.build.depth}

    def by_time(number: int) -> tuple[float, bool, float]:
        run = runs[number]
        started = run.started.timestamp()
        return times.get(run.build.commit, started), run.build.modified, started

    order = sorted(range(len(runs)), key=by_time)
    # A rebased series has one time for all its commits, and clocks err. Ancestry does not.
    placed = [number for number in order if runs[number].build.commit in depths]
    by_depth = iter(sorted(placed, key=lambda number: depths[runs[number].build.commit]))
    return [next(by_depth) if runs[number].build.commit in depths else number for number in order]
