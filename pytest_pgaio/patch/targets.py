"""Whether an address in one build stands for the same thing as another address in another."""

import math
import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from pathlib import PurePath

from ..probes.callgrind.reader import source_name
from .programs import Program, Symbol

LONGEST = 65_536
"""Of data that has no name."""
_TEXT = re.compile(rb"[\t\n\r\x1b -~]*(?=\0)")
_MESSAGE = re.compile(rb"[ -~]{8,}\0")
_SOURCE_FILE = re.compile(r"[^\s%]*\w\.[chyl]")
_INSTALLED = re.compile(r"/(?!dev/|proc/|sys/)[^\s%]+/[^\s%]+")
_UNNAMED = re.compile(r"CSWTCH|__compound_literal|\.|switch\.table|C\.\d|__const\.|str(\.|$)")
_SUFFIX = re.compile(r"\.(?:\d+|localalias|lto_priv)")
_OWN_NAME = ("__func__", "__FUNCTION__", "__PRETTY_FUNCTION__")


def name_of(symbol: Symbol) -> str:
    """Without the compiler's numbers. Empty where the compiler made up all of it."""
    name = symbol.name
    if _UNNAMED.match(name):
        return ""
    return _SUFFIX.sub("", name) if "." in name else name


class Image:
    """A program, with the addresses that its code refers to."""

    def __init__(self, program: Program, referred_to: Iterable[int]) -> None:
        self.program = program
        self.slots = sorted(program.pointers)
        self.starts = {symbol.address: name_of(symbol) for symbol in program.symbols}
        pointed_at = (to for to in program.pointers.values() if isinstance(to, int))
        self._bounds = sorted({*referred_to, *pointed_at, *self.starts, *program.ends, 2**63})

    def named(self, address: int) -> Symbol | None:
        symbol = self.program.symbol_at(address)
        return symbol if symbol and name_of(symbol) else None

    def extent(self, address: int) -> int:
        """What has no name ends where the next thing that is referred to starts."""
        if symbol := self.program.symbol_at(address):
            return symbol.address + symbol.size - address
        return min(self._bounds[bisect_right(self._bounds, address)] - address, LONGEST)

    def string(self, address: int) -> str | None:
        """Paths say where a build was made or installed, which is no change of its code."""
        data = self.program.read(address, 200)
        found = _TEXT.match(data if b"\0" in data else self.program.read(address, LONGEST))
        if not found:
            return None
        text = found[0].decode()
        if len(text) < 4 and address % 4 == 0:  # A number can start like a short string.
            width = min(self.extent(address), math.gcd(address, 16))
            return None if any(data[len(text) : width]) else text
        if _SOURCE_FILE.fullmatch(text):
            return PurePath(text).name
        return "/" if _INSTALLED.fullmatch(text) else text

    def message(self, address: int) -> bytes | None:
        """A string that is too long to be anything else."""
        found = _MESSAGE.match(self.program.data, self.program.offset_of(address))
        return found[0] if found else None

    def source_file(self, address: int) -> str | None:
        """The last name of the file, if this is a `__FILE__`."""
        text = None if self.named(address) else self.string(address)
        return text if text and _SOURCE_FILE.fullmatch(text) else None

    def is_location(self, address: int) -> bool:
        """Whether it is a `__FILE__` or a `__func__`, beside which a `__LINE__` is likely."""
        symbol = self.program.symbol_at(address)
        return bool((symbol and symbol.name.startswith(_OWN_NAME)) or self.source_file(address))

    def cases(self, address: int, size: int) -> list[tuple[str, int]]:
        """Where a table for `switch` leads: to whole addresses, or to distances from the table."""
        program = self.program
        form, base = ("<q", 0) if program.is_fixed else ("<i", address)
        data = program.read(address, size)
        found = []
        for (entry,) in struct.iter_unpack(
            form, data[: len(data) - len(data) % struct.calcsize(form)]
        ):
            if not (symbol := program.symbol_at(base + entry)) or not symbol.is_code:
                break
            offset = 0 if symbol.for_errors else base + entry - symbol.address
            found.append((source_name(symbol.name), offset))
        return found

    def ways_to(self, data: Iterable[Symbol]) -> list[tuple[int, int]]:
        """The addresses of each variable, and of the pointers through which code gets at it."""
        spans = {symbol: (symbol.address, symbol.address + symbol.size) for symbol in data}
        ends = {*(s.address for s in spans), *(f"{s.name}+0" for s in spans)}
        slots = [slot for slot, to in self.program.pointers.items() if to in ends]
        return [*spans.values(), *((slot, slot + 8) for slot in slots)]

    def slots_in(self, address: int, size: int) -> list[int]:
        first, end = (bisect_left(self.slots, at) for at in (address, address + size))
        return [slot - address for slot in self.slots[first:end]]


class Targets:
    def __init__(self, old: Image, new: Image) -> None:
        self.old, self.new = old, new
        self._known: dict[tuple[int, int], bool] = {}

    def same(self, before: int | str, after: int | str) -> bool:
        """What has a name goes by that, and all else by what it holds."""
        if isinstance(before, str) or isinstance(after, str):
            return before == after
        if (before, after) not in self._known:
            self._known[before, after] = True  # Data may point to itself.
            self._known[before, after] = self._same(before, after)
        return self._known[before, after]

    def same_number_or_target(self, before: int, after: int) -> bool:
        if before != after:
            return self.same(before, after)
        if not 0 < before < self.new.program.end or not self.new.program.section_at(before):
            return True
        # The one address may hold a string that was edited in place.
        texts = [image.string(before) or "" for image in (self.old, self.new)]
        starts = all(side.program.read(before - 1, 1) == b"\0" for side in (self.old, self.new))
        if starts and all(len(text) > 1 for text in texts):
            return texts[0] == texts[1]
        # Or a table for `switch`, which no number is mistaken for.
        size = min(self.old.extent(before), self.new.extent(before))
        cases = [image.cases(before, size) for image in (self.old, self.new)]
        return not all(len(side) > 3 for side in cases) or cases[0] == cases[1]

    def same_content(self, before: int, after: int, size: int) -> bool:
        old, new = self.old.program, self.new.program
        ones, others = bytearray(old.read(before, size)), bytearray(new.read(after, size))
        slots = self.new.slots_in(after, size)
        if slots != self.old.slots_in(before, size):
            return False
        for slot in slots:
            if not self.same(old.pointers[before + slot], new.pointers[after + slot]):
                return False
            ones[slot : slot + 8] = others[slot : slot + 8] = bytes(8)
        if not new.is_fixed or len(ones) != len(others) or len(ones) % 8:
            return ones == others
        words = zip(memoryview(ones).cast("q"), memoryview(others).cast("q"), strict=True)
        return all(self.same_number_or_target(one, other) for one, other in words)

    def _same(self, before: int, after: int) -> bool:
        old, new = self.old, self.new
        if name := new.starts.get(after):  # Most are this, or else a message.
            if name == old.starts.get(before):
                return True
        elif (text := new.message(after)) and text == old.message(before):
            return True
        section = new.program.section_at(after)
        if not section or not old.program.section_at(before):
            return before == after
        if section.startswith(".plt"):
            return True  # The listing has the name in a call, and a pointer seldom changes alone.
        if section.startswith(".got"):
            return self.same_content(before, after, 8)
        ours, theirs = new.named(after), old.named(before)
        if ours and theirs and name_of(ours) == name_of(theirs):
            return after - ours.address == before - theirs.address
        texts = old.string(before), new.string(after)
        if not (ours or theirs) and texts[0] is not None and texts[0] == texts[1]:
            return True
        if _beside(old.program, before) & _beside(new.program, after):
            return True
        if ours or theirs:
            return False
        if all(texts) and new.extent(after) not in (4, 8, 16):  # Or else text in a constant.
            return False
        size = min(old.extent(before), new.extent(after))
        if self.same_content(before, after, size):
            return True
        return bool(cases := new.cases(after, size)) and cases == old.cases(before, size)


def _beside(program: Program, address: int) -> set[tuple[str, int]]:
    """A loop's bound, or the base of an index, can lie just outside its array."""
    near = {*program.around(address), *program.around(address - 1)}
    return {
        (name_of(symbol), address - symbol.address)
        for symbol in near
        if name_of(symbol) and not symbol.is_code and not symbol.name.startswith(_OWN_NAME)
        if address - symbol.address == symbol.size or 0 < symbol.address - address <= 64
        # A constant has no name, and would be taken for the neighbour of whatever has.
        if program.section_at(address) != ".rodata" or program.symbol_at(address)
    }
