"""What kind of machine this is, and how noisy it was."""

import os
import platform
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ..disks import slow_file
from ..disks.plain import block_device
from ..record.gate import OTHERS, STEAL
from ..record.run_record import Machine
from ..system.errors import PgaioError
from ..system.workspace import filesystem


def describe(data: Path, testbed: str | None, limits: str | None) -> Machine:
    """The testbed never depends on the host's name or the clock speed of the moment."""
    cpu = _cpu()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    storage = f"{filesystem(data)} on {_disk_kind(data)}"
    name = testbed or f"{cpu}, {cores} cores, {storage}"
    return Machine(
        cpu=cpu,
        cores=cores or 1,
        memory_mb=psutil.virtual_memory().total // 2**20,
        kernel=f"{platform.system()} {platform.release()}",
        storage=storage,
        testbed=f"{name}, {limits}" if limits else name,
    )


def watch_noise() -> Callable[[], dict[str, float]]:
    """Returns a function that gives the machine's noise from now until it is called."""
    started, cpu, stalls, others = time.monotonic(), psutil.cpu_times(), _stalls(), _others()

    def noise() -> dict[str, float]:
        now, elapsed = psutil.cpu_times(), time.monotonic() - started
        capacity = elapsed * (os.cpu_count() or 1)
        used = cpu_between(others, _others())
        return {
            STEAL: (getattr(now, "steal", 0) - getattr(cpu, "steal", 0)) / capacity,
            OTHERS: min(1, used / capacity),
            **{name: (total - stalls[name]) / elapsed for name, total in _stalls().items()},
        }

    return noise


class Usage(NamedTuple):
    parent: int
    seconds: float
    """Of CPU, with those of the children that it has reaped."""


def cpu_between(before: Mapping[int, Usage], after: Mapping[int, Usage]) -> float:
    """A process that ends hands the seconds of its whole life to its parent, which are no news."""
    known = dict.fromkeys(after, 0.0)
    for pid, usage in before.items():
        heir = pid
        while heir in before and heir not in after:
            heir = before[heir].parent
        if heir in known:
            known[heir] += usage.seconds
    return sum(max(0, usage.seconds - known[pid]) for pid, usage in after.items())


def _others() -> dict[int, Usage]:
    """Every other program. None of our servers runs between samples."""
    ancestors = {1, *(parent.pid for parent in psutil.Process().parents())}
    used = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            times = process.cpu_times()
            # Kernel threads and zombies have no command line, and may have worked for us.
            command = process.cmdline()
            if process.pid != os.getpid() and command and slow_file.__file__ not in command:
                # An ancestor reaps our servers, so its children's time is ours.
                reaped = 0 if process.pid in ancestors else times[2] + times[3]
                used[process.pid] = Usage(process.ppid(), times.user + times.system + reaped)
    return used


def _stalls() -> dict[str, float]:
    totals = {}
    for name, label in (("cpu", "CPU pressure"), ("io", "I/O pressure")):
        with suppress(OSError, IndexError):
            text = Path("/proc/pressure", name).read_text()
            totals[label] = int(re.findall(r"total=(\d+)", text)[0]) / 1e6
    return totals


def _cpu() -> str:
    fields: dict[str, str] = {}
    with suppress(OSError):
        fields = dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
    name = re.sub(r"\s*(CPU)?\s*@.*", "", fields.get("model name", platform.machine()))
    # Hypervisors give one name to several generations.
    numbers = [fields[key] for key in ("cpu family", "model", "CPU part") if key in fields]
    return " ".join([*name.split(), "/".join(numbers)]).strip()


def _disk_kind(path: Path) -> str:
    with suppress(PgaioError, OSError):
        device = block_device(path)
        for prefix, kind in (("nvme", "NVMe"), ("vd", "a virtual disk"), ("xvd", "a virtual disk")):
            if device.name.startswith(prefix):
                return kind
        spins = (device / "queue" / "rotational").read_text().strip() == "1"
        return "a rotating disk" if spins else "an SSD"
    return "no block device"
