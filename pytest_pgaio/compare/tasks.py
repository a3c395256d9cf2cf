"""The workloads of a comparison, each with the name that its table has."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..options.profiles import Size
from ..servers import statistics
from ..servers.host import Host, Variant
from ..servers.tables import noting_writes, user_tables
from ..system.errors import PgaioError
from ..workloads.base import Dataset, Workload, pgbench_data
from ..workloads.pgbench_script import PgbenchScript
from ..workloads.scan import Scan
from ..workloads.sql_file import SqlFile
from ..workloads.tpcb import Tpcb

SAMPLE_SECONDS = 0.2
"""A pgbench script's samples last about this long. Many short ones average noise out best."""


class Task(NamedTuple):
    name: str
    workload: Workload


def usual_tasks(scans: Sequence[tuple[str, str]], sizes: Mapping[str, Size]) -> list[Task]:
    """These scans of the suite, each a kind and a cache state, and its short transactions."""
    workloads: dict[str, Workload] = {
        f"scan[{kind}-{cache}]": Scan(kind, cache=cache) for kind, cache in scans
    }
    workloads["tpcb[2]"] = Tpcb(2)
    return [Task(name, workload.sized(sizes)) for name, workload in workloads.items()]


def own_tasks(
    queries: Sequence[Path],
    scripts: Sequence[Path],
    setup: Path | None,
    sizes: Mapping[str, Size],
    *,
    cache: str,
    clients: int,
    same_answer: bool,
) -> list[Task]:
    """Without a set-up file, they run on pgbench's tables."""
    if setup and not (queries or scripts):
        raise PgaioError("--setup gives only the data; add --sql or --pgbench to run on it")
    scale = sizes["pgbench_scale"]
    assert isinstance(scale, int)
    data = Dataset.from_file(setup) if setup else pgbench_data(scale)
    workloads: dict[Path, Workload] = {
        path: SqlFile.read(path, data, cache=cache, same_answer=same_answer) for path in queries
    }
    workloads |= {path: PgbenchScript(path, data, clients, cache=cache) for path in scripts}
    names = [path.name for path in workloads]
    return [
        Task(path.name if names.count(path.name) == 1 else str(path), workload)
        for path, workload in workloads.items()
    ]


def fitted(host: Host, variant: Variant) -> tuple[Workload, int]:
    """The workload, and the megabytes of its tables and indexes.

    A user's workload is run once, to learn which tables it reads and how fast it is.
    """
    workload = variant.workload
    own = isinstance(workload, SqlFile | PgbenchScript)
    with host.serving(variant) as server:
        tables = user_tables(server)
        if isinstance(workload, SqlFile):
            before = statistics.table_blocks(server, tables)
            with noting_writes(server):
                workload.execute(server)
            after = statistics.table_blocks(server, tables)
            tables = tuple(name for name in before if after.get(name) != before[name])
            workload = dataclasses.replace(workload, reads=tables)
        elif isinstance(workload, PgbenchScript):
            count = round(SAMPLE_SECONDS / workload.run(server).cost)
            workload = dataclasses.replace(workload, transactions=max(count, workload.clients))
        ((size,),) = server.sql(
            "SELECT coalesce(sum(pg_total_relation_size(to_regclass(name))), 0)"
            " FROM unnest(%s::text[]) name",
            [list(tables)],
        )
    megabytes = -(-int(size) // 2**20)
    if own:
        data = dataclasses.replace(workload.dataset(), megabytes=megabytes)
        workload = dataclasses.replace(workload, data=data)  # type: ignore[call-arg]
    return workload, megabytes
