"""A quick first look at x86-64 code, so that only the functions that may differ are disassembled.

It takes for a reference whatever is encoded like one. A mistake only makes a needless suspect.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from ..probes.callgrind.reader import source_name
from .programs import Program, Symbol
from .targets import Targets, name_of

Numbers = NDArray[np.int64]
_LONGEST_IMMEDIATE = 4
"""It may follow a distance, which counts from the end of the instruction."""


class Scan:
    """The places in a position-independent program's code that hold a distance of four bytes."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.start, size = program.bounds_of(".text")
        data = program.read(self.start, size) + bytes(4)
        self.code = code = np.frombuffer(data, np.uint8)
        self._distances = np.ndarray(size, "<i4", data, strides=(1,))
        last, before_last = code[1 : size - 1], code[: size - 2]
        is_operand = last & 0xC7 == 0x05
        is_branch = (last & 0xFE == 0xE8) | ((last & 0xF0 == 0x80) & (before_last == 0x0F))
        places = np.flatnonzero(is_operand | is_branch) + 2 + self.start
        leads_to = self.target(places)
        own = _owners(program.functions, places)
        other = _owners(program.functions, leads_to)
        entries = np.array([0, *(0 if s.for_errors else s.address for s in program.functions)])
        is_cold = entries == 0
        in_text = (leads_to >= self.start) & (leads_to < self.start + size)
        to_code = (leads_to == entries[other + 1]) | (is_cold[other + 1] ^ is_cold[own + 1])
        elsewhere = (leads_to >= 0) & (leads_to <= program.end)
        elsewhere &= is_operand[places - 2 - self.start] | (leads_to < self.start)
        kept = np.where(in_text, to_code & (own != other), elsewhere)
        self.places, self.owners, self.targets = places[kept], own[kept], leads_to[kept]

    def target(self, places: Numbers) -> Numbers:
        return np.asarray(places + 4 + self._distances[places - self.start])

    def bytes_of(self, symbol: Symbol) -> NDArray[np.uint8]:
        return self.code[symbol.address - self.start :][: symbol.size]


def suspects(old: Scan, new: Scan, targets: Targets, data: Collection[Symbol]) -> set[str]:
    """The names of functions that may differ, or may refer to this changed data."""
    functions = new.program.functions
    pairs = dict(_pairs(old.program, new.program))
    shifts = np.array([pairs[s].address - s.address if s in pairs else 0 for s in functions])
    paired = np.array([symbol in pairs for symbol in functions])[new.owners]
    places, owners, ours = new.places[paired], new.owners[paired], new.targets[paired]
    theirs = old.target(places + shifts[owners])

    couples, inverse = np.unique(theirs.clip(0, 2**31 - 1) << 32 | ours, return_inverse=True)
    fitting = np.array([targets.same(c >> 32, c & 0xFFFFFFFF) for c in couples.tolist()], bool)
    doubtful = set(owners[~fitting[inverse]].tolist())
    for start, end in targets.new.ways_to(data):
        reads = (ours >= start - _LONGEST_IMMEDIATE) & (ours < end)
        doubtful.update(owners[reads].tolist())

    expected = new.code.copy()
    for symbol, was in pairs.items():
        expected[symbol.address - new.start :][: symbol.size] = old.bytes_of(was)
    differs = expected != new.code
    for byte in range(4):
        differs[places - new.start + byte] = False
    doubtful.update(_owners(functions, np.flatnonzero(differs) + new.start).tolist())
    unpaired = (symbol for symbol in functions if symbol not in pairs)
    return {source_name(s.name) for s in (*unpaired, *(functions[n] for n in doubtful))}


def _owners(functions: list[Symbol], addresses: Numbers) -> Numbers:
    """The place in `functions` of the last that starts at or before each address."""
    return np.searchsorted([symbol.address for symbol in functions], addresses, "right") - 1


def _pairs(old: Program, new: Program) -> Iterator[tuple[Symbol, Symbol]]:
    """Each new function with the old one of its name and size. Namesakes go by their order."""
    waiting = defaultdict(list)
    for symbol in reversed(old.functions):
        waiting[name_of(symbol), symbol.size].append(symbol)
    for symbol in new.functions:
        if namesakes := waiting[name_of(symbol), symbol.size]:
            yield symbol, namesakes.pop()
