"""Find steps and slow drift in many run records."""

import argparse
from pathlib import Path

from ..history.series import record_files
from ..history.study import History, study
from ..report import history as words
from ..report import history_chart, html
from ..report.document import Document, Heading
from ..report.verdict import style_of
from ..system.outputs import check_outputs, write_outputs
from .common import say, show


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "records", nargs="+", type=Path, help="files from --pgaio-json, or folders of them"
    )
    parser.add_argument(
        "--accepted", type=Path, metavar="FILE", help="lines of GATE@GOOD..BAD=REASON"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="REPORT", help="write an HTML page")


def run(given: argparse.Namespace) -> int:
    files = record_files(given.records)
    check_outputs({"-o": given.output}, inputs=filter(None, [*files, given.accepted]))
    history = study(files, given.accepted)
    document = words.document(history)
    show(document)
    say(f"\n{words.verdict_line(history)}")
    write_outputs([(given.output, lambda: _page(history, document))])
    return history.exit_code


def _page(history: History, document: Document) -> str:
    verdict = Heading(words.verdict_line(history), style_of(history.exit_code), top=True)
    return html.write([verdict, *document, *history_chart.section(history)])
