"""What kind of machine this is, and how noisy it was."""

import os
import platform
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from ..errors import PgaioError
from ..server.cgroup import block_device
from ..server.workspace import filesystem
from .record import Machine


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
    started, cpu, stalls = time.monotonic(), psutil.cpu_times(), _stalls()

    def noise() -> dict[str, float]:
        now, elapsed = psutil.cpu_times(), time.monotonic() - started
        stolen = getattr(now, "steal", 0) - getattr(cpu, "steal", 0)
        shares = {"CPU steal": stolen / (sum(now) - sum(cpu) or 1)}
        return shares | {
            name: (total - stalls[name]) / elapsed for name, total in _stalls().items()
        }

    return noise


def background_load(seconds: float = 0.3) -> float:
    """The share of all cores that is busy while we do nothing."""
    return psutil.cpu_percent(seconds) / 100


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
        device = Path("/sys/dev/block", block_device(path)).resolve()
        for prefix, kind in (("nvme", "NVMe"), ("vd", "a virtual disk"), ("xvd", "a virtual disk")):
            if device.name.startswith(prefix):
                return kind
        spins = (device / "queue" / "rotational").read_text().strip() == "1"
        return "a rotating disk" if spins else "an SSD"
    return "no block device"
