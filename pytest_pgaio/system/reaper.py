"""Clears up after a run. As a program, it waits for the run to die and then does so."""

import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from . import undo
from .process import is_alive as is_alive

MARKER = "PYTEST_PGAIO_RUN"
"""Set to the run's folder in the environment of each program that a run starts."""


def processes_in(folder: Path) -> list[psutil.Process]:
    """Our processes that work in `folder`. A shell that someone has opened there is not ours."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            # Backends overwrite their environment with their title, so they go by name.
            if Path(process.cwd()).is_relative_to(folder) and (
                process.name() == "postgres" or MARKER in process.environ()
            ):
                found.append(process)
    return found


def end_processes(folder: Path) -> None:
    """An immediate shutdown lets a server free its shared memory; whatever is left is killed."""
    segments: set[tuple[str, str]] = set()
    for patience in (1.5, 2, 2):
        if not (processes := processes_in(folder)):
            break
        for process in processes:
            # A delayed disk ends with the run, and its pid files can then no longer be read.
            segments |= _attached_segments(process.pid)
            with suppress(psutil.Error):
                gentle = patience < 2 and process.name() == "postgres"
                process.send_signal(signal.SIGQUIT if gentle else signal.SIGKILL)
                process.resume()  # It may be frozen.
        deadline = time.monotonic() + patience
        while any(map(is_alive, processes)) and time.monotonic() < deadline:
            time.sleep(0.01)
    for pidfile in (*folder.glob("data/postmaster.pid"), *folder.glob("*/data/postmaster.pid")):
        with suppress(OSError, IndexError):
            lines = pidfile.read_text(errors="replace").splitlines()
            segments.add((lines[6].split()[1], lines[0]))
    _free_shared_memory(segments)


def end_run(folder: Path) -> None:
    end_processes(folder)
    undo.remove_cgroups(folder)


def remove_run(folder: Path) -> None:
    end_run(folder)
    # Twice, since a program under sudo is not ours to end, and may mount until its folder is gone.
    for _ in range(2):
        undo.unmount(folder)
        with suppress(OSError):
            for child in folder.iterdir():
                shutil.rmtree(child, ignore_errors=True)
    # The lock goes last: a folder without one is never swept.
    if not undo.mounts_in(folder):
        shutil.rmtree(folder, ignore_errors=True)


def _attached_segments(pid: int) -> set[tuple[str, str]]:
    with suppress(OSError):
        maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
        return {(segment, str(pid)) for segment in re.findall(r" (\d+) +/SYSV", maps)}
    return set()


def _free_shared_memory(segments: set[tuple[str, str]]) -> None:
    """A killed postmaster leaves its System V segment. Each is given with its creator's id."""
    with suppress(OSError):
        for row in Path("/proc/sysvipc/shm").read_text().splitlines():
            _, segment, _, _, creator, *_ = row.split()
            if (segment, creator) in segments:
                subprocess.run(["ipcrm", "-m", segment], capture_output=True)


if __name__ == "__main__":
    sys.stdin.buffer.read()  # Ends when the run closes the pipe, or is killed.
    for argument in sys.argv[1:]:
        remove_run(Path(argument))
