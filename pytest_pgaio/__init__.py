"""Performance gates for PostgreSQL's asynchronous I/O. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .plugin.gates import CounterGate as CounterGate
    from .plugin.gates import Gate as Gate
    from .plugin.gates import InstructionGate as InstructionGate
    from .record.sample import Sample as Sample
    from .servers.base import Server as Server
    from .servers.settings import Setup as Setup
    from .verdict.judge import Judgement as Judgement
    from .verdict.judge import judge as judge
    from .workloads.base import Dataset as Dataset
    from .workloads.base import Workload as Workload
    from .workloads.checkpoint import Checkpoint as Checkpoint
    from .workloads.dead_rows import DeadRowVacuum as DeadRowVacuum
    from .workloads.fio import FioRead as FioRead
    from .workloads.full_scan import FullScan as FullScan
    from .workloads.load import PgbenchLoad as PgbenchLoad
    from .workloads.maintenance import Maintenance as Maintenance
    from .workloads.paths import CODE_PATHS as CODE_PATHS
    from .workloads.pgbench_script import PgbenchScript as PgbenchScript
    from .workloads.pool import PoolGrowth as PoolGrowth
    from .workloads.query import Query as Query
    from .workloads.read_only import ReadOnly as ReadOnly
    from .workloads.recovery import Recovery as Recovery
    from .workloads.scan import Scan as Scan
    from .workloads.sessions import ConcurrentScans as ConcurrentScans
    from .workloads.sessions import ConnectionChurn as ConnectionChurn
    from .workloads.shared_memory import SharedMemory as SharedMemory
    from .workloads.standby import Standby as Standby
    from .workloads.steps import SqlSteps as SqlSteps
    from .workloads.tpcb import SustainedTpcb as SustainedTpcb
    from .workloads.tpcb import Tpcb as Tpcb

# Every pytest run imports this package, so each name is loaded on first use.
_HOMES = {
    "CODE_PATHS": "workloads.paths",
    "Checkpoint": "workloads.checkpoint",
    "ConcurrentScans": "workloads.sessions",
    "ConnectionChurn": "workloads.sessions",
    "CounterGate": "plugin.gates",
    "Dataset": "workloads.base",
    "DeadRowVacuum": "workloads.dead_rows",
    "FioRead": "workloads.fio",
    "FullScan": "workloads.full_scan",
    "Gate": "plugin.gates",
    "InstructionGate": "plugin.gates",
    "Judgement": "verdict.judge",
    "Maintenance": "workloads.maintenance",
    "PgbenchLoad": "workloads.load",
    "PoolGrowth": "workloads.pool",
    "PgbenchScript": "workloads.pgbench_script",
    "Query": "workloads.query",
    "ReadOnly": "workloads.read_only",
    "Recovery": "workloads.recovery",
    "Sample": "record.sample",
    "Scan": "workloads.scan",
    "Server": "servers.base",
    "Setup": "servers.settings",
    "SharedMemory": "workloads.shared_memory",
    "Standby": "workloads.standby",
    "SqlSteps": "workloads.steps",
    "SustainedTpcb": "workloads.tpcb",
    "Tpcb": "workloads.tpcb",
    "Workload": "workloads.base",
    "judge": "verdict.judge",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
