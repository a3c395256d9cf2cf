"""Writing a document as lines of a given width, for a terminal or a mail."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from .document import Block, Code, Details, Heading, Items, Paragraph, Style, Table

MAIL_WIDTH = 72
ANY_WIDTH = 100_000
GAP = "  "
LEAST_INDENT = 2

Line = tuple[str, Style]

# The spaces within a figure, such as `12 ms`, `0.9 to 1.1` or `5 -> 8`, and any before `::`.
_UNBROKEN = re.compile(r"\d (?:[mu]?s|[kMG]?B|tps)\b|(?<=\d) to (?=[-+\d])| -> | +(?=::)")


def printable(text: str) -> str:
    """Names and log lines must not steer a terminal, or pass for a CI runner's commands."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)
    return re.sub(r"(?m)^(\s*)::", r"\1: :", text).replace("##[", "# #[")


def write(blocks: Iterable[Block], width: int = MAIL_WIDTH) -> str:
    return "".join(f"{line}\n" for line, _ in lines(blocks, width))


def plain_lines(blocks: Iterable[Block], width: int = ANY_WIDTH) -> list[str]:
    return [line for line, _ in lines(blocks, width)]


def lines(blocks: Iterable[Block], width: int) -> Iterator[Line]:
    """A blank line stands before each heading, open part and command, and around each table."""
    previous: Block | None = None
    for block in blocks:
        if not (made := list(_block(block, width))):
            continue
        if previous and _stand_apart(previous, block):
            yield "", ""
        yield from ((printable(line).rstrip(), style) for line, style in made)
        previous = block


def wrap(text: str, width: int = MAIL_WIDTH, first: str = "", rest: str = GAP) -> list[str]:
    """`first` and `rest` start the first line and all others."""
    found: list[str] = []
    for line in printable(text).split("\n"):
        glued = _UNBROKEN.sub(lambda match: match[0].replace(" ", "\0"), line)
        start = rest if found else first
        wrapper = textwrap.TextWrapper(width, start, rest, break_on_hyphens=False)
        found += wrapper.wrap(glued) or [""]
    return [printable(line.replace("\0", " ")) for line in found]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = _widths(rows)
    return [GAP.join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _stand_apart(first: Block, second: Block) -> bool:
    if isinstance(second, Heading | Details) or (isinstance(second, Code) and second.command):
        return not isinstance(first, Heading) or first.top
    if isinstance(second, Table):
        return not isinstance(first, Heading | Paragraph)
    return isinstance(first, Table | Details)


def _block(block: Block, width: int) -> Iterator[Line]:
    match block:
        case Heading() | Paragraph():
            yield from ((line, block.style) for line in wrap(block.text, width))
        case Items() if block.items:
            made = wrap(f"{block.title}:", width) if block.title else []
            marks = ("- ", GAP) if block.title else ("", GAP)
            made += [line for item in block.items for line in wrap(item, width, *marks)]
            yield from ((line, block.style) for line in made)
        case Table() if block.rows:
            yield from _table(block.filled(), width)
        case Code() if block.text:
            made = _pasteable(block.text, width) if block.command else block.text.split("\n")
            yield from ((line, "") for line in made)
        case Details(open=True):
            yield from ((line, block.style) for line in wrap(block.summary, width))
            for part in block.blocks:
                # An indent would end up inside a word that a backslash continues.
                indent = "" if isinstance(part, Code) and part.command else GAP
                inner = _block(part, width - len(indent))
                yield from ((indent + line, style) for line, style in inner)


def _table(table: Table, width: int) -> Iterator[Line]:
    for dropped in table.optional:
        if _length(_widths(_cells(table))) > width:
            table = table.keeping(lambda name, _: name != dropped)  # noqa: B023
    rows = _cells(table)
    first, *others = _widths(rows)
    while _length([LEAST_INDENT, *others]) > width and max(others, default=0) > 1:
        others[others.index(max(others))] -= 1
    first = min(first, width - _length([0, *others]))
    styles: list[Style] = ["faint", *(row.style for row in table.rows)]
    for (name, *cells), style in zip(rows, styles, strict=True):
        # A name that is too long for its column gets a line to itself.
        if len(name) > first:
            yield from ((line, style) for line in wrap(name, width))
            name = ""
        wrapped = [wrap(cell, most, rest="") for cell, most in zip(cells, others, strict=True)]
        for parts in zip_longest([name], *wrapped, fillvalue=""):
            if any(parts):
                yield GAP.join(map(str.ljust, parts, [first, *others])), style


def _cells(table: Table) -> list[list[str]]:
    rows = [table.heading, *(row.cells for row in table.rows)]
    return [[" ".join(printable(cell).split()) for cell in row] for row in rows]


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def _length(widths: Sequence[int]) -> int:
    return sum(widths) + len(GAP) * (len(widths) - 1)


def _pasteable(command: str, width: int) -> list[str]:
    """Broken with backslashes, so that it still runs when pasted."""
    command, room = printable(command), width - 3
    if len(command) <= width:
        return command.split("\n")
    try:
        words = shlex.split(command)
    except ValueError:
        return wrap(command, width)
    made = [""]
    for word in words:
        if len(made[-1]) + len(shlex.quote(word)) > room and made[-1]:
            made[-1] += "\\"
            made.append("")
        while len(shlex.quote(word)) > room:
            cut = max(n for n in range(1, width) if len(shlex.quote(word[:n])) <= room)
            made[-1:], word = [shlex.quote(word[:cut]) + "\\", ""], word[cut:]
        made[-1] += shlex.quote(word) + " "
    return made
