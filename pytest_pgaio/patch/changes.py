"""The code that differs between two builds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..record.patch import DiffLine

Address = tuple[str, int]
"""A program's file name, such as `bloom.so`, and the link-time address of an instruction in it."""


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
    addresses: Mapping[Place, tuple[Address, ...]] = field(default_factory=dict)
    """Where each place's code starts in the build under test. It has run if any of these has."""

    @property
    def files(self) -> frozenset[str]:
        return frozenset(place.file for place in self.places)
