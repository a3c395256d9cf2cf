"""The code that differs between two builds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..record.patch import DiffLine


class Place(NamedTuple):
    """A changed line, or with line 0 a whole changed function."""

    file: str
    function: str
    line: int = 0


@dataclass(frozen=True)
class Changes:
    unit: Literal["lines", "functions"]
    places: frozenset[Place] = frozenset()
    diff: Mapping[str, list[DiffLine]] = field(default_factory=dict)
    """By file, with every place marked as not run."""
    unknown: str = ""
    """Why they cannot be known."""

    @property
    def files(self) -> frozenset[str]:
        return frozenset(place.file for place in self.places)
