"""Putting files into the kernel's page cache, or out of it, and checking that it took."""

import ctypes
import mmap
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .errors import PgaioError, Unavailable
from .workspace import MEMORY_FILESYSTEMS, filesystem

TOLERANCE = 0.02


def drop(files: Sequence[Path]) -> None:
    if sys.platform != "linux":
        raise Unavailable("cold reads need Linux")
    for _ in range(3):
        for path in files:
            with path.open("rb") as file:
                os.fdatasync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if (share := resident(files)) <= TOLERANCE:
            return
        if (kind := filesystem(files[0])) in MEMORY_FILESYSTEMS:
            raise Unavailable(
                f"the data is on {kind}, which cannot be cold; give --pgaio-datadir on a disk"
            )
    raise PgaioError(
        f"{share:.0%} of the data stayed in the page cache, so the read would not be cold; "
        "give --pgaio-datadir on another file system"
    )


def warm(files: Sequence[Path]) -> None:
    files = [path for path in files if path.stat().st_size]
    if not files or (sys.platform == "linux" and resident(files) == 1):
        return
    buffer = bytearray(2**20)
    for path in files:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    if sys.platform == "linux" and (share := resident(files)) < 1 - TOLERANCE:
        raise Unavailable(
            f"only {share:.0%} of the data fits in the page cache; use a smaller size"
        )


def resident(files: Sequence[Path]) -> float:
    """The share of the files' pages that is in the page cache, by mincore(2)."""
    libc = ctypes.CDLL(None, use_errno=True)
    present = total = 0
    for path in files:
        if not (size := path.stat().st_size):
            continue
        vector = ctypes.create_string_buffer(-(-size // mmap.PAGESIZE))
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as view:
            address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(view)))
            if libc.mincore(address, ctypes.c_size_t(size), vector):
                raise OSError(ctypes.get_errno(), f"mincore failed on {path}")
        total += len(vector)
        present += len(vector) - vector.raw.count(0)
    return present / total if total else 0
