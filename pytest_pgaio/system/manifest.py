"""A list of what a folder holds, by which damage to the folder is noticed cheaply."""

import json
import os
import zlib
from pathlib import Path

from pydantic import TypeAdapter

from .files import write_text
from .signals import check_stop

NAME = ".manifest.json"

_Facts = tuple[int, int, int]
"""A file's size, time of last change and checksum. Folders and links need only exist."""
_LISTING = TypeAdapter(dict[str, _Facts | None])


def write(folder: Path) -> None:
    listing: dict[str, _Facts | None] = {}
    for path in folder.rglob("*"):
        facts = None
        if path.is_file() and not path.is_symlink():
            status = path.stat()
            facts = (status.st_size, status.st_mtime_ns, _checksum(str(path)))
        listing[str(path.relative_to(folder))] = facts
    write_text(folder / NAME, json.dumps(listing))


def size(folder: Path) -> int:
    """The bytes of the listed files, which is much quicker than a walk; 0 without a list."""
    return sum(facts[0] for facts in (_read(folder) or {}).values() if facts)


def damage(folder: Path) -> str | None:
    """The first thing that is wrong. Only files whose time has changed are read."""
    if (listing := _read(folder)) is None:
        return "its list of files cannot be read"
    for name, facts in listing.items():
        path = f"{folder}/{name}"
        try:
            status = os.lstat(path)
            if facts is None:
                continue
            length, changed, checksum = facts
            if status.st_size != length:
                return f"{name} has {status.st_size:,} bytes instead of {length:,}"
            # The time alone proves nothing: restoring a cache in CI changes it too.
            if status.st_mtime_ns != changed and _checksum(path) != checksum:
                return f"{name} was changed"
        except OSError as error:
            return f"{name}: {error.strerror}"
    return None


def _read(folder: Path) -> dict[str, _Facts | None] | None:
    try:
        return _LISTING.validate_python(json.loads((folder / NAME).read_bytes()))
    except (OSError, ValueError):
        return None


def _checksum(path: str) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(2**20):
            check_stop()
            checksum = zlib.crc32(block, checksum)
    return checksum
