"""The `pgaio` command. Each subcommand is a module with `arguments` and `run`."""

import argparse
import io
import sys
from collections.abc import Sequence

from ..report.terminal import printable
from ..system.errors import PgaioError
from . import advise, bisect, cache, ci, comment, compare, diff, doctor, fio, history, merge, report

USAGE_ERROR = 4
COMMANDS = (doctor, compare, report, diff, history, advise, fio, merge, bisect, cache, ci, comment)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="pgaio", description="Tools around pytest-pgaio's gates, which pytest runs."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.arguments(command)
        command.set_defaults(run=module.run)
    parser.set_defaults(words=sys.argv[1:] if arguments is None else arguments)
    given = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code: int = given.run(given)
    except (PgaioError, OSError) as error:
        print(printable(f"pgaio: {error}"), file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return 2
    return code
