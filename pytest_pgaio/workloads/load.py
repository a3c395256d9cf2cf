"""`pgbench -i`, with its phases."""

import re
import time
from dataclasses import dataclass

from ..servers.base import Server
from ..system.errors import PgaioError, tail
from .base import Dataset, Sample, Workload, size


@dataclass(frozen=True)
class PgbenchLoad(Workload):
    scale: int = size("load_scale")
    buffers_mb: int = size("pgbench_buffers_mb")

    writes = True
    restores = True

    def dataset(self) -> Dataset:
        return Dataset(name="load", megabytes=0)

    def server_settings(self) -> dict[str, str]:
        return {"shared_buffers": f"{self.buffers_mb}MB"}

    def code_paths(self) -> tuple[str, ...]:
        return ("copy", "vacuum", "create-index")

    def seconds(self) -> float:
        return 0.15 * self.scale

    def scratch_megabytes(self) -> int:
        return 30 * self.scale

    def in_words(self) -> str:
        return f"pgbench -i -s {self.scale}."

    def reset(self, server: Server) -> None:
        server.sql(
            "DROP TABLE IF EXISTS"
            " pgbench_accounts, pgbench_branches, pgbench_history, pgbench_tellers"
        )
        server.flush()

    def run(self, server: Server) -> Sample:
        # pgbench prints hundredths of a second, which is too coarse for a small scale.
        started = time.perf_counter()
        output = server.pgbench("--initialize", "--quiet", f"--scale={self.scale}")
        seconds = time.perf_counter() - started
        phases = parse_phases(output)
        (rows,) = server.sql("SELECT count(*) FROM pgbench_accounts")[0]
        if rows != self.scale * 100_000:
            raise PgaioError(f"pgbench loaded {rows} accounts, expected {self.scale * 100_000}")
        return Sample(cost=seconds, phases=phases)


def parse_phases(output: str) -> dict[str, float]:
    done = re.search(r"^done in \d+[.,]\d+ s \((.*)\)\.$", output, re.MULTILINE)
    phases = re.findall(r"([a-z][a-z -]*) (\d+[.,]\d+) s", done[1]) if done else []
    if not phases:
        raise PgaioError(f"pgbench -i did not print its phases:\n{tail(output)}")
    return {name: float(seconds.replace(",", ".")) for name, seconds in phases}
