"""Turning the text of an option into a checked value."""

import math
import os
import re
from collections.abc import Iterable
from typing import Literal

from ..record.measures import MEASURES
from ..system.errors import PgaioError, unknown
from .profiles import MAY_BE_ZERO, PROFILES, Profile, Size

METHODS = ("sync", "worker", "io_uring")
DEFAULT_WORKERS = 3
Workers = int | Literal["auto"]
"""A fixed pool of I/O workers, or the one that the server has by default."""
MAX_WORKERS = 32
Limits = float | dict[str, float]
"""How many times worse a gate may be: in every measure, or in each that is named."""
PLACEHOLDER = "REASON"
"""Printed acceptances have it where the user is to say why."""
_LIMIT = re.compile(r"(?:(\S.*?)\s+)?(\+?[0-9.]+\s*[xX%]?)")


def positive(text: str | float, what: str = "a number") -> float:
    try:
        number = float(text)
    except ValueError:
        raise PgaioError(f"{text!r} is not a number; write it like 1.25") from None
    if not 0 < number < math.inf:
        raise PgaioError(f"expected {what} that is finite and above 0, got {text}")
    return number


def whole(text: str, low: int = 1, high: int = 10**12) -> int:
    if not re.fullmatch(r"\s*[0-9][0-9_]{0,15}(?<!_)\s*", text) or not (
        low <= (number := int(text.replace("_", ""))) <= high
    ):
        limits = f"from {low} to {high}" if high < 10**12 else f"of at least {low}"
        raise PgaioError(f"expected a whole number {limits}, got {text.strip()!r}")
    return number


def items(text: str) -> list[str]:
    return text.replace(",", " ").split() or [text]


def methods(text: str) -> tuple[str, ...]:
    names = items(text.lower())
    for name in names:
        if name not in (*METHODS, "all"):
            raise unknown("method", name, (*METHODS, "all"))
    return tuple(method for method in METHODS if method in names or "all" in names)


def workers(text: str) -> tuple[Workers, ...]:
    counts: list[Workers] = [
        "auto" if count.lower() == "auto" else whole(count, 1, MAX_WORKERS) for count in items(text)
    ]
    return tuple(dict.fromkeys(counts))


def profile(text: str) -> Profile:
    if text.strip().lower() not in PROFILES:
        raise unknown("profile", text, PROFILES)
    return PROFILES[text.strip().lower()]


def memory(text: str) -> int:
    return whole(text.upper().removesuffix("MB"), 32)


def shard(text: str) -> tuple[int, int]:
    index, slash, count = text.partition("/")
    if not slash:
        raise PgaioError(f"expected I/N such as 2/4, got {text!r}")
    return whole(index, 1, whole(count)), whole(count)


def bound(text: str) -> float:
    """A ratio such as `1.05` or `1.05x`, or so much more, such as `5%`."""
    if percent := re.fullmatch(r"\+?([0-9]*\.?[0-9]+)\s*%", text.strip()):
        return round(1 + float(percent[1]) / 100, 9)
    return positive(text.strip().rstrip("xX"), "a bound")


def bounds(lines: Iterable[str]) -> dict[str, float]:
    return {gate: bound(text) for gate, text in _pairs(lines, last=True)}


def acceptances(lines: Iterable[str]) -> dict[str, tuple[Limits, str]]:
    found: dict[str, tuple[Limits, str]] = {}
    for gate, text in _pairs(lines):
        sizes, _, reason = (part.strip() for part in text.partition(":"))
        parts = [_LIMIT.fullmatch(part.strip()) for part in sizes.split(",")]
        limits = {part[1] or "": bound(part[2]) for part in parts if part}
        if not reason or len(limits) < len(parts) or ("" in limits and len(limits) > 1):
            raise PgaioError(
                f"expected GATE=RATIO:REASON, such as '{gate}=1.05:{reason or text}' for up to 5% "
                "worse, or a list such as 'instructions 1.05, reads 2' in place of RATIO; "
                "a failure prints the line to paste"
            )
        if reason == PLACEHOLDER:
            raise PgaioError(f"write your own reason for {gate} in place of {PLACEHOLDER}")
        if (least := min(limits.values())) < 1:
            raise PgaioError(f"the ratio for {gate} is {least:g}; expected 1 or more times worse")
        found[gate] = (limits.get("") or {_measure(n): to for n, to in limits.items()}, reason)
    return found


def settings(lines: Iterable[str]) -> dict[str, str]:
    return {key.lower(): _unquoted(value) for key, value in _pairs(lines)}


def meson(lines: Iterable[str]) -> dict[str, str]:
    """People copy them from a command line of meson, with their `-D`."""
    pairs = ((name.removeprefix("-D").lstrip("-"), value) for name, value in _pairs(lines))
    return {name.replace("-", "_"): value for name, value in pairs}


def sizes(lines: Iterable[str]) -> dict[str, Size]:
    return {key: _size(key, value) for key, value in _pairs(lines)}


def prices(lines: Iterable[str]) -> dict[str, float]:
    # Split at the last "=": the name of a custom storage class has its own.
    return {label: positive(price.removeprefix("$")) for label, price in _pairs(lines, last=True)}


def servers(lines: Iterable[str]) -> dict[str, str]:
    """No error here quotes a line, since it may hold a password."""
    found: dict[str, str] = {}
    for line in lines:
        label, _, conninfo = (part.strip() for part in line.partition("="))
        has_conninfo = "=" in conninfo or ":" in conninfo
        if not re.fullmatch(r"[\w.-]+", label) or label == "host" or not has_conninfo:
            raise PgaioError("expected LABEL=CONNINFO or LABEL=env:NAME, with a one-word label")
        if label in found:
            raise PgaioError(f"the label {label!r} stands twice")
        if conninfo.startswith("env:") and not (conninfo := os.environ.get(conninfo[4:], "")):
            raise PgaioError(f"the environment variable for {label!r} is not set")
        found[label] = conninfo
    if len(found) < 2:
        raise PgaioError("give two or more servers to compare")
    return found


def _pairs(lines: Iterable[str], *, last: bool = False) -> Iterable[tuple[str, str]]:
    for line in lines:
        key, _, value = line.rpartition("=") if last else line.partition("=")
        if not key.strip() or not value.strip():
            raise PgaioError(f"expected NAME=VALUE, got {line!r}")
        yield key.strip(), value.strip()


def _measure(label: str) -> str:
    names = {row.label: name for name, row in MEASURES.items() if row.judged}
    if label not in names:
        raise unknown("measure", label, names)
    return names[label]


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
        return whole(text, low)
    if name != "selectivity":
        return tuple(dict.fromkeys(whole(item, low) for item in items(text)))
    if max(percents := [positive(item) for item in items(text)]) > 100:
        raise PgaioError(f"selectivity is a percentage of at most 100, got {text!r}")
    return tuple(dict.fromkeys(int(value) if value.is_integer() else value for value in percents))
