"""Every report format by name."""

from ..record.run_record import RunRecord
from . import annotations, csv, html, markdown, run_report, search, text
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
    forms = {"text": run_report.mail, "markdown": run_report.job_summary, "html": run_report.page}
    return forms[kind](record)
