"""Turns the text of options into checked values, before anything starts."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ..errors import PgaioError, unknown
from .profiles import MAY_BE_ZERO, PROFILES, Profile, Size
from .storage import Storage, parse_storage

METHODS = ("sync", "worker", "io_uring")
DEFAULT_WORKERS = 3
MAX_WORKERS = 32

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """One field for each row of `table.OPTIONS`. The defaults are those of a bare run."""

    io_method: tuple[str, ...] = ()
    every_method: bool = False
    io_workers: tuple[int, ...] = ()
    update_baselines: bool = False
    bindir: Path | None = None
    source: Path | None = None
    reference: str | None = None
    profile: Profile = PROFILES["quick"]
    all_cells: bool = False
    gate: tuple[str, ...] = ()
    strict: bool = False
    baselines: Path | None = None
    prune_baselines: bool = False
    testbed: str | None = None
    absolute: bool = False
    bound: Mapping[str, float] = field(default_factory=dict)
    build_bound: Mapping[str, float] = field(default_factory=dict)
    stored_bound: Mapping[str, float] = field(default_factory=dict)
    accept: Mapping[str, str] = field(default_factory=dict)
    size: Mapping[str, Size] = field(default_factory=dict)
    set: Mapping[str, str] = field(default_factory=dict)
    sysbench: bool = False
    datadir: Path | None = None
    storage: Storage | None = None
    memory: int | None = None
    cgroup: Path | None = None
    server: Mapping[str, str] = field(default_factory=dict, repr=False)
    price: Mapping[str, float] = field(default_factory=dict)
    budget: float | None = None
    min_pairs: int = 0
    max_pairs: int = 120
    timeout: float | None = None
    shard: tuple[int, int] | None = None
    share: int | None = None
    json: Path | None = None
    html: Path | None = None
    markdown: Path | None = None
    logs: Path | None = None

    @property
    def every_cell(self) -> bool:
        """A gate that is asked for by name runs whether or not the profile would pick it."""
        return self.all_cells or bool(self.gate)

    @property
    def sizes(self) -> dict[str, Size]:
        full = PROFILES["full"].sizes
        cells = {name: size for name, size in full.items() if isinstance(size, tuple)}
        return {**self.profile.sizes, **(cells if self.every_cell else {}), **self.size}


def parse_options(given: Mapping[str, Any]) -> Options:
    """`given` holds the options that were set: flags, paths, strings and lists of strings."""
    values = {}
    for name, text in given.items():
        try:
            values[name] = _parse(name, text)
        except PgaioError as error:
            prefix = "--" if name.startswith("io_") else "--pgaio-"
            raise PgaioError(f"{prefix}{name.replace('_', '-')}: {error}") from None
    every_method = "all" in _items(given.get("io_method", "").lower())
    options = Options(**values, every_method=every_method)
    _check_together(options)
    return options


def matches(pattern: str, name: str) -> bool:
    """Whether `pattern` names this gate or its whole family. Only `*` is special."""
    expression = ".*".join(map(re.escape, pattern.removeprefix("test_").split("*")))
    return any(re.fullmatch(expression, text) for text in (name, name.partition("[")[0]))


def for_gate(table: Mapping[str, T], name: str) -> T | None:
    """The value of the last pattern that matches."""
    return next((table[key] for key in reversed(list(table)) if matches(key, name)), None)


def positive(text: str | float, what: str = "a number") -> float:
    try:
        number = float(text)
    except ValueError:
        raise PgaioError(f"{text!r} is not a number; write it like 1.25") from None
    if not 0 < number < math.inf:
        raise PgaioError(f"expected {what} that is finite and above 0, got {text}")
    return number


def parse_prices(lines: Iterable[str]) -> dict[str, float]:
    # Split at the last "=": the name of a custom storage class has its own.
    return {label: positive(price.removeprefix("$")) for label, price in _pairs(lines, last=True)}


def _parse(name: str, text: Any) -> Any:
    match name:
        case "io_method":
            return _methods(text)
        case "io_workers":
            counts = _items(text) or [text]
            return tuple(dict.fromkeys(_whole(count, 1, MAX_WORKERS) for count in counts))
        case "profile":
            if text.strip().lower() not in PROFILES:
                raise unknown("profile", text, PROFILES)
            return PROFILES[text.strip().lower()]
        case "gate":
            return tuple(text)
        case "bound" | "build_bound" | "stored_bound":
            return {
                gate: positive(ratio.rstrip("xX"), "a bound")
                for gate, ratio in _pairs(text, last=True)
            }
        case "accept":
            return dict(_pairs(text))
        case "set":
            return {key.lower(): _unquoted(value) for key, value in _pairs(text)}
        case "size":
            return {key: _size(key, value) for key, value in _pairs(text)}
        case "storage":
            return parse_storage(text)
        case "server":
            return _servers(text)
        case "price":
            return parse_prices(text)
        case "budget" | "timeout":
            return positive(text)
        case "memory":
            return _whole(text.upper().removesuffix("MB"), 32)
        case "min_pairs" | "max_pairs" | "share":
            return _whole(text, 1)
        case "shard":
            index, slash, count = text.partition("/")
            if not slash:
                raise PgaioError(f"expected I/N such as 2/4, got {text!r}")
            return _whole(index, 1, _whole(count, 1)), _whole(count, 1)
        case "json" | "html" | "markdown" if text.exists() and not text.is_file():
            raise PgaioError(f"{text} is not a regular file; expected the name of a file to write")
    return text


def _check_together(options: Options) -> None:
    if options.bindir and options.source:
        raise PgaioError("--pgaio-bindir and --pgaio-source both name the build; give one of them")
    if options.prune_baselines and not options.update_baselines:
        raise PgaioError("--pgaio-prune-baselines needs --update-baselines")
    if options.min_pairs > options.max_pairs:
        raise PgaioError(f"--pgaio-min-pairs is above --pgaio-max-pairs ({options.max_pairs})")
    if options.server:
        for name in ("io_method", "io_workers", "reference", "source", "storage", "memory", "set"):
            if getattr(options, name):
                raise PgaioError(
                    f"--pgaio-server compares servers as they are; leave out the option {name}"
                )


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _whole(text: str, low: int, high: int = 10**12) -> int:
    if not re.fullmatch(r"\s*[0-9][0-9_]{0,15}(?<!_)\s*", text) or not (
        low <= (number := int(text.replace("_", ""))) <= high
    ):
        limits = f"from {low} to {high}" if high < 10**12 else f"of at least {low}"
        raise PgaioError(f"expected a whole number {limits}, got {text.strip()!r}")
    return number


def _methods(text: str) -> tuple[str, ...]:
    names = _items(text.lower()) or [text]
    for name in names:
        if name not in (*METHODS, "all"):
            raise unknown("method", name, (*METHODS, "all"))
    return tuple(method for method in METHODS if method in names or "all" in names)


def _pairs(lines: Iterable[str], *, last: bool = False) -> Iterable[tuple[str, str]]:
    for line in lines:
        key, _, value = line.rpartition("=") if last else line.partition("=")
        if not key.strip() or not value.strip():
            raise PgaioError(f"expected NAME=VALUE, got {line!r}")
        yield key.strip(), value.strip()


def _unquoted(value: str) -> str:
    """People copy values from postgresql.conf with their quotes."""
    quoted = re.fullmatch(r"'((?:[^']|'')*)'", value)
    return quoted[1].replace("''", "'") if quoted else value


def _size(name: str, text: str) -> Size:
    defaults = PROFILES["full"].sizes
    if name not in defaults:
        raise unknown("size", name, defaults)
    low = 0 if name in MAY_BE_ZERO else 1
    if isinstance(defaults[name], int):
        return _whole(text, low)
    items = _items(text) or [text]
    if name != "selectivity":
        return tuple(dict.fromkeys(_whole(item, low) for item in items))
    if max(percents := [positive(item) for item in items]) > 100:
        raise PgaioError(f"selectivity is a percentage of at most 100, got {text!r}")
    return tuple(dict.fromkeys(int(value) if value.is_integer() else value for value in percents))


def _servers(lines: list[str]) -> dict[str, str]:
    """No error here quotes a line, since it may hold a password."""
    servers: dict[str, str] = {}
    for line in lines:
        label, _, conninfo = (part.strip() for part in line.partition("="))
        has_conninfo = "=" in conninfo or ":" in conninfo
        if not re.fullmatch(r"[\w.-]+", label) or label == "host" or not has_conninfo:
            raise PgaioError("expected LABEL=CONNINFO or LABEL=env:NAME, with a one-word label")
        if label in servers:
            raise PgaioError(f"the label {label!r} stands twice")
        if conninfo.startswith("env:") and not (conninfo := os.environ.get(conninfo[4:], "")):
            raise PgaioError(f"the environment variable for {label!r} is not set")
        servers[label] = conninfo
    if len(servers) < 2:
        raise PgaioError("give two or more servers to compare")
    return servers
