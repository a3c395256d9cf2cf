"""What binutils say about a server's programs: their symbols, line tables and machine code."""

import filecmp
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path, PurePath
from typing import NamedTuple

from ..builds.build import Build, digest_of
from ..builds.conda import tool
from ..probes.callgrind.reader import source_name
from ..system.cache import Cache
from ..system.process import run

_SYMBOL = re.compile(r": (\w+) +(\w+) (FUNC|FILE) +(\w+) +\w+ +(?:ABS|\d+) (\S+)")
_HEADING = re.compile(r"\n*(?:CU: )?((?:.*/)?([^/\n]*)):\n")
_LINE_ROW = re.compile(r"^(\S+) +(\d+|-) +(0x\w+)", re.MULTILINE)
_SOURCE_PATH = re.compile(r"(?:src/(?:backend|include|common|port|pl|timezone)|contrib)/.*")
_INCIDENTAL = (
    # Where data lies. What has no symbol, such as a string, goes by its distance from one.
    (re.compile(r"0x\w+\(%rip\)"), ""),
    (re.compile(r" # <[^>+]*\+0x\w+>"), ""),
    # The numbers that the compiler appends to names, and places in code for errors.
    (re.compile(r"\.\d+(?=[>.+])"), ""),
    (re.compile(r"\.cold\+0x\w+"), ".cold"),
    # Padding.
    (re.compile(r"\n\t(?:nop|xchg   %ax,%ax|cs nop|data16|int3).*"), ""),
    # Line numbers in error reports, and those that a wait for a spinlock keeps on the stack.
    (re.compile(r"(<__func__>\n(?:.*\n){0,3}?)(?:\tmovl   \$0x\w+,.*\n)+"), r"\1"),
    (
        re.compile(
            r"mov    \$0x\w+,%e(?:si|dx)(?=\n(?:.*\n){0,5}?.*"
            r"<(?:errfinish|errsave_finish|ExceptionalCondition|__func__|s_lock))"
        ),
        "",
    ),
)


class Symbol(NamedTuple):
    address: int
    size: int
    name: str
    file: str
    """The last name of its file, which only a static function has."""


class Program:
    """postgres itself, or a module."""

    def __init__(self, cache: Cache, path: Path) -> None:
        self.path = path
        self._cache = cache

    @cached_property
    def stripped(self) -> bool:
        return ".symtab" not in self._ask("readelf", "--wide", "--section-headers")

    @cached_property
    def symbols(self) -> list[Symbol]:
        """Its functions, in the order of their addresses."""
        found, file = set(), ""
        table = self._ask("readelf", "--wide", "--symbols").rpartition("Symbol table")[2]
        for address, size, kind, binding, name in _SYMBOL.findall(table):
            if kind == "FILE":
                file = name
            else:
                known = file if binding == "LOCAL" else ""
                found.add(Symbol(int(address, 16), int(size, 0), name, known))
        return sorted(found)

    def lines_with_code(self, files: Collection[str]) -> dict[tuple[str, int], list[int]]:
        """For each such line of `files`, where its code starts, without its code for errors."""
        starts = [symbol.address for symbol in self.symbols]
        lines: dict[tuple[str, int], list[int]] = {}
        for file, line, address in self._line_entries(files):
            owner = self.symbols[bisect_right(starts, address) - 1]
            if owner.address <= address < owner.address + owner.size:
                addresses = lines.setdefault((file, line), [])
                if ".cold" not in owner.name:
                    addresses.append(address)
        return lines

    def entries(self, functions: Collection[str]) -> dict[str, list[int]]:
        """The compiler may have made several copies of a function."""
        found = defaultdict(list)
        for symbol in self.symbols:
            if (name := source_name(symbol.name)) in functions and ".cold" not in symbol.name:
                found[name].append(symbol.address)
        return found

    def machine_code(self) -> dict[str, str]:
        """A digest of each function, which does not depend on where anything lies."""

        def make(entry: Path) -> None:
            rows = [f"{name} {digest}\n" for name, digest in self._disassembled().items()]
            (entry / "functions").write_text("".join(rows))

        name = f"machine-code-{digest_of([self.path, Path(__file__)])}"
        text = (self._cache.get("counts", name, make) / "functions").read_text()
        return dict(row.split() for row in text.splitlines())

    def files_of(self, functions: Collection[str]) -> dict[str, str]:
        """Each function's source file. Without line tables, a static neighbour gives its name."""
        places: dict[str, Symbol] = {}
        nearest = ""
        for symbol in self.symbols:
            nearest = symbol.file or nearest
            name = source_name(symbol.name)
            if name in functions and name not in places:
                places[name] = symbol._replace(file=nearest)
        addresses = "".join(f"{symbol.address:x}\n" for symbol in places.values())
        command = ("--addresses", "--inlines", "--exe")
        answers = re.split(r"(?m)^0x\w+$", self._ask("addr2line", *command, stdin=addresses))[1:]
        files = {}
        for (name, symbol), answer in zip(places.items(), answers, strict=True):
            outermost = answer.strip().splitlines()[-1].rpartition(":")[0]
            path = _SOURCE_PATH.search(outermost)
            files[name] = path[0] if path else self._whole_paths.get(symbol.file, symbol.file)
        return files

    @cached_property
    def _whole_paths(self) -> dict[str, str]:
        """By last name, from the `__FILE__` of error reports."""
        found = re.findall(rb"src/backend/[\w/]+\.c(?=\0)", self.path.read_bytes())
        return {PurePath(path).name: path for path in map(bytes.decode, found)}

    def _line_entries(self, files: Collection[str]) -> Iterator[tuple[str, int, int]]:
        """Of several entries for one address, valgrind takes the last, and so do we."""

        @cache
        def file_at(path: str) -> str | None:
            return next((file for file in files if f"/{path}".endswith(f"/{file}")), None)

        # Each block has rows of one file, under its path unless that was given before.
        blocks = self._ask("readelf", "--wide", "--debug-dump=decodedline").split("\n\n")
        paths: dict[str, str] = {}
        for block, following in pairwise([*blocks, ""]):
            if heading := _HEADING.match(block):
                paths[heading[2]] = heading[1]
            first = _LINE_ROW.search(block)
            if first and (file := file_at(paths.get(first[1], ""))):
                rows = _LINE_ROW.findall(block)
                rows.append(then.groups() if (then := _LINE_ROW.search(following)) else rows[-1])
                for (_, line, address), (_, _, end) in pairwise(rows):
                    if line != "-" and end != address:
                        yield file, int(line), int(address, 16)

    def _disassembled(self) -> dict[str, str]:
        text = self._ask("objdump", "-d", "-j", ".text", "--no-show-raw-insn", "--no-addresses")
        bodies = defaultdict(list)
        for pattern, replacement in _INCIDENTAL:
            text = pattern.sub(replacement, text)
        for part in text.split("\n\n<")[1:]:
            symbol, _, body = part.partition(">:")
            if not symbol.endswith(".cold"):
                bodies[source_name(symbol)].append(body)
        return {name: digest_of(sorted(parts)) for name, parts in bodies.items()}

    def _ask(self, name: str, *arguments: str, stdin: str = "") -> str:
        program = tool(self._cache, name, within="binutils")
        return run([program, *arguments, self.path], stdin=stdin, timeout=600)


def differing_programs(
    cache: Cache, subject: Build, reference: Build
) -> list[tuple[Program, Program | None]]:
    """The subject's programs that are new or have other bytes, each with the reference's."""
    before = _programs(reference)
    pairs: list[tuple[Program, Program | None]] = []
    for name, path in _programs(subject).items():
        if name not in before:
            pairs.append((Program(cache, path), None))
        elif not filecmp.cmp(path, before[name], shallow=False):
            pairs.append((Program(cache, path), Program(cache, before[name])))
    return pairs


def _programs(build: Build) -> dict[str, Path]:
    paths = [build.bindir / "postgres", *sorted(Path(build.paths["PKGLIBDIR"]).glob("*.so"))]
    # The folder of the modules may hold other people's libraries too.
    return {path.name: path for path in paths if not re.match("lib(?!pqwalreceiver)", path.name)}
