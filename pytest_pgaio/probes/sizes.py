"""What a workload leaves on disk."""

import os
import re
from collections import Counter
from collections.abc import Collection

from ..record.measures import Metric
from ..servers.base import Server
from ..servers.local import as_local
from ..servers.tables import family
from ..workloads.base import Workload
from ..workloads.query import Reader
from ..workloads.steps import CountedSteps
from .base import Figures, Probe
from .buffers import FIRST_USER_OID

_FILE = re.compile(r"(?:t\d+_)?(\d+)")
"""A relation's number, after that of its backend if it is temporary."""


class Sizes(Probe):
    """A workload's own tables count whole, with their indexes. Others count as they grow."""

    name = "sizes"
    measures = (Metric.SIZE_ON_DISK,)

    def suits(self, workload: Workload) -> bool:
        return (workload.writes or workload.may_write) and not workload.restarts

    def before(self, workload: Workload, server: Server) -> Figures:
        if isinstance(workload, CountedSteps):
            return {}
        named = workload.tables_on(server) if isinstance(workload, Reader) else ()
        return {Metric.SIZE_ON_DISK: _sizes(server, family(server, named) if named else ())}

    def take(self, workload: Workload, server: Server) -> Figures:
        if not isinstance(workload, CountedSteps):
            return {Metric.SIZE_ON_DISK: _sizes(server)}
        # A case touches one table, and listing the hundreds of others takes longer than it does.
        query = "SELECT pg_table_size(%(table)s::regclass), pg_indexes_size(%(table)s::regclass)"
        ((table, indexes),) = server.sql(query, {"table": workload.table})
        return {Metric.SIZE_ON_DISK: {"the table": table, "its indexes": indexes}}


class TemporaryFiles(Probe):
    name = "temporary files"
    measures = (Metric.TEMPORARY_BYTES,)

    def suits(self, workload: Workload) -> bool:
        uses_sql = workload.writes or workload.may_write or isinstance(workload, Reader)
        return uses_sql and not workload.restarts

    def before(self, workload: Workload, server: Server) -> Figures:
        return self.take(workload, server)

    def take(self, workload: Workload, server: Server) -> Figures:
        query = "SELECT pg_stat_get_db_temp_bytes(oid) FROM pg_database WHERE datname = 'postgres'"
        return {Metric.TEMPORARY_BYTES: server.sql(query)[0][0]}


def _sizes(server: Server, without: Collection[int] = ()) -> Counter[str]:
    """By name, with all forks. The server would have to open each relation to say this."""
    rows = server.sql(
        "SELECT oid, relname, relfilenode, pg_relation_filepath(oid) FROM pg_class"
        " WHERE oid >= %s AND relfilenode <> 0",
        [FIRST_USER_OID],
    )
    # A TOAST table's name has a number in it that differs from run to run.
    names = {
        node: "TOAST" if name.startswith("pg_toast_") else name
        for oid, name, node, _ in rows
        if oid not in without
    }
    sizes, data = Counter[str](), as_local(server, "the size on disk").data
    for folder in {os.path.dirname(path) for *_, path in rows}:
        for file in os.scandir(data / folder):
            if (found := _FILE.match(file.name)) and (name := names.get(int(found[1]))):
                sizes[name] += file.stat().st_size
    return sizes
