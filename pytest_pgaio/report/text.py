"""Writing a document as lines of a given width, for a terminal or a mail."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from .document import Block, Code, Details, Heading, Items, Paragraph, Row, Style, Table

MAIL_WIDTH = 72
ANY_WIDTH = 100_000
GAP = "  "
LEAST_INDENT = 2
_GLUE, _ROW = "\ue000", "\ue001"
"""These stand for a space that is never broken, and for the start of a row."""

Line = tuple[str, Style]

# The spaces within a figure, such as `12 ms`, `0.9 to 1.1` or `5 -> 8`, and any before `::`.
_UNBROKEN = re.compile(r"\d (?:[mu]?s|[kMG]?B|tps)\b|(?<=\d) to (?=[-+\d])| -> | +(?=::)")


def printable(text: str) -> str:
    """Names and log lines must not steer a terminal, or pass for a CI runner's commands."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\ue001]", "?", text)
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
        start = rest if found else first
        wrapper = textwrap.TextWrapper(width, start, rest, break_on_hyphens=False)
        found += wrapper.wrap(_glued(line)) or [""]
    return [printable(line.replace(_GLUE, " ")) for line in found]


def width_of(table: Table) -> int:
    """What it takes if nothing is wrapped."""
    return max(cell_len(line.rstrip()) for line, _ in _laid_out(table, ANY_WIDTH))


def _glued(text: str) -> str:
    return _UNBROKEN.sub(lambda match: match[0].replace(" ", _GLUE), text)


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
        if width_of(table) > width:
            table = table.keeping(lambda name, _: name != dropped)  # noqa: B023
    names = [table.heading[0], *(row.cells[0] for row in table.rows)]
    beside = width_of(table) - max(cell_len(_cell(name)) for name in names)
    return _laid_out(table, width, longest_name=max(LEAST_INDENT, width - beside))


def _laid_out(table: Table, width: int, longest_name: int = ANY_WIDTH) -> Iterator[Line]:
    """A name that is too long for the first column gets a line to itself, and so stays whole."""
    rows = [Row(table.heading, "faint"), *table.rows]
    grid = rich.table.Table.grid(padding=(0, len(GAP), 0, 0))
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True, min_width=LEAST_INDENT)
    for _ in table.heading[1:]:
        grid.add_column(overflow="fold")
    for row in rows:
        name, *cells = map(_cell, row.cells)
        grid.add_row(*map(Text, [_ROW, name if cell_len(name) <= longest_name else "", *cells]))
    margin, coming, style = len(_ROW + GAP), iter(rows), rows[0].style
    for segments in Console(width=width + margin).render_lines(grid, pad=False):
        line = "".join(segment.text for segment in segments)
        if line.startswith(_ROW):
            style = (row := next(coming)).style
            if cell_len(_cell(row.cells[0])) > longest_name:
                yield from ((part, style) for part in wrap(row.cells[0], width))
        if line[margin:].strip():
            yield line[margin:].replace(_GLUE, " "), style


def _cell(text: str) -> str:
    return _glued(" ".join(printable(text).split()))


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
