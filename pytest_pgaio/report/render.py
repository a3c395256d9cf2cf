"""Every report format by name."""

from ..record.run import RunRecord
from . import annotations, csv, html, markdown, run, search, text
from .comparison import document as comparison
from .document import Document

FORMATS = ("text", "markdown", "html", "csv", "annotations")


def render(record: RunRecord, kind: str) -> str:
    if kind == "csv":
        return csv.render(record)
    if kind == "annotations":
        return annotations.render(record)
    blocks = _document(record, kind)
    if kind == "html":
        return html.write(blocks)
    return markdown.write(blocks) if kind == "markdown" else text.write(blocks)


def _document(record: RunRecord, kind: str) -> Document:
    if record.comparison:
        return comparison.document(record)
    if record.search:
        return search.document(record, kind)
    return {"text": run.mail, "markdown": run.job_summary, "html": run.page}[kind](record)
