"""Reading files as people save them, within limits, and writing them atomically."""

import json
import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import webencodings
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json

from .errors import PgaioError

MB = 1024 * 1024
MAX_NESTING = 20
# Memory goes by the number of parts, not by the size. Within these, any file is read in 2 GB.
MAX_OBJECTS = 1_000_000
MAX_VALUES = 4_000_000
_MAX_LISTED_FAULTS = 100_000


class Model(BaseModel):
    """A part of a stored format. Unknown keys are refused, or a rewrite would lose them."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


M = TypeVar("M", bound=Model)


def read_text(path: Path, limit_mb: int) -> str:
    """A text file in UTF-8 or UTF-16, with any byte-order mark and line ending."""
    try:
        if path.exists() and not path.is_file():
            raise PgaioError(f"{path} is not a regular file")
        if path.stat().st_size > limit_mb * MB:
            raise PgaioError(f"{path} is larger than the limit of {limit_mb} MB")
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except OSError as error:
        raise PgaioError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise PgaioError(
            f"{path} is not {error.encoding.upper()} text (byte {error.start}); save it as UTF-8"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_model(
    path: Path,
    model: type[M],
    *,
    version: int,
    limit_mb: int,
    upgrade: Callable[[Any], Any] = dict,
    quick: bool = False,
) -> M:
    """A versioned JSON file. Every fault names the file and the cause.

    `quick` is for many files, and does not look for keys that stand twice.
    """
    data = _read_json(path, limit_mb, quick=quick)
    found = data.get("format") if isinstance(data, dict) else None
    if not isinstance(found, int):
        raise PgaioError(f'{path} has no "format" number; expected a file from pytest-pgaio')
    if found > version:
        raise PgaioError(
            f"{path} has format {found}, and this release reads up to {version}; "
            "upgrade pytest-pgaio"
        )
    try:
        return model.model_validate(upgrade(data))
    except ValidationError as error:
        if error.error_count() > _MAX_LISTED_FAULTS:
            raise PgaioError(f"{path} is damaged in {error.error_count():,} places") from None
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top level"
        raise PgaioError(f"{path} is damaged at {where}: {first['msg']}") from None


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step. A link there is replaced too, never followed."""
    staged = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with staged.open("x", encoding="utf-8", errors="replace", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)
    except OSError as error:
        raise PgaioError(f"cannot write {path}: {error.strerror}") from None


def _read_json(path: Path, limit_mb: int, *, quick: bool) -> Any:
    text = read_text(path, limit_mb)
    if text.count("{") > MAX_OBJECTS or text.count(",") + text.count("[") > MAX_VALUES:
        raise PgaioError(
            f"{path} holds more than the limit of {MAX_OBJECTS:,} objects or {MAX_VALUES:,} values"
        )
    if quick:
        with suppress(ValueError):  # The parser below has the better words.
            return from_json(text)
    try:
        data = json.loads(text, object_pairs_hook=_without_duplicates)
        if _nesting(data) > MAX_NESTING:
            raise RecursionError
    except RecursionError:
        raise PgaioError(f"{path} is nested deeper than the limit of {MAX_NESTING}") from None
    except ValueError as error:
        if conflict := re.search(r"^(<{7}|={7}|>{7})", text, re.MULTILINE):
            line = text.count("\n", 0, conflict.start()) + 1
            raise PgaioError(
                f"{path} has merge conflict markers at line {line}; resolve the conflict"
            ) from None
        raise PgaioError(f"{path} is not valid JSON: {error}") from None
    return data


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} stands twice in one object")
        result[key] = value
    return result


def _nesting(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_nesting, value), default=0) if isinstance(value, list) else 0
