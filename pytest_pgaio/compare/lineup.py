"""The product of builds, methods and settings, and which of its members are compared."""

import csv
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..record.comparison import Contender
from ..servers.settings import Setup
from ..system.errors import PgaioError
from .entrants import Entrant

Pair = tuple[str, str]
"""A contender's name, and that of the one whose cost it is divided by."""


@dataclass(frozen=True)
class Lineup:
    contenders: Mapping[str, Contender]
    pairs: Sequence[Pair]

    def all_against_all(self) -> "Lineup":
        pairs = [(later, first) for first, later in itertools.combinations(self.contenders, 2)]
        return Lineup(self.contenders, pairs)


def line_up(
    entrants: Sequence[Entrant], setups: Sequence[Setup], varied: Mapping[str, Sequence[str]]
) -> Lineup:
    """Builds are compared under the same settings. One build's settings go against its first."""
    contenders = {}
    pairs = []
    for setup, values in itertools.product(setups, itertools.product(*varied.values())):
        parts = [str(setup)] if len(setups) > 1 else []
        cell = ", ".join([*parts, *(value or "''" for value in values)])
        settings = dict(zip(varied, values, strict=True))
        for entrant in entrants:
            name = _name(entrant.name if len(entrants) > 1 else "", cell)
            contenders[name] = Contender(
                build=entrant.name, setup=str(setup), settings=settings, cell=cell
            )
            pairs += [(name, _name(other, cell)) for other in entrant.against]
    if len(contenders) < 2:
        raise PgaioError(
            "there is nothing to compare; give two --build, or --source with --patches, or "
            "--vary NAME=A,B, or --io-method all"
        )
    first, *others = contenders
    return Lineup(contenders, pairs or [(name, first) for name in others])


def parse_varied(lines: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """`NAME=A,B,C`. Single quotes go around a value that is empty or holds a comma."""
    varied: dict[str, tuple[str, ...]] = {}
    for line in lines:
        name, _, text = (part.strip() for part in line.partition("="))
        if not name or not text:
            raise PgaioError(f"--vary: expected NAME=A,B,C, got {line!r}")
        row = next(csv.reader([text.replace("\n", " ")], quotechar="'", skipinitialspace=True))
        values = (*varied.get(name.lower(), ()), *(value.strip() for value in row))
        varied[name.lower()] = tuple(dict.fromkeys(values))
    return varied


def _name(build: str, cell: str) -> str:
    return ", ".join(part for part in (build, cell) if part)
