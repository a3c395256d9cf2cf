"""Undoing what a backend's history would do to a path's count.

`benchmarks/repeatability.py` counts the paths in shuffled orders, and shows what is left of that.
"""

import math
import re

from ..servers import buffers
from ..servers.base import Server
from ..servers.tables import family
from .base import Workload
from .path_data import BLANK_PAGES, DATA
from .statement import POOL_MB, Statement

_DROPPING = re.compile("DROP|TRUNCATE")
_CATALOGS = "pg_class, pg_attribute, pg_type, pg_depend, pg_index, pg_constraint, pg_statistic"


def forget_others(server: Server, path: Statement, earlier: Workload | None) -> None:
    if not earlier:
        _wear_in(server)
    if _drops(earlier) or _drops(path):
        _forget_tables(server)
    if _drops(path):
        # Whether a page of the catalogs is logged whole depends on the last checkpoint.
        server.flush()
    if path.starts_backends():
        # A change to the catalogs deletes pg_internal.init. The backend that writes it again reads
        # other pages than later ones do, so it must not be the rehearsal's.
        server.connect().close()
    buffers.evict(server, None)
    if "fresh" not in path.reads:
        server.families[path.reads] = family(server, path.reads)


def _drops(path: Workload | None) -> bool:
    return isinstance(path, Statement) and bool(_DROPPING.search(" ".join(path.before)))


def _wear_in(server: Server) -> None:
    """Once for a backend. Its tables of locks and of statistics grow now, and not with a path."""
    # Parallel workers load each library that their leader has.
    server.sql("".join(f"LOAD '{name}';" for name in ("plpgsql", *DATA.extensions)).encode())
    server.sql("SELECT count(pg_advisory_xact_lock(i)) FROM generate_series(1, 100) i")
    server.sql(
        "SELECT count(pg_prewarm(oid, 'buffer', 'main', 0, 0)) FROM pg_class"
        " WHERE relpages > 0 AND relkind IN ('r', 'i') AND relname !~ '^(sql_|pg_toast_)'"
    )
    _use_up_free_list(server, math.ceil(POOL_MB * 128 / BLANK_PAGES))


def _forget_tables(server: Server) -> None:
    """The entries of dropped tables would fill the catalogs' indexes, which split now and then."""
    server.sql("DROP TABLE IF EXISTS fresh; DROP INDEX IF EXISTS created")
    server.sql(f"VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF, PROCESS_TOAST OFF) {_CATALOGS}".encode())
    _use_up_free_list(server, 1)


def forget_pins(server: Server) -> None:
    """A backend searches a short array for its pins, and gives the next the slot last freed.

    That is the second or the third after three pins, and then the first after two.
    """
    server.sql("SELECT FROM tiny, tellers, branches LIMIT 1; SELECT FROM tiny, tellers LIMIT 1")


def _use_up_free_list(server: Server, scans: int) -> None:
    """Until 18, buffers that are new or whose table was dropped are quicker to take."""
    for _ in range(scans if server.session.info.server_version < 190000 else 0):
        buffers.evict(server, ("blank",))
        server.sql("SELECT pg_prewarm('blank')")
