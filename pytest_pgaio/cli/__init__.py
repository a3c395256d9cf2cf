"""The `pgaio` command. Each subcommand is a module with `arguments` and `run`."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from ..report.text import printable
from ..system.errors import PgaioError
from ..system.signals import interruptible
from . import (
    advise,
    bisect,
    cache,
    check,
    ci,
    comment,
    compare,
    diff,
    doctor,
    fio,
    history,
    measuring,
    merge,
    report,
    search,
)
from .common import say_aside

USAGE_ERROR = 4
COMMANDS = (
    *(check, doctor, search, compare, report, diff, history),
    *(advise, fio, merge, bisect, cache, ci, comment),
)
EXAMPLES = """\
pytest runs the gates:
  pytest --pyargs pytest_pgaio.suite --io-method=all --pgaio-source ~/postgresql

examples:
  pgaio check --source ~/postgresql *.patch   review a patch, and print the mail
  pgaio search --source ~/postgresql          look for longer for its worst case
  pgaio compare --source ~/postgresql         measure its gain, in a table to mail
  pgaio report run.json -o report.html        make a report from a run record
  pgaio doctor                                see what this machine can do
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse's own exit code, 2, is that of Ctrl-C here."""
        self.exit(USAGE_ERROR, printable(f"{self.format_usage()}{self.prog}: error: {message}\n"))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="pgaio",
        description="Tools around pytest-pgaio's performance gates for PostgreSQL.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"pgaio {version('pytest-pgaio')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.arguments(command)
        command.set_defaults(run=module.run)
    parser.set_defaults(words=sys.argv[1:] if arguments is None else arguments)
    given = parser.parse_args(measuring.with_init_joined(parser.get_default("words")))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with interruptible():
            code: int = given.run(given)
    except (PgaioError, OSError) as error:
        say_aside(f"pgaio: {error}")
        return USAGE_ERROR
    except KeyboardInterrupt:
        say_aside("pgaio: interrupted")
        return 2
    return code
