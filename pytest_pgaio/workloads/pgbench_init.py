"""The options of `pgbench --initialize`."""

import argparse
import shlex
from typing import Any, NoReturn

from ..system.errors import PgaioError

_VALUED: dict[str, dict[str, Any]] = {
    "--init-steps": {},
    "--fillfactor": {"type": int},
    "--partitions": {"type": int},
    "--partition-method": {"type": str.lower, "choices": ("range", "hash")},
}
_SWITCHES = ("--foreign-keys", "--unlogged-tables", "--no-vacuum")
_SHORT = {"--init-steps": ["-I"], "--fillfactor": ["-F"], "--no-vacuum": ["-n"]}


class _InitParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        known = ", ".join(["--scale", *_VALUED, *_SWITCHES])
        raise PgaioError(f"--init: {message}; it takes pgbench's {known}")


def parse_init(text: str) -> tuple[int, tuple[str, ...]]:
    """The scale, and the other options in one spelling.

    Only those that shape the tables are known, since the rest could name another server.
    """
    parser = _InitParser(add_help=False)
    parser.add_argument("-s", "--scale", type=int, default=1)
    parser.add_argument("-i", "--initialize", "-q", "--quiet", action="store_true")
    for name in (*_VALUED, *_SWITCHES):
        how = _VALUED.get(name, {"action": "store_true"})
        parser.add_argument(name, *_SHORT.get(name, ()), dest=name, **how)
    try:
        given = vars(parser.parse_args(shlex.split(text)))
    except ValueError as error:
        parser.error(str(error))
    if given["scale"] < 1:
        parser.error(f"expected a scale of at least 1, got {given['scale']}")
    options = [f"{name}={given[name]}" for name in _VALUED if given[name] is not None]
    return given["scale"], (*options, *(name for name in _SWITCHES if given[name]))
