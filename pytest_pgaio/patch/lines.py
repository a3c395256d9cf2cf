"""Changed lines that have code: git's diff, held against both builds' line tables."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from pathlib import PurePath

from ..probes.callgrind.reader import source_name
from ..record.patch import DiffLine
from .changes import Address, Inlined
from .listings import ARM
from .programs import Line, Program, Symbol
from .source_text import SourceText

CONTEXT = 3
LONGEST_ROW = 200


class FileDiff:
    def __init__(self, rows: Sequence[str]) -> None:
        """`rows` are all lines of a file, each after a space, a plus or a minus."""
        self.rows = rows
        self.new = SourceText([row[1:] for row in rows if row[0] != "-"])
        self.old = SourceText([row[1:] for row in rows if row[0] != "+"])
        self.added = _numbers(rows, "+", skipped="-")
        self.removed = _numbers(rows, "-", skipped="+")
        added, removed = _edited(self.new, self.added), _edited(self.old, self.removed)
        self.functions = {function for function, _ in (*added, *removed) if function}
        """Those with changed text, comments aside."""
        members = [function for function, row in added if row[0].isspace()]
        self.redefines = not all([*members, *(function for function, _ in removed)])
        """Whether it may change what a macro, a type or a table was."""


@dataclass
class LineCode:
    """The code of one line."""

    starts: list[Address] = field(default_factory=list)
    """Without that for errors."""
    holders: set[Address] = field(default_factory=set)
    """The functions that it is compiled into."""
    has_own: bool = False
    inlined: set[Inlined] = field(default_factory=set)
    """The lines of other functions that it has brought into its holders."""


Code = dict[str, dict[int, LineCode]]
"""By file and line."""


def add_code(
    code: Code, program: Program, functions: Sequence[Symbol], branches: Collection[int] = ()
) -> None:
    """Look up each instruction of these functions. `code` has a key for each file that matters."""

    @cache
    def file_at(path: str) -> str:
        return max((file for file in code if f"/{path}".endswith(f"/{file}")), key=len, default="")

    step = 4 if program.machine == ARM else 1
    spans = [range(symbol.address, symbol.address + symbol.size, step) for symbol in functions]
    chains = iter(program.lines_at(address for span in spans for address in span))
    for symbol, span in zip(functions, spans, strict=True):
        holder, last = (program.path.name, symbol.address), tuple[Line, ...]()
        for address, chain in zip(span, chains, strict=False):
            if address in branches:
                last = ()
            for place in chain if chain != last else ():
                if file := file_at(place[0]):
                    line = code[file].setdefault(place[1], LineCode())
                    line.holders.add(holder)
                    if not symbol.for_errors:
                        line.starts += [(program.path.name, address)] if place not in last else []
                        line.has_own |= place == chain[0]
                        path, number = chain[0]
                        line.inlined.add((source_name(symbol.name), PurePath(path).name, number))
            last = chain


def marked(
    diff: FileDiff,
    code: Mapping[int, LineCode],
    code_before: Mapping[int, LineCode],
    not_compiled: Collection[int],
) -> list[DiffLine]:
    """The changes with their context. What has working code is marked as not run."""
    working, before = _working(code, diff.new), _working(code_before, diff.old)
    return _near_changes(list(_marked(diff, code, working, before, not_compiled)))


def _numbers(rows: Iterable[str], sign: str, skipped: str) -> list[int]:
    kept = (row for row in rows if row[0] != skipped)
    return [number for number, row in enumerate(kept, 1) if row[0] == sign]


def _edited(text: SourceText, numbers: Iterable[int]) -> list[tuple[str, str]]:
    rows = ((number, text.code[number - 1]) for number in numbers)
    return [(text.functions.get(number, ""), row) for number, row in rows if row.strip()]


def _working(code: Mapping[int, LineCode], text: SourceText) -> set[int]:
    return {number for number, line in code.items() if line.starts} - text.error_lines


def _marked(
    diff: FileDiff,
    code: Collection[int],
    working: set[int],
    working_before: set[int],
    not_compiled: Collection[int],
) -> Iterator[DiffLine]:
    """Where code was removed and none put in its place, the function's next line stands for it."""
    text = diff.new
    old = new = 0
    removed_from = None
    for row in diff.rows:
        sign, words = row[0], row[1:][:LONGEST_ROW]
        old += sign != "+"
        new += sign != "-"
        if sign == "-":
            if old in working_before and text.functions.get(new) == text.functions.get(new + 1):
                removed_from = text.functions.get(new)
            yield DiffLine(number=None, text=words, state="removed")
        elif new in working and (sign == "+" or text.functions.get(new, "") == removed_from):
            removed_from = None
            yield DiffLine(number=new, text=words, state="not run")
        elif sign == " ":
            yield DiffLine(number=new, text=words, state="context")
        elif new in not_compiled:
            yield DiffLine(number=new, text=words, state="not compiled")
        else:
            for_errors = new in code or new in text.error_lines
            yield DiffLine(number=new, text=words, state="error only" if for_errors else "no code")


def _near_changes(rows: Sequence[DiffLine]) -> list[DiffLine]:
    kept: list[DiffLine] = []
    for unchanged, group in groupby(rows, lambda row: row.state == "context"):
        run = list(group)
        head = run[:CONTEXT] if kept else []
        tail = run[-CONTEXT:] if run[-1] is not rows[-1] else []
        if not unchanged or len(run) <= len(head) + len(tail):
            kept += run
        elif head and tail:
            kept += [*head, DiffLine(number=None, text="", state="gap"), *tail]
        else:
            kept += head + tail
    return kept
