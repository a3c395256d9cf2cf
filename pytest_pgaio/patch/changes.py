"""The code that differs between two builds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..record.patch import DiffLine, NotCompiled
from .storage import is_storage

Address = tuple[str, int]
"""A program's file name, such as `bloom.so`, and the link-time address of an instruction in it."""
Inlined = tuple[str, str, int]
"""A function, and the file's last name and the number of a line that is compiled into it."""


class Place(NamedTuple):
    """A changed line, or with line 0 a whole changed function."""

    file: str
    function: str
    line: int = 0


@dataclass(frozen=True)
class Changes:
    unit: Literal["lines", "functions"]
    """With `lines`, the functions whose code differs without a changed line are places too."""
    places: frozenset[Place] = frozenset()
    diff: Mapping[str, list[DiffLine]] = field(default_factory=dict)
    """By file, with every place marked as not run."""
    unknown: str = ""
    """Why they cannot be known."""
    unreadable: bool = False
    """They are unknown, although builds that were made alike and kept whole would show them."""
    addresses: Mapping[Place, tuple[Address, ...]] = field(default_factory=dict)
    """Where each place's code starts in the build under test. It has run if any of these has."""
    inlined: Mapping[Place, frozenset[Inlined]] = field(default_factory=dict)
    """What callgrind shows in place of a line that only calls inline functions."""
    neighbours: Mapping[Place, tuple[str, ...]] = field(default_factory=dict)
    """The files next to a function whose own is not known."""
    functions: Mapping[str, str] = field(default_factory=dict)
    """The file of each function whose machine code differs. Callgrind knows no inlined ones."""
    data: Sequence[str] = ()
    """The variables whose first value or size differs, and the files in share/ that do."""
    not_compiled: Sequence[NotCompiled] = ()
    complete: bool = False
    """A server that reaches none of the places does what the other build would do."""
    same_code: bool = False
    """The builds differ in nothing but the numbers of lines and where things lie."""

    @property
    def files(self) -> frozenset[str]:
        near = (file for files in self.neighbours.values() for file in files)
        return frozenset({*(place.file for place in self.places), *near} - {""})

    def is_storage(self, place: Place) -> bool:
        return any(map(is_storage, self.neighbours.get(place, [place.file])))
