"""Our own small libraries, which are preloaded into a server."""

import os
import shutil
from pathlib import Path

from ..system.cache import Cache
from ..system.process import run
from . import conda
from .build import digest_of

# Linked to no C library, since conda-forge's compiler has another than the server.
FLAGS = (
    *("-O1", "-g", "-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-fno-stack-protector"),
    *("-Wl,-Bsymbolic", "-Wl,-z,now"),
)
MACHINE_FLAGS = {"aarch64": ("-mno-outline-atomics",)}
"""An atomic operation stays in the function that makes it, where callgrind counts it."""


def compile_library(cache: Cache, source: Path, *flags: str) -> Path:
    """The library that is made from one C file, in a place that the servers' user can reach."""
    machine, name = os.uname().machine, f"{source.stem}.so"

    def make(entry: Path) -> None:
        compiler = shutil.which("cc") or conda.package(cache, "gcc") / "bin" / "gcc"
        run([compiler, *arguments(machine, source, entry / name), *flags])

    digest = digest_of([source, machine, *FLAGS, *flags])
    return cache.get("tools", f"{source.stem}-{digest}", make) / name


def arguments(machine: str, source: Path, library: Path) -> list[str | Path]:
    """What a compiler for `machine` is given."""
    return [*FLAGS, *MACHINE_FLAGS.get(machine, ()), "-o", library, source, "-lgcc"]
