"""VACUUM, ANALYZE and pg_prewarm, which read through the same streams as scans."""

from dataclasses import dataclass

from ..errors import Unavailable, unknown
from ..server.base import Server
from ..server.local import LocalServer
from .base import Dataset, size
from .query import Reader
from .scan import scan_data

COMMANDS = {
    # The table is frozen, and VACUUM would otherwise skip all of it.
    "vacuum": "VACUUM (DISABLE_PAGE_SKIPPING) scanned",
    "analyze": "ANALYZE scanned",
    "prewarm": "SELECT pg_prewarm('scanned')",
}


@dataclass(frozen=True)
class Maintenance(Reader):
    command: str = "vacuum"
    megabytes: int = size("scan_mb")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.command not in COMMANDS:
            raise unknown("maintenance command", self.command, COMMANDS)

    def dataset(self) -> Dataset:
        return scan_data(self.megabytes)

    def statement(self) -> str:
        return COMMANDS[self.command]

    def tables(self) -> tuple[str, ...]:
        return ("scanned",)

    def min_bytes(self) -> float:
        # ANALYZE samples 30,000 pages at most.
        return 0.9 * min(self.megabytes * 2**20, 30_000 * 8192)

    def reset(self, server: Server) -> None:
        if self.command == "prewarm":
            if not isinstance(server, LocalServer):
                raise Unavailable("pg_prewarm needs a superuser")
            if not server.launch.build.has_module("pg_prewarm"):
                raise Unavailable("this build has no pg_prewarm; install PostgreSQL's contrib")
            server.sql("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        super().reset(server)
