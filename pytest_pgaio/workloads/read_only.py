"""sysbench's oltp_read_only, through pgbench or through sysbench itself."""

import re
import shutil
from dataclasses import dataclass

from ..servers.base import Server
from ..system.errors import PgaioError, Unavailable, tail
from . import pgbench
from .base import Dataset, Sample, Workload, size
from .pgbench import NUMBER, number

POINT_SELECTS = 10
RANGE_QUERIES = (
    "SELECT c FROM {} WHERE id BETWEEN :low AND :high",
    "SELECT SUM(k) FROM {} WHERE id BETWEEN :low AND :high",
    "SELECT c FROM {} WHERE id BETWEEN :low AND :high ORDER BY c",
    "SELECT DISTINCT c FROM {} WHERE id BETWEEN :low AND :high ORDER BY c",
)
QUERIES = POINT_SELECTS + len(RANGE_QUERIES) + 2  # sysbench counts BEGIN and COMMIT.


@dataclass(frozen=True)
class ReadOnly(Workload):
    clients: int = 10
    range_size: int = 100
    sysbench: bool = False
    tables: int = size("read_only_tables")
    rows: int = size("read_only_rows")
    buffers_mb: int = size("read_only_buffers_mb")
    transactions: int = size("read_only_transactions")
    duration: int = size("read_only_seconds")
    warmup: int = size("read_only_warmup")

    unit = "qps"
    round_trips = QUERIES

    def dataset(self) -> Dataset:
        statements = (
            f"CREATE TABLE sbtest{n} (id integer PRIMARY KEY, k integer NOT NULL,"
            " c char(120) NOT NULL, pad char(60) NOT NULL);"
            f" INSERT INTO sbtest{n} SELECT i, 1 + floor(random() * {self.rows}),"
            " rpad('', 119, md5(random()::text)), rpad('', 59, md5(random()::text))"
            f" FROM generate_series(1, {self.rows}) i; CREATE INDEX ON sbtest{n} (k);"
            for n in range(1, self.tables + 1)
        )
        megabytes = self.tables * self.rows // 4000
        return Dataset("".join(statements), name=f"sbtest{self.tables}", megabytes=megabytes)

    def server_settings(self) -> dict[str, str]:
        study = {"effective_io_concurrency": "200", "work_mem": "64MB", "track_io_timing": "on"}
        buffers = {"shared_buffers": f"{self.buffers_mb}MB"}
        return study | buffers | pgbench.connections(self.clients)

    def code_paths(self) -> tuple[str, ...]:
        return ("index-cached",)

    def seconds(self) -> float:
        return self.warmup + (self.duration or self.transactions / 1000)

    def in_words(self) -> str:
        size = f"{self.tables} tables of {self.rows:,} rows, in ranges of {self.range_size:,}"
        return f"sysbench's oltp_read_only, with {self.clients} clients on {size}."

    def reset(self, server: Server) -> None:
        if self.warmup:
            self._drive(server, self.warmup)

    def run(self, server: Server) -> Sample:
        return self._drive(server, self.duration)

    def script(self, table: str) -> str:
        pick = f"\\set low random(1, {self.rows})\n"
        span = f"{pick}\\set high :low + {self.range_size - 1}\n"
        points = f"{pick}SELECT c FROM {table} WHERE id=:low;\n" * POINT_SELECTS
        ranges = "".join(f"{span}{query.format(table)};\n" for query in RANGE_QUERIES)
        return f"BEGIN;\n{points}{ranges}COMMIT;\n"

    def _drive(self, server: Server, seconds: int) -> Sample:
        # A transaction with large ranges takes some 40 times as long.
        transactions = max(self.clients, self.transactions * 250 // max(250, self.range_size))
        if self.sysbench:
            return self._sysbench(server, seconds, transactions)
        sample = pgbench.benchmark(
            server,
            "--protocol=prepared",
            clients=self.clients,
            seconds=seconds,
            transactions=transactions,
            scripts=[self.script(f"sbtest{n}") for n in range(1, self.tables + 1)],
        )
        sample.cost /= QUERIES
        sample.series = [tps * QUERIES for tps in sample.series]
        return sample

    def _sysbench(self, server: Server, seconds: int, transactions: int) -> Sample:
        if not (program := shutil.which("sysbench")):
            raise Unavailable("sysbench is not on PATH; run apt-get install sysbench")
        interval = pgbench.interval_of(seconds)
        options = {f"pgsql-{key}": value for key, value in server.address.items()} | {
            "db-driver": "pgsql",
            "tables": self.tables,
            "table-size": self.rows,
            "range-size": self.range_size,
            "threads": self.clients,
            "time": seconds,
            "events": 0 if seconds else transactions,
            "rand-type": "uniform",
            "rand-seed": 18,
            "percentile": 99,
            "report-interval": interval,
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        output = server.run_client([program, "oltp_read_only", *flags, "run"], {})
        return parse_sysbench(output).model_copy(update={"interval": interval})


def parse_sysbench(output: str) -> Sample:
    patterns = (
        rf"queries: +\d+ +\(({NUMBER}) per sec",
        r"ignored errors: +(\d+)",
        rf"avg: +({NUMBER})",
        rf"99th percentile: +({NUMBER})",
    )
    found = [number(match[1]) for pattern in patterns if (match := re.search(pattern, output))]
    if len(found) < len(patterns) or not found[0] or "FATAL" in output:
        raise PgaioError(f"sysbench did not print a throughput:\n{tail(output)}")
    qps, errors, mean, p99 = found
    if errors:
        raise PgaioError(f"sysbench had failed transactions:\n{tail(output, 30)}")
    return Sample(
        cost=1 / qps,
        metrics={"latency mean, ms": mean, "latency p99, ms": p99},
        series=[number(text) for text in re.findall(rf" qps: ({NUMBER})", output)],
    )
