"""A whole measure in one row and one probe: the size of `work_mem`, which must not grow."""

from pytest_pgaio.probes.base import Probe
from pytest_pgaio.probes.table import PROBES
from pytest_pgaio.record.measures import MEASURES, Measure

MEASURES["sort memory"] = Measure("sort memory", "Sorts may take more memory", unit="bytes")


class SortMemory(Probe):
    name = "sort memory"
    measures = ("sort memory",)

    def take(self, workload, server):
        ((size,),) = server.sql("SELECT pg_size_bytes(current_setting('work_mem'))")
        return {"sort memory": size}


PROBES.append(SortMemory())
