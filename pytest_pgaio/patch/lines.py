"""Changed lines that have code: git's diff, held against both builds' line tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from ..record.patch import DiffLine
from .changes import Address, Changes, Place
from .programs import Program
from .source_text import SourceText

CONTEXT = 3
LONGEST_ROW = 200
Code = dict[int, list[Address]]
"""The lines of one file that have code, and where what is for more than errors starts."""


def changed_lines(
    diffs: Mapping[str, Sequence[str]], programs: Sequence[tuple[Program, Program | None]]
) -> Changes:
    """`diffs` has every line of each changed file, after a space, a plus or a minus."""
    with ThreadPoolExecutor() as pool:
        sides = [new for new, _ in programs], [old for _, old in programs if old]
        after, before = pool.map(lambda side: _code(side, diffs), sides)
    addresses, shown = {}, {}
    for file, diff in diffs.items():
        new = SourceText([row[1:] for row in diff if row[0] != "-"])
        old = SourceText([row[1:] for row in diff if row[0] != "+"])
        working_before = _working(before[file], old)
        rows = list(_marked(diff, after[file], new, working_before))
        shown[file] = _near_changes(rows)
        for row in rows:
            if row.state == "not run" and row.number:
                place = Place(file, new.functions.get(row.number, ""), row.number)
                addresses[place] = tuple(after[file][row.number])
    return Changes("lines", frozenset(addresses), shown, addresses=addresses)


def _code(programs: Iterable[Program], files: Iterable[str]) -> dict[str, Code]:
    code: dict[str, Code] = {file: {} for file in files}
    for program in programs:
        for (file, line), starts in program.lines_with_code(code).items():
            code[file].setdefault(line, []).extend((program.path.name, at) for at in starts)
    return code


def _working(code: Code, text: SourceText) -> set[int]:
    return {line for line, working in code.items() if working} - text.error_lines


def _marked(
    diff: Sequence[str], code: Code, text: SourceText, working_before: set[int]
) -> Iterator[DiffLine]:
    """Where code was removed and none put in its place, the function's next line stands for it."""
    working = _working(code, text)
    old = new = 0
    removed_from = None
    for row in diff:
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
