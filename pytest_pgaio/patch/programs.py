"""What a server's programs hold: their symbols, data, pointers and lines."""

import re
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelrRelocationSection

from ..builds.conda import tool
from ..probes.callgrind.reader import source_name
from ..system.cache import Cache
from ..system.errors import PgaioError
from ..system.process import run

Line = tuple[str, int]
"""A source file's path, as the compiler saw it, and a line in it."""
_OBJECT, _FUNCTION, _FILE = 1, 2, 4
_LOCATION = re.compile(r"\n(.*):([1-9]\d*)")


class Symbol(NamedTuple):
    address: int
    size: int
    name: str
    file: str
    """The last name of its file, which only a static symbol has."""
    is_code: bool

    @property
    def for_errors(self) -> bool:
        """gcc moves what is unlikely to run out of its function."""
        return ".cold" in self.name


class Program:
    """postgres itself, or a module."""

    def __init__(self, cache: Cache, path: Path) -> None:
        self.path = path
        self._cache = cache
        self.data = path.read_bytes()
        try:
            self._elf = ELFFile(BytesIO(self.data))
            sections = list(self._elf.iter_sections())
        except ELFError as error:
            raise PgaioError(f"cannot read {path}: {error}") from None
        if self._elf.elfclass != 64 or not self._elf.little_endian:
            raise PgaioError(f"{path} is not a little-endian program of 64 bits")
        self._sections = {section.name: section for section in sections}
        self._mapped = sorted(
            (s["sh_addr"], s["sh_size"], s["sh_offset"], s.name)
            for s in sections
            if s["sh_flags"] & SH_FLAGS.SHF_ALLOC and not s["sh_flags"] & SH_FLAGS.SHF_TLS
        )
        self.ends = [start + size for start, size, _, _ in self._mapped]
        self.end = max(self.ends)
        self.machine: str = self._elf["e_machine"]
        self.is_fixed: bool = self._elf["e_type"] == "ET_EXEC"
        """Not position-independent, so that an address looks like any number."""
        self.stripped = ".symtab" not in self._sections

    @cached_property
    def symbols(self) -> list[Symbol]:
        """Its functions and variables, in the order of their addresses."""
        found, file = [], ""
        for name, kind, address, size in self._table(".symtab", ".strtab"):
            if kind & 15 == _FILE:
                file = name.rpartition("/")[2]
            elif kind & 15 in (_OBJECT, _FUNCTION) and address and size:
                own = "" if kind >> 4 else file
                found.append(Symbol(address, size, name, own, kind & 15 == _FUNCTION))
        return sorted(found)

    @cached_property
    def units(self) -> set[str]:
        """The last names of the files that it was compiled from."""
        rows = self._table(".symtab", ".strtab")
        return {name.rpartition("/")[2] for name, kind, *_ in rows if kind & 15 == _FILE}

    @cached_property
    def functions(self) -> list[Symbol]:
        """One name for each, without the few that start and end a program."""
        start, size = self.bounds_of(".text")
        code = (s for s in reversed(self.symbols) if s.is_code and 0 <= s.address - start < size)
        return sorted({symbol.address: symbol for symbol in code}.values())

    def entries(self, functions: Collection[str]) -> dict[str, list[int]]:
        """The compiler may have made several copies of a function."""
        found = defaultdict(list)
        for symbol in self.symbols:
            if symbol.is_code and not symbol.for_errors and source_name(symbol.name) in functions:
                found[source_name(symbol.name)].append(symbol.address)
        return found

    def bounds_of(self, section: str) -> tuple[int, int]:
        """Its address and size."""
        return self._sections[section]["sh_addr"], self._sections[section]["sh_size"]

    def with_only(self, functions: Iterable[Symbol]) -> bytearray:
        """Its file, with zeros for all other code."""
        start, size = self.bounds_of(".text")
        offset, data = self._sections[".text"]["sh_offset"], bytearray(self.data)
        data[offset : offset + size] = bytes(size)
        for symbol in functions:
            first = offset + symbol.address - start
            data[first : first + symbol.size] = self.data[first : first + symbol.size]
        return data

    @cached_property
    def pointers(self) -> dict[int, int | str]:
        """What the loader writes at each address: another address, or that of a name."""
        names = [name for name, *_ in self._table(".dynsym", ".dynstr")]
        found: dict[int, int | str] = {}
        for section in self._sections.values():
            if isinstance(section, RelrRelocationSection):
                for at in (entry["r_offset"] for entry in section.iter_relocations()):
                    found[at] = int.from_bytes(self.read(at, 8), "little")
            elif section.name in (".rela.dyn", ".rela.plt"):
                for at, _, symbol, addend in struct.iter_unpack("<QIIq", section.data()):
                    found[at] = f"{names[symbol]}+{addend}" if symbol else addend
        return found

    def around(self, address: int) -> list[Symbol]:
        """The last symbol that starts at or before an address, and the next."""
        place = bisect_right(self._starts, address)
        return self.symbols[max(place - 1, 0) : place + 1]

    def symbol_at(self, address: int) -> Symbol | None:
        near = self.around(address)
        return near[0] if near and 0 <= address - near[0].address < near[0].size else None

    def section_at(self, address: int) -> str:
        start, size, _, name = self._mapped[bisect_right(self._mapped, (address + 1,)) - 1]
        return str(name) if start <= address <= start + size else ""

    def offset_of(self, address: int) -> int:
        """In its file; the file's end for an address that the file does not fill."""
        start, length, offset, name = self._mapped[bisect_right(self._mapped, (address + 1,)) - 1]
        is_filled = name != ".bss" and start <= address < start + length
        return int(offset + address - start) if is_filled else len(self.data)

    def read(self, address: int, size: int) -> bytes:
        first = self.offset_of(address)
        return self.data[first : first + size]

    def lines_at(self, addresses: Iterable[int]) -> list[tuple[Line, ...]]:
        """For each address its own line, and then those that it was inlined into."""
        if not (asked := "".join(f"{address:x}\n" for address in addresses)):
            return []
        text = self.ask("addr2line", "--addresses", "--inlines", "--exe", self.path, stdin=asked)
        answers = re.split(r"\n0x\w+(?=\n)", f"\n{text}")[1:]
        chains = {
            answer: tuple((path, int(line)) for path, line in _LOCATION.findall(answer))
            for answer in set(answers)
        }
        return [chains[answer] for answer in answers]

    def ask(self, name: str, *arguments: str | Path, stdin: str = "") -> str:
        """Run one of binutils."""
        program = tool(self._cache, name, within="binutils")
        return run([program, *arguments], stdin=stdin, timeout=600)

    @cached_property
    def _starts(self) -> list[int]:
        return [symbol.address for symbol in self.symbols]

    def _table(self, symbols: str, strings: str) -> Iterator[tuple[str, int, int, int]]:
        """pyelftools would take a second over the server's symbols."""
        if symbols not in self._sections:
            return
        names = self._sections[strings].data().decode("latin-1")
        rows = struct.iter_unpack("<IBBHQQ", self._sections[symbols].data())
        for name, kind, _, section, address, size in rows:
            yield names[name : names.index("\0", name)], kind, address if section else 0, size
