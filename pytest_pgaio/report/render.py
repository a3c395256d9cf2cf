"""Every report format by name."""

from ..record.run_record import RunRecord
from . import annotations, csv, html, mail, markdown, repro, run_report, search, text
from .comparison import document as comparison
from .document import Document

FORMATS = ("text", "markdown", "html", "csv", "sql", "annotations")


def render(record: RunRecord, kind: str) -> str:
    if kind == "csv":
        return csv.render(record)
    if kind == "annotations":
        return annotations.render(record)
    if kind == "sql" and not record.comparison:
        return repro.script(record)
    blocks = _document(record, kind)
    if kind == "html":
        return html.write(blocks)
    return markdown.write(blocks) if kind == "markdown" else text.write(blocks)


def _document(record: RunRecord, kind: str) -> Document:
    if record.comparison:
        return comparison.document(record)
    if record.search:
        return search.document(record, kind)
    if kind == "text":
        return mail.document(record)
    form = run_report.page if kind == "html" else run_report.job_summary
    return [*form(record), *search.findings(record.worst_case)]
