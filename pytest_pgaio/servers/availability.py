"""Why a method does not start, and the remedy."""

import ctypes
import os
import re
import resource
from contextlib import suppress
from pathlib import Path

SYSCTL = Path("/proc/sys/kernel/io_uring_disabled")
NO_LOCKED_MEMORY = "io_uring queue: Cannot allocate memory"
# The second is said when the rings fit, and leave too few files for anything else.
_NO_FILES = "io_uring queue: Too many open files|insufficient file descriptors"
IO_URING_SETUP = 425


def raise_soft_limits() -> None:
    """io_uring takes a file and locked memory for each possible backend. Servers inherit these."""
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_MEMLOCK):
        _, hard = resource.getrlimit(limit)
        with suppress(ValueError):  # macOS reports a hard limit that it does not grant.
            resource.setrlimit(limit, (hard, hard))


def is_over_a_limit(log: str) -> bool:
    refusals = f"{_NO_FILES}|{NO_LOCKED_MEMORY}|could not create semaphores"
    return re.search(refusals, log) is not None


def io_uring_cause(log: str, sysctl: Path = SYSCTL) -> str | None:
    """None for any other fault, such as asking for a ring that no kernel would give."""
    if 'invalid value for parameter "io_method"' in log:
        return "this build has no liburing; rebuild with -Dliburing=enabled or --with-liburing"
    if re.search(_NO_FILES, log):
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return f"the open-file limit of {limit} is too low for its rings; raise ulimit -n"
    if not (refusal := re.search(r"could not setup io_uring queue: (.*)", log)):
        return None
    said = refusal[1].strip()
    if said.startswith("Cannot allocate memory"):
        limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] // 1024
        return f"the locked-memory limit of {limit} kB is too low for its rings; raise ulimit -l"
    with suppress(OSError):
        if (value := sysctl.read_text().strip()) != "0":
            return f"kernel.io_uring_disabled is {value}; run sysctl -w kernel.io_uring_disabled=0"
    if said.startswith(("Operation not permitted", "Function not implemented")):
        return (
            f"the kernel says {said!r}: it lacks io_uring or a seccomp filter blocks it, as "
            "Docker's default one does; start the container with --security-opt seccomp=unconfined"
        )
    return None if _kernel_gives_a_ring() else f"the kernel says {said!r}"


def _kernel_gives_a_ring() -> bool:
    parameters = ctypes.create_string_buffer(120)
    ring = ctypes.CDLL(None).syscall(IO_URING_SETUP, 1, parameters)
    if ring >= 0:
        os.close(ring)
    return bool(ring >= 0)
