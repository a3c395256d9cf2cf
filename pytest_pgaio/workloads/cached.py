"""Workloads that start from a known cache state."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..servers import buffers
from ..servers.base import Server
from ..servers.settings import COMMON
from ..system.errors import unknown
from .base import Workload

CACHE_STATES = ("hot", "mixed", "cached", "cold")


@dataclass(frozen=True, kw_only=True)
class Cached(Workload):
    cache: str = "cached"
    """`hot`: in shared buffers. `cached`: only in the page cache. `mixed`: runs of pages that are
    hot and cached in turn. `cold`: in neither."""

    def __post_init__(self) -> None:
        if self.cache not in CACHE_STATES:
            raise unknown("cache state", self.cache, CACHE_STATES)

    @property
    def in_buffers(self) -> float:
        """The share of the data that is in shared buffers at the start."""
        return {"hot": 1, "mixed": 0.5}.get(self.cache, 0)

    def server_settings(self) -> dict[str, str]:
        needed = round(1.25 * self.in_buffers * self.dataset().megabytes)
        usual = int(COMMON["shared_buffers"].removesuffix("MB"))
        return {"shared_buffers": f"{needed}MB"} if needed > usual else {}

    def set_cache(self, server: Server, tables: Sequence[str]) -> None:
        server.set_cache("cold" if self.cache == "cold" else "cached", tables)
        if self.in_buffers:
            buffers.load(server, tables, whole=self.cache == "hot")
