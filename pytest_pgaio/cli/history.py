"""Find steps and slow drift in many run records."""

import argparse
from pathlib import Path

from ..system.outputs import check_outputs, write_outputs
from .common import say


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "records", nargs="+", type=Path, help="files from --pgaio-json, or folders of them"
    )
    parser.add_argument(
        "--accepted", type=Path, metavar="FILE", help="lines of GATE@GOOD..BAD=REASON"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="REPORT", help="write an HTML page")


def run(given: argparse.Namespace) -> int:
    # Imported here, because no other command should wait for the libraries that these load.
    from ..history.series import record_files
    from ..history.study import study
    from ..report import history as words
    from ..report import history_page

    files = record_files(given.records)
    check_outputs({"-o": given.output}, inputs=filter(None, [*files, given.accepted]))
    history = study(files, given.accepted)
    events = words.events(history)
    for line in words.lines(history, events):
        say(line)
    write_outputs([(given.output, lambda: history_page.render(history, events))])
    return history.exit_code
