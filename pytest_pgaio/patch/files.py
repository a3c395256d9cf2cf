"""Which source file a function is from."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from .programs import Program, Symbol

_SOURCE_PATH = re.compile(r"(?:src/(?:backend|include|common|port|pl|timezone)|contrib)/.*")


class Origin(NamedTuple):
    file: str
    """A path in PostgreSQL's source, or only a last name. Empty if it is not certain."""
    neighbours: tuple[str, ...] = ()
    """If it is not, the files that were linked next to it, which are mostly from its folder."""


def origins(
    program: Program, functions: Sequence[Symbol], named: Mapping[int, str]
) -> dict[Symbol, Origin]:
    """`named` has the files that functions name in their error reports, by address."""
    chains = program.lines_at(symbol.address for symbol in functions)
    paths = [_SOURCE_PATH.search(chain[-1][0]) if chain else None for chain in chains]
    found = {s: Origin(path[0]) for s, path in zip(functions, paths, strict=True) if path}
    if len(found) == len(functions):
        return found
    whole = _whole_paths(program)
    statics = [symbol for symbol in program.functions if symbol.file and not symbol.for_errors]
    for symbol in (symbol for symbol in functions if symbol not in found):
        place = bisect_left(statics, symbol)
        near = [static.file for static in statics[max(place - 1, 0) : place + 1]]
        between = near[0] if len(near) == 2 and near[0] == near[1] else ""
        if file := symbol.file or between or named.get(symbol.address):
            found[symbol] = Origin(whole.get(file, file))
        else:
            found[symbol] = Origin("", tuple(whole.get(file, file) for file in near))
    return found


def _whole_paths(program: Program) -> dict[str, str]:
    """By last name, from the `__FILE__` of error reports. Some last names stand twice."""
    found = {path.decode() for path in re.findall(rb"src/backend/[\w/]+\.c(?=\0)", program.data)}
    names = Counter(PurePath(path).name for path in found)
    return {PurePath(path).name: path for path in found if names[PurePath(path).name] == 1}
