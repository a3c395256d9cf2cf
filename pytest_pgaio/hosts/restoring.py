"""Making a used copy of a cluster like its source again, which is far quicker than copying it."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def restore(source: Path, copy: Path) -> Iterator[Path]:
    """Yields what it had to copy. A copy has its source's time until something writes to it."""
    used = {entry.name: entry for entry in os.scandir(copy)}
    for original in os.scandir(source):
        entry, target = used.pop(original.name, None), copy / original.name
        if entry and _is_folder(entry) and _is_folder(original):
            yield from restore(Path(original), target)
        elif not entry or _state(entry) != _state(original):
            if entry:
                remove(entry)
            if _is_folder(original):
                shutil.copytree(original, target, symlinks=True)
            else:
                shutil.copy2(original, target, follow_symlinks=False)
            yield target
    for entry in used.values():
        remove(entry)


def remove(entry: os.DirEntry[str]) -> None:
    if _is_folder(entry):
        shutil.rmtree(entry)
    else:
        os.unlink(entry)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False)


def _state(entry: os.DirEntry[str]) -> tuple[int, int, int]:
    found = entry.stat(follow_symlinks=False)
    return found.st_mode, found.st_size, found.st_mtime_ns
