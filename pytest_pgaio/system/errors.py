"""Errors that a user reads: what was seen, what was expected and the next step."""

import difflib
from collections.abc import Iterable


class PgaioError(Exception):
    """Shown as a message, never as a traceback."""


class Unavailable(PgaioError):
    """This machine, build or server cannot run the gate, so the gate is skipped."""


class NothingToCompare(Unavailable):
    """In this run the gate has nothing to compare, so nothing is lost by skipping it."""


class BuildFault(PgaioError):
    """The build with the digest `build` cannot do something that another build perhaps can."""

    def __init__(self, message: str, build: str = "") -> None:
        super().__init__(message)
        self.build = build


class Lacking(BuildFault, Unavailable):
    """It lacks a feature."""


class OverLimit(Lacking):
    """No build can do it on this machine, or with the options that it was compiled with."""


class BadFile(PgaioError):
    """The fault lies in a user's file, so the server's log would only distract."""


class Undecided(PgaioError):
    """The workload ran but did not do what the gate is about, so the gate is inconclusive."""


class NoThreshold(Undecided):
    """Whatever the settings, this build's reads all stay inline or all go asynchronous."""


def unknown(what: str, name: str, known: Iterable[str]) -> PgaioError:
    """The error for a misspelt name, with the near miss or else the choices."""
    choices = sorted(set(known))
    if near := difflib.get_close_matches(name, choices, n=1):
        return PgaioError(f"unknown {what} {name!r}; did you mean {near[0]!r}?")
    hint = f"; expected one of {', '.join(choices)}" if 0 < len(choices) <= 40 else ""
    return PgaioError(f"unknown {what} {name!r}{hint}")


def tail(text: str, lines: int = 15) -> str:
    """The end of a log, indented to stand under a message."""
    return "\n".join(f"    {line[:300]}" for line in text.strip().splitlines()[-lines:])
