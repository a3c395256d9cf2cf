"""Workloads of many sessions: concurrent scans, and a new connection for every query."""

from dataclasses import dataclass

from ..servers.base import Server
from ..system.errors import PgaioError
from . import pgbench
from .base import Dataset, Sample, Workload, pgbench_data, size
from .scan import PAGES_PER_MB, ROWS_PER_PAGE, scan_data


@dataclass(frozen=True)
class ConcurrentScans(Workload):
    """Every client scans the same page-cached table, so I/O workers become the bottleneck."""

    clients: int = size("concurrent_clients")
    megabytes: int = size("scan_mb")

    unit = "scans/s"

    def dataset(self) -> Dataset:
        return scan_data(self.megabytes)

    def server_settings(self) -> dict[str, str]:
        return {"shared_buffers": "128MB", **pgbench.connections(self.clients)}

    def code_paths(self) -> tuple[str, ...]:
        return ("seq-wide-cached", "blank-scan", "two-sessions")

    def seconds(self) -> float:
        return self.clients * self.megabytes / 4000

    def plan(self, server: Server) -> str:
        rows = server.sql("EXPLAIN (COSTS OFF) SELECT count(b) FROM scanned")
        return "\n".join(line for (line,) in rows)

    def in_words(self) -> str:
        return f"{self.clients} clients run SELECT count(b) FROM scanned, from the page cache."

    def reset(self, server: Server) -> None:
        server.set_cache("cached", ["scanned"])
        if "Seq Scan" not in (plan := self.plan(server)):
            raise PgaioError(f"expected 'Seq Scan' in the plan, got:\n{plan}")

    def run(self, server: Server) -> Sample:
        rows = self.megabytes * PAGES_PER_MB * ROWS_PER_PAGE
        # A wrong count divides by zero, which aborts pgbench.
        script = f"SELECT 1 / (count(b) = {rows})::int FROM scanned;\n"
        return pgbench.benchmark(
            server, clients=self.clients, transactions=self.clients, scripts=[script]
        )


@dataclass(frozen=True)
class ConnectionChurn(Workload):
    """`pgbench -S -C`: what a method costs each new backend."""

    connections: int = size("churn_connections")
    scale: int = size("pgbench_scale")
    max_connections: int | None = None
    """How many the server allows; 100 by default."""

    unit = "tps"

    def dataset(self) -> Dataset:
        return pgbench_data(self.scale)

    def server_settings(self) -> dict[str, str]:
        # io_uring has a ring for each possible backend, and that is the cost in question.
        return {"max_connections": str(self.max_connections or 100)}

    def code_paths(self) -> tuple[str, ...]:
        """That path's server allows few connections, so it cannot show what many cost."""
        return () if self.max_connections else ("connect",)

    def seconds(self) -> float:
        return self.connections / 400

    def in_words(self) -> str:
        return f"pgbench -S -C -c 2, at scale {self.scale}."

    def run(self, server: Server) -> Sample:
        options = ("--select-only", "--connect")
        return pgbench.benchmark(server, *options, clients=2, transactions=self.connections)
