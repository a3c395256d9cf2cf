"""pgbench's TPC-B, as a throughput or as a series that may collapse."""

from dataclasses import dataclass, replace

from ..options.storage import DiskSpec, Storage, parse_storage
from ..servers import statistics
from ..servers.base import Server
from ..servers.local import as_local
from ..system.errors import Unavailable
from . import pgbench
from .base import Dataset, Sample, Workload, pgbench_data, size

TABLES = ("pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history")


@dataclass(frozen=True)
class Tpcb(Workload):
    clients: int = 2
    scale: int = size("pgbench_scale")
    buffers_mb: int = size("pgbench_buffers_mb")
    transactions: int = size("tpcb_transactions")
    duration: int = size("tpcb_seconds")

    writes = True
    restores = True
    unit = "tps"
    round_trips = 7

    def dataset(self) -> Dataset:
        return pgbench_data(self.scale)

    def server_settings(self) -> dict[str, str]:
        return {"shared_buffers": f"{self.buffers_mb}MB", **pgbench.connections(self.clients)}

    def code_paths(self) -> tuple[str, ...]:
        return ("tpcb", "index-cached")

    def seconds(self) -> float:
        return self.duration or self.transactions / 2000

    def scratch_megabytes(self) -> int:
        return min(8192, 100 + 30 * self.duration)

    def in_words(self) -> str:
        return f"pgbench -c {self.clients}, at scale {self.scale}."

    def reset(self, server: Server) -> None:
        server.sql("TRUNCATE pgbench_history")
        server.sql("VACUUM pgbench_branches, pgbench_tellers")
        server.flush()

    def run(self, server: Server) -> Sample:
        blocks = statistics.table_blocks(server, TABLES)
        sample = pgbench.benchmark(
            server,
            f"--scale={self.scale}",
            clients=self.clients,
            seconds=self.duration,
            transactions=self.transactions,
        )
        sample.metrics |= statistics.hit_ratios(blocks, statistics.table_blocks(server, TABLES))
        return sample


@dataclass(frozen=True)
class SustainedTpcb(Tpcb):
    clients: int = 20
    duration: int = size("sustained_seconds")
    credit_ends: str | None = None
    """A storage class that takes over halfway, as when a volume's burst credit runs out."""

    def disk_spec(self, usual: DiskSpec) -> DiskSpec:
        spec = super().disk_spec(usual)
        if self.credit_ends and not spec.storage:
            return replace(spec, storage=Storage("unlimited"), cgroup=usual.cgroup)
        return spec

    def run(self, server: Server) -> Sample:
        if not self.credit_ends:
            return super().run(server)
        local = as_local(server, "a limit on storage")
        disk = local.launch.disk
        if not disk:
            raise Unavailable("this server's disk has no limits to change")
        with disk.limited_after(self.duration / 2, local.data, parse_storage(self.credit_ends)):
            return super().run(server)
