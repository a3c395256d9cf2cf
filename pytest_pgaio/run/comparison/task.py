"""One cell's task. A fault ends that cell and becomes part of its record; the others go on."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ...hosts.host import Host, Variant
from ...record.comparison import DATA_MB, KIND
from ...servers import statistics
from ...servers.base import Server
from ...servers.overheard import Heard, overheard
from ...servers.tables import noting_writes, user_tables
from ...system.errors import BadFile, PgaioError
from ...verdict.policy import Policy
from ...workloads.base import Workload
from ...workloads.pgbench_script import PgbenchScript
from ...workloads.sql_file import SqlFile
from ..task import Label, Task
from .grid import Cell
from .plans import differing_plans
from .precision import PrecisionExperiment

SAMPLE_SECONDS = 0.2
"""A pgbench script's samples last about this long. Many short ones average noise out best."""
STARTS_A_SAMPLE = 5
"""They also last this many times what the clients lose at their start."""
WARMING_TRANSACTIONS = 10
"""A new backend loads its caches in the first, and makes a generic plan in the sixth."""
SLOW_SECONDS = 0.5
"""Beside a transaction that takes this long, warming does not matter."""
COUNTED_SECONDS = 0.025
"""So much of a pgbench script is counted, which takes far longer than timing it."""
MOST_CHECKED_ROWS = 1000
"""A larger answer is checked only once, since reading it takes us longer than the server."""
_REMEDIES = {
    r'relation "pgbench_\w+" does not exist': "--init '-s 10' makes pgbench's tables first",
    r'undefined variable|at or near ":"': "-D NAME=VALUE gives a variable its value",
}


@dataclass(frozen=True)
class Fitted:
    """A cell's workload, after a first run has shown what it reads and how fast it is."""

    timed: Workload
    counted: Workload | None
    """It does the same work under every variant, however fast that is."""
    megabytes: int
    """Of its tables and indexes."""
    checked: Workload | None = None
    """It gives the answer, where `timed` does not."""
    heard: Heard = field(default_factory=Heard)
    trial_seconds: float = 0


class CellTask(Task):
    experiment: PrecisionExperiment | None

    def __init__(self, cell: Cell, host: Host, *, precision: float, error: float) -> None:
        super().__init__(Label(cell.name, cell.name, KIND), host, Policy())
        self.cell = cell
        self.fitted = Fitted(cell.workload, None, 0)
        self.writes = False
        self._precision = precision
        self._error = error

    def start(self) -> PrecisionExperiment:
        """Each variant first runs the user's file alone, which shows its statements and plans."""
        found: dict[str, Fitted] = {}
        lacking: dict[str, list[str]] = {}
        for variant in self.cell.variants(self.cell.workload):
            with self.host.serving(variant) as server, _naming(variant, first=not found):
                dotted = (name for name in variant.workload.settings if "." in name)
                lacking[variant.name] = [name for name in dotted if server.setting(name) is None]
                found[variant.name] = _fit(
                    server, self.cell.workload, next(iter(found.values()), None)
                )
                self.writes |= self.cell.workload.writes or server.data_changed
        for name in set.intersection(*map(set, lacking.values())):
            raise BadFile(f"the extension {name.partition('.')[0]} has no setting {name}")
        statements = {name: tuple(fitted.heard.statements) for name, fitted in found.items()}
        self.cell = cell = replace(self.cell, statements=statements)
        self.fitted = min(found.values(), key=lambda fit: getattr(fit.timed, "transactions", 0))
        variants = cell.variants(self.fitted.timed)
        experiment = PrecisionExperiment(
            self.host, variants, cell.pairs, precision=self._precision, error=self._error
        )
        for name, plans in differing_plans({n: f.heard.plans for n, f in found.items()}).items():
            experiment.sides[name].plans = plans
        experiment.notes += [
            f"{name} runs without {', '.join(settings)}, which it does not have"
            for name, settings in lacking.items()
            if settings
        ]
        if isinstance(cell.workload, SqlFile) and len(set(statements.values())) > 1:
            experiment.notes.append("psql made other statements of the file for each variant")
        if self.fitted.checked:
            experiment.check_answers(cell.variants(self.fitted.checked))
        return experiment

    def facts(self) -> dict[str, Any]:
        workload = self.fitted.timed
        parameters = workload.parameters() | {DATA_MB: self.fitted.megabytes}
        return {"parameters": parameters, "unit": workload.unit}

    def recover(self, error: Exception) -> None:
        """The server's log only repeats an error that has a known remedy."""
        said = str(error).partition("\n  server log:")[0]
        for symptom, remedy in _REMEDIES.items():
            if re.search(symptom, said) and remedy.split()[0] not in said:
                error = PgaioError(f"{said}\n{remedy}")
        super().recover(error)


@contextmanager
def _naming(variant: Variant, *, first: bool) -> Iterator[None]:
    """Where another variant could run the file, the fault is not the file's alone."""
    try:
        yield
    except BadFile as error:
        raise (error if first else BadFile(f"under {variant.label}: {error}")) from None


def _fit(server: Server, workload: Workload, first: Fitted | None) -> Fitted:
    """`first` is that of the cell's first variant."""
    if isinstance(workload, SqlFile):
        return _fit_query(server, workload)
    if isinstance(workload, PgbenchScript):
        return _fit_script(server, workload, first)
    counted = None if getattr(workload, "duration", 0) else workload
    return Fitted(workload, counted, _megabytes(server, user_tables(server)))


def _fit_script(server: Server, script: PgbenchScript, first: Fitted | None) -> Fitted:
    """A variant that is far slower than the first sets the length of all samples."""
    fitted = first or _paced(server, script)
    assert isinstance(fitted.counted, PgbenchScript)
    is_quick = fitted.counted.transactions > script.clients
    few = WARMING_TRANSACTIONS * len(script.scripts) if is_quick else 1
    server.restore_data()
    with overheard(server) as heard:
        seconds = _trial(server, replace(script, clients=1), few)
    if first and seconds > 3 * first.trial_seconds:
        fitted = _paced(server, script)
    return replace(fitted, heard=heard, trial_seconds=seconds)


def _paced(server: Server, script: PgbenchScript) -> Fitted:
    server.restore_data()
    megabytes = _megabytes(server, user_tables(server))
    script = replace(script, data=replace(script.data, megabytes=megabytes))
    rate, start = pace(partial(_trial, server, script))
    sampled, counted = (
        replace(script, transactions=script.clients * max(1, round(t * rate)), duration=1, rate=0)
        for t in (max(SAMPLE_SECONDS, STARTS_A_SAMPLE * start), COUNTED_SECONDS)
    )
    return Fitted(sampled if script.transactions else script, counted, megabytes)


def _fit_query(server: Server, query: SqlFile) -> Fitted:
    tables = user_tables(server)
    before = statistics.table_blocks(server, tables)
    with noting_writes(server):
        heard, rows = query.play(server)
    after = statistics.table_blocks(server, tables)
    tables = tuple(name for name in before if after.get(name) != before[name])
    megabytes = _megabytes(server, tables)
    timed = replace(query, data=replace(query.data, megabytes=megabytes), reads=tables)
    checked = None
    if query.same_answer and rows > MOST_CHECKED_ROWS:
        checked, timed = replace(timed, duration=0), replace(timed, same_answer=False)
    return Fitted(timed, replace(timed, duration=0), megabytes, checked, heard)


def _trial(server: Server, script: PgbenchScript, each: int) -> float:
    """The seconds of a run in which every client makes `each` transactions."""
    server.restore_data()
    trial = replace(script, transactions=each * script.clients, rate=0)
    with noting_writes(server):
        return trial.transactions * trial.execute(server).cost


def pace(trial: Callable[[int], float]) -> tuple[float, float]:
    """A client's transactions a second once it is under way, and the seconds lost before that."""
    if (first := trial(1)) >= SLOW_SECONDS:
        return 1 / first, 0
    early, early_seconds = WARMING_TRANSACTIONS, trial(WARMING_TRANSACTIONS)
    each, seconds = early, early_seconds
    while seconds < 2 * early_seconds + SAMPLE_SECONDS / 3:
        each *= 3
        seconds = trial(each)
    rate = (each - early) / (seconds - early_seconds)
    return rate, max(0, early_seconds - early / rate)


def _megabytes(server: Server, tables: tuple[str, ...]) -> int:
    ((size,),) = server.sql(
        "SELECT coalesce(sum(pg_total_relation_size(to_regclass(name))), 0)"
        " FROM unnest(%s::text[]) name",
        [list(tables)],
    )
    return -(-int(size) // 2**20)
