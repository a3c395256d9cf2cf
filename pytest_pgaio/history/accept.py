"""Changes that the user has accepted, when a run was made or afterwards."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..options.values import PLACEHOLDER
from ..record.gate import Acceptance
from ..system.errors import PgaioError
from ..system.files import read_text
from .series import Revision

_LINE = re.compile(r"(.+?)\s*@\s*(?:([0-9a-f]{7,64})\.\.)?([0-9a-f]{7,64})\s*=\s*(\S.*)", re.I)


@dataclass(frozen=True)
class AcceptedRange:
    """A line of the file that --accepted names."""

    gate: str
    """A pattern, as in --pgaio-accept."""
    good: int
    bad: int
    reason: str

    def covers(self, good: int, bad: int) -> bool:
        return good < self.bad and self.good < bad


Carried = list[tuple[Acceptance, list[int]]]
"""Each distinct --pgaio-accept of a gate, with the runs that had it."""


def in_runs(runs: Sequence[Revision], gate: str) -> Carried:
    found: dict[str, tuple[Acceptance, list[int]]] = {}
    for number, run in enumerate(runs):
        if one := run.acceptances.get(gate):
            found.setdefault(one.model_dump_json(), (one, []))[1].append(number)
    return list(found.values())


def in_file(path: Path, runs: Sequence[Revision]) -> tuple[list[AcceptedRange], list[str]]:
    """The file's lines, and a warning for each that is about other commits than these runs'."""
    found, warnings = [], []
    for number, line in enumerate(map(str.strip, read_text(path, limit_mb=1).split("\n")), 1):
        where = f"{path}, line {number}"
        if not line or line.startswith("#"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise PgaioError(
                f"{where} is {line[:80]!r}; expected GATE@COMMIT=REASON or GATE@GOOD..BAD=REASON"
            )
        gate, good, bad, reason = match.groups()
        if reason == PLACEHOLDER:
            raise PgaioError(f"{where}: write your own reason in place of {PLACEHOLDER}")
        if missing := [name for name in (good, bad) if name and not _places(name, runs)]:
            warnings.append(f"{where} accepts nothing: no record is of {missing[0]}")
            continue
        ends = _places(bad, runs)
        start = _places(good, runs)[0] if good else ends[0] - 1
        if start >= ends[-1]:
            raise PgaioError(f"{where}: {good} does not come before {bad}")
        found.append(AcceptedRange(gate, start, ends[-1], reason))
    return found, warnings


def _places(name: str, runs: Sequence[Revision]) -> list[int]:
    return [number for number, run in enumerate(runs) if run.identity.startswith(name.lower())]
