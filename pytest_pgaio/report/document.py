"""What a report is made of. The modules text, markdown and html each write any document.

Every string is plain text, which the writers escape.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ..record.gate import Estimate

Style = Literal["", "good", "bad", "warning", "faint"]


@dataclass(frozen=True)
class Heading:
    text: str
    style: Style = ""
    top: bool = False
    """It is the document's title."""


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Style = ""


@dataclass(frozen=True)
class Items:
    """A list. Without items, its title is left out too."""

    items: Sequence[str]
    title: str = ""
    style: Style = ""


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    style: Style = ""
    ratio: Estimate | None = None
    bound: float | None = None
    """HTML draws these two on an axis that all rows share."""


@dataclass(frozen=True)
class Table:
    """Without rows it is left out, and so is a column in which every cell is empty."""

    heading: Sequence[str]
    rows: Sequence[Row]
    optional: Sequence[str] = ()
    """The columns that text drops, in this order, until the table fits."""

    def keeping(self, wanted: Callable[[str, list[str]], bool]) -> "Table":
        """`wanted` is given each column's heading and cells."""
        columns = enumerate(self.heading)
        kept = [n for n, name in columns if wanted(name, [row.cells[n] for row in self.rows])]
        rows = [Row([r.cells[n] for n in kept], r.style, r.ratio, r.bound) for r in self.rows]
        return Table([self.heading[n] for n in kept], rows, self.optional)

    def filled(self) -> "Table":
        return self.keeping(lambda _, cells: any(cells))


@dataclass(frozen=True)
class Code:
    """Lines that are never wrapped."""

    text: str
    command: bool = False
    """Text may break it with backslashes."""


@dataclass(frozen=True)
class Figure:
    caption: str
    svg: Callable[[], str]
    """Called only for HTML. It must escape what it shows."""


@dataclass(frozen=True)
class Figures:
    """Only HTML shows these."""

    figures: Sequence[Figure]
    title: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Listing:
    """Source code in the last column of a table. Only HTML shows it."""

    title: str
    table: Table


@dataclass(frozen=True)
class Details:
    """A part that can be folded away. Text shows it only if it is open."""

    summary: str
    blocks: Sequence["Block"]
    style: Style = ""
    open: bool = False
    name: str = ""
    """In HTML, a table's row that starts with this name links here."""


Block = Heading | Paragraph | Items | Table | Code | Figures | Listing | Details
Document = list[Block]
