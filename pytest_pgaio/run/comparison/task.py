"""One cell's task. A fault ends that cell and becomes part of its record; the others go on."""

from dataclasses import dataclass, replace
from typing import Any

from ...record.comparison import DATA_MB, KIND
from ...servers import statistics
from ...servers.base import Server
from ...servers.host import Host, Variant
from ...servers.tables import noting_writes, user_tables
from ...verdict.policy import Policy
from ...workloads.base import Workload
from ...workloads.pgbench_script import PgbenchScript
from ...workloads.sql_file import SqlFile
from ..task import Label, Task
from .grid import Cell
from .precision import PrecisionExperiment

SAMPLE_SECONDS = 0.2
"""A pgbench script's samples last about this long. Many short ones average noise out best."""
COUNTED_SECONDS = 0.025
"""So much of a pgbench script is counted, which takes far longer than timing it."""


@dataclass(frozen=True)
class Fitted:
    """A cell's workload, after a first run has shown what it reads and how fast it is."""

    timed: Workload
    counted: Workload
    """It does the same work under every variant, however fast that is."""
    megabytes: int
    """Of its tables and indexes."""


class CellTask(Task):
    experiment: PrecisionExperiment | None

    def __init__(self, cell: Cell, host: Host, *, precision: float, error: float) -> None:
        super().__init__(Label(cell.name, cell.name, KIND), host, Policy())
        self.cell = cell
        self.fitted = Fitted(cell.workload, cell.workload, 0)
        self._precision = precision
        self._error = error

    def start(self) -> PrecisionExperiment:
        cell = self.cell
        self.fitted = _fit(self.host, cell.workload, cell.variants(cell.workload)[0])
        variants = cell.variants(self.fitted.timed)
        return PrecisionExperiment(
            self.host, variants, cell.pairs, precision=self._precision, error=self._error
        )

    def facts(self) -> dict[str, Any]:
        workload = self.fitted.timed
        parameters = workload.parameters() | {DATA_MB: self.fitted.megabytes}
        return {"parameters": parameters, "unit": workload.unit}


def _fit(host: Host, workload: Workload, variant: Variant) -> Fitted:
    with host.serving(variant) as server:
        tables = user_tables(server)
        if isinstance(workload, SqlFile):
            tables = _tables_read(server, workload, tables)
            megabytes = _megabytes(server, tables)
            data = replace(workload.data, megabytes=megabytes)
            timed = replace(workload, data=data, reads=tables)
            return Fitted(timed, timed, megabytes)
        megabytes = _megabytes(server, tables)
        if isinstance(workload, PgbenchScript):
            rate = _rate(server, workload)
            script = replace(workload, data=replace(workload.data, megabytes=megabytes))
            sampled, counted = (
                replace(script, transactions=script.clients * max(1, round(seconds * rate)))
                for seconds in (SAMPLE_SECONDS, COUNTED_SECONDS)
            )
            return Fitted(sampled if script.transactions else script, counted, megabytes)
    return Fitted(workload, workload, megabytes)


def _tables_read(server: Server, workload: SqlFile, tables: tuple[str, ...]) -> tuple[str, ...]:
    before = statistics.table_blocks(server, tables)
    with noting_writes(server):
        workload.execute(server)
    after = statistics.table_blocks(server, tables)
    return tuple(name for name in before if after.get(name) != before[name])


def _rate(server: Server, script: PgbenchScript) -> float:
    """Transactions a second for each client, from a run that is long enough to tell."""
    each = 1
    while True:
        transactions = each * script.clients
        seconds = transactions * replace(script, transactions=transactions).run(server).cost
        if seconds > SAMPLE_SECONDS / 3:
            return each / seconds
        each = round(each * SAMPLE_SECONDS / seconds / 1.5)


def _megabytes(server: Server, tables: tuple[str, ...]) -> int:
    ((size,),) = server.sql(
        "SELECT coalesce(sum(pg_total_relation_size(to_regclass(name))), 0)"
        " FROM unnest(%s::text[]) name",
        [list(tables)],
    )
    return -(-int(size) // 2**20)
