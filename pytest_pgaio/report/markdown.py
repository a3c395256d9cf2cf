"""Writing a document as Markdown, within the size limit of GitHub's job summaries."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from .document import Block, Code, Details, Heading, Items, Paragraph, Table
from .text import printable

LIMIT = 1_000_000
"""GitHub drops a step's summary above 1 MiB."""
CUT = "\n\nCut here to fit GitHub's size limit. The HTML report and the run record have it all.\n"


def write(blocks: Iterable[Block]) -> str:
    kept: list[str] = []
    room = LIMIT - len(CUT)
    for part in _parts(blocks):
        room -= len(part.encode()) + 1
        if room < 0:
            return "\n".join(kept) + CUT
        kept.append(part)
    return "\n".join(kept)


def escape(text: str) -> str:
    """One line in which nothing is markup, a link, a mention or an emoji."""
    text = re.sub(r"[\\`*_\[\]|#~!$]", r"\\\g<0>", " ".join(printable(text).split()))
    return re.sub(r"@|:(?=\S)|(?<=www)\.", r"\g<0>&#8203;", html.escape(text, quote=False))


def code(lines: Iterable[str]) -> str:
    text = printable("\n".join(lines))
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall(r"`*", text)))
    return f"\n{fence}text\n{text}\n{fence}\n"


def _parts(blocks: Iterable[Block]) -> Iterator[str]:
    """The pieces between which the text may be cut."""
    for block in blocks:
        match block:
            case Heading():
                yield f"{'##' if block.top else '###'} {escape(block.text)}\n"
            case Paragraph(style="warning"):
                yield f"> [!WARNING]\n> {escape(block.text)}\n"
            case Paragraph():
                yield f"{escape(block.text)}\n"
            case Items() if block.items:
                if block.title:
                    yield f"{escape(block.title)}:\n"
                yield from (f"- {escape(item)}" for item in block.items)
                yield ""
            case Table() if block.rows:
                table = block.filled()
                yield f"{_row(table.heading)}\n{'|---' * len(table.heading)}|"
                yield from (_row(row.cells) for row in table.rows)
                yield ""
            case Code() if block.text:
                yield code([block.text])
            case Details(open=True):
                yield f"#### {escape(block.summary)}\n"
                yield from _parts(block.blocks)
            case Details():
                yield f"<details><summary>\n\n{escape(block.summary)}\n\n</summary>\n"
                yield from _parts(block.blocks)
                yield "</details>\n"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"
