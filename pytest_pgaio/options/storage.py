"""What can be asked of a disk: latency, a storage class and a memory cap."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..system.errors import PgaioError, unknown


@dataclass(frozen=True)
class Storage:
    name: str
    iops: int | None = None
    mbps: int | None = None
    latency: float = 0


@dataclass(frozen=True)
class DiskSpec:
    latency: float = 0
    """Seconds to add to each read."""
    storage: Storage | None = None
    memory_mb: int | None = None
    cgroup: Path | None = None
    """Where to make the cgroups for the limits."""

    def __str__(self) -> str:
        """As it stands in the testbed; empty for the plain disk."""
        parts = []
        if self.storage:
            parts.append(f"storage {self.storage.name}")
        if self.memory_mb:
            parts.append(f"memory {self.memory_mb} MB")
        if self.latency:
            parts.append(f"latency {latency_text(self.latency)}")
        return ", ".join(parts)


CLASSES = {
    storage.name: storage
    for storage in (
        Storage("gp2-spent", 120),
        Storage("gp3", 3_000, 125),
        Storage("gp3-10k", 10_000, 500),
        Storage("gp3-12k", 12_000, 500),
        Storage("io2", 16_000),
        # docs/disks.md gives the source of these figures.
        Storage("ebs-gp3", 3_000, 125, latency=0.001),
        Storage("ebs-io2", 16_000, 4_000, latency=0.0005),
    )
}


def parse_storage(text: str) -> Storage:
    """A class by name, or custom limits such as `iops=500,mbps=20`."""
    text = re.sub(r"\s", "", text.lower())
    if "=" not in text:
        if text not in CLASSES:
            raise unknown("storage class", text, CLASSES)
        return CLASSES[text]
    limits = {}
    for part in text.split(","):
        if not (limit := re.fullmatch(r"(iops|mbps)=([1-9][0-9]{0,8})", part)):
            raise PgaioError(f"bad storage limit {part!r}; expected iops=N or mbps=N, N above 0")
        limits[limit[1]] = int(limit[2])
    return Storage(text, limits.get("iops"), limits.get("mbps"))


def parse_latency(text: str) -> float:
    """Seconds, from a time such as `1ms` or `500us`. Zero asks for no delay."""
    # Both the micro sign and the Greek letter are typed for it.
    units = {"us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1}
    time = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*(\w*)", text.strip().lower())
    if time and not float(time[1]) and time[2] in ("", *units):
        return 0
    if not time or time[2] not in units:
        raise PgaioError(f"bad latency {text!r}; expected a time with a unit, such as 1ms or 500us")
    if not 0.0001 <= (seconds := round(float(time[1]) * units[time[2]], 6)) <= 0.1:
        raise PgaioError(f"a latency of {text} is out of range; expected 0, or 100us to 100ms")
    return seconds


def latency_text(seconds: float) -> str:
    return f"{seconds * 1e3:g}ms"
