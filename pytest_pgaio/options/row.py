"""The forms that a row in the table of options can take."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, Literal, NamedTuple

Scope = Literal["result", "setup", "invocation"]
"""`result` changes what is measured or how it is judged, so a run's shards must agree on it.
`setup` may differ between machines. `invocation` is left out of the command that reruns a gate."""


class Option(NamedTuple):
    kind: Literal["flag", "value", "path", "list", "paths"]
    metavar: str
    help: str
    parse: Callable[[Any], Any] | None
    scope: Scope
    name: str = ""

    @property
    def flag(self) -> str:
        bare = self.name in ("io_method", "io_workers", "update_baselines")
        return ("--" if bare else "--pgaio-") + self.name.replace("_", "-")

    @property
    def repeats(self) -> bool:
        return self.kind in ("list", "paths")

    @property
    def key(self) -> str:
        """Its name in pytest's configuration."""
        return f"pgaio_{self.name}"


def flag(help: str, scope: Scope = "result") -> Any:
    return field(default=False, metadata={"option": Option("flag", "", help, None, scope)})


def value(
    metavar: str,
    help: str,
    parse: Callable[[str], object] = str,
    default: object = None,
    scope: Scope = "result",
) -> Any:
    option = Option("value", metavar, help, parse, scope)
    return field(default_factory=lambda: default, metadata={"option": option})


def path(metavar: str, help: str, scope: Scope = "setup") -> Any:
    return field(default=None, metadata={"option": Option("path", metavar, help, None, scope)})


def paths(metavar: str, help: str) -> Any:
    return field(default=(), metadata={"option": Option("paths", metavar, help, tuple, "setup")})


def lines(
    metavar: str,
    help: str,
    parse: Callable[[list[str]], object],
    empty: Callable[[], object] = dict,
    scope: Scope = "result",
) -> Any:
    """An option that repeats."""
    option = Option("list", metavar, help, parse, scope)
    return field(default_factory=empty, metadata={"option": option})
