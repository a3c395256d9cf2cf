"""fio reading a page-cached file through io_uring, inline or handed to kernel threads."""

import json
import os
import random
import sys
from dataclasses import dataclass

from ..system import pagecache
from ..system.errors import PgaioError, Unavailable, tail
from ..system.workspace import Workspace
from .base import Sample, Standalone, size


@dataclass(frozen=True)
class FioRead(Standalone):
    blocks: int = 16
    """Blocks of 8 kB in each read."""
    depth: int = 16
    force_async: bool = False
    megabytes: int = size("fio_mb")
    milliseconds: int = size("fio_milliseconds")

    unit = "GiB/s"

    def seconds(self) -> float:
        return 0.2 + self.milliseconds / 1000

    def scratch_megabytes(self) -> int:
        return self.megabytes

    def run_alone(self, workspace: Workspace, program: str, timeout: float) -> Sample:
        if sys.platform != "linux":
            raise Unavailable("io_uring needs Linux")
        path = workspace.path / f"fio-{self.megabytes}"
        if not path.exists():
            megabyte = random.Random(18).randbytes(2**20)
            with path.with_suffix(".new").open("wb") as file:
                file.writelines(megabyte for _ in range(self.megabytes))
                os.fsync(file.fileno())
            path.with_suffix(".new").rename(path)
        pagecache.warm([path])
        options = {
            "name": "threshold",
            "filename": path.name,
            "ioengine": "io_uring",
            "rw": "read",
            "bs": self.blocks * 8192,
            "iodepth": self.depth,
            "force_async": int(self.force_async),
            "invalidate": 0,
            "time_based": 1,
            "thread": 1,
            "disk_util": 0,
            "clocksource": "clock_gettime",  # The default spends 0.1 s calibrating.
            "runtime": f"{self.milliseconds}ms",
            "output-format": "json",
        }
        if self.one_core:
            options["cpus_allowed"] = max(os.sched_getaffinity(0))
        flags = [f"--{name}={value}" for name, value in options.items()]
        return parse_fio(workspace.run([program, *flags], timeout=timeout))


def parse_fio(output: str) -> Sample:
    try:
        # Warnings may come before the JSON.
        (job,) = json.loads(output[output.index("{") :])["jobs"]
        if job["error"]:
            raise ValueError
        latency = {"latency mean, ms": job["read"]["lat_ns"]["mean"] / 1e6}
        return Sample(cost=2**30 / job["read"]["bw_bytes"], metrics=latency)
    except (ValueError, LookupError, TypeError, ArithmeticError):
        raise PgaioError(f"fio did not print a bandwidth:\n{tail(output)}") from None
