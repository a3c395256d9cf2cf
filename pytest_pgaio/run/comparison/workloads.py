"""The workloads of a comparison, each with the name that its table has."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ...options.profiles import Size
from ...system.errors import PgaioError
from ...workloads.base import Dataset, Workload, pgbench_data
from ...workloads.pgbench_script import PgbenchScript
from ...workloads.scan import Scan
from ...workloads.sql_file import SqlFile
from ...workloads.tpcb import Tpcb
from .grid import NamedWorkload


def usual_workloads(
    scans: Sequence[tuple[str, str]], sizes: Mapping[str, Size]
) -> list[NamedWorkload]:
    """These scans of the suite, each a kind and a cache state, and its short transactions."""
    workloads: dict[str, Workload] = {
        f"scan[{kind}-{cache}]": Scan(kind, cache=cache) for kind, cache in scans
    }
    workloads["tpcb[2]"] = Tpcb(2)
    return [NamedWorkload(name, workload.sized(sizes)) for name, workload in workloads.items()]


def own_workloads(
    queries: Sequence[Path],
    scripts: Sequence[Path],
    setup: Path | None,
    sizes: Mapping[str, Size],
    *,
    cache: str,
    clients: int,
    same_answer: bool,
) -> list[NamedWorkload]:
    """Without a set-up file, they run on pgbench's tables."""
    if setup and not (queries or scripts):
        raise PgaioError("--setup gives only the data; add --sql or --pgbench to run on it")
    scale = sizes["pgbench_scale"]
    assert isinstance(scale, int)
    data = Dataset.from_file(setup) if setup else pgbench_data(scale)
    workloads: dict[Path, Workload] = {
        path: SqlFile.read(path, data, cache=cache, same_answer=same_answer) for path in queries
    }
    workloads |= {
        path: PgbenchScript(path, data, clients, clients, cache=cache) for path in scripts
    }
    names = [path.name for path in workloads]
    return [
        NamedWorkload(path.name if names.count(path.name) == 1 else str(path), workload)
        for path, workload in workloads.items()
    ]
