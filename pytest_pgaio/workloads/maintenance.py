"""VACUUM, ANALYZE and the contrib modules that read through the same streams as scans."""

from dataclasses import dataclass

from ..servers.base import Server
from ..system.errors import unknown
from .base import Dataset, size
from .query import Reader
from .scan import scan_data

COMMANDS = {
    # The table is frozen, and VACUUM would otherwise skip all of it.
    "vacuum": "VACUUM (DISABLE_PAGE_SKIPPING) scanned",
    "analyze": "ANALYZE scanned",
    "prewarm": "SELECT pg_prewarm('scanned')",
    "amcheck": "SELECT * FROM verify_heapam('scanned')",
    "pgstattuple": "SELECT tuple_count, leaf_pages"
    " FROM pgstattuple('scanned'), pgstatindex('scanned_a')",
}
EXTENSIONS = {"prewarm": "pg_prewarm", "amcheck": "amcheck", "pgstattuple": "pgstattuple"}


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

    def code_paths(self) -> tuple[str, ...]:
        return () if "debug_io_direct" in self.settings else (self.command,)

    def statement(self) -> str:
        return COMMANDS[self.command]

    def preparation(self) -> tuple[str, ...]:
        extension = EXTENSIONS.get(self.command)
        return (f"CREATE EXTENSION IF NOT EXISTS {extension}",) if extension else ()

    def tables(self) -> tuple[str, ...]:
        return ("scanned",)

    def plan_node(self) -> str | None:
        """Planning looks the functions up, which would otherwise add a tenth to the reads."""
        return "Function Scan" if self.command == "pgstattuple" else None

    def min_bytes(self) -> float:
        sampled = 300 * int(self.settings.get("default_statistics_target", 100))  # By ANALYZE.
        return 0.9 * min(self.megabytes * 2**20, sampled * 8192)

    def reset(self, server: Server) -> None:
        if extension := EXTENSIONS.get(self.command):
            server.add_extension(extension)
        super().reset(server)
