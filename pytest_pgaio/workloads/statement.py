"""One small statement for the exact gates.

Its reset undoes what earlier statements did to the cache, so one server can run many in turn.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..servers import buffers
from ..servers.base import Server
from .base import Workload
from .contrib import ContribDataset
from .path_data import DATA
from .query import Reader
from .scan import PLANS

POOL_MB = 64
"""Of shared buffers. Evicting a table visits each of them."""


@dataclass(frozen=True)
class Statement(Reader):
    sql: str
    reads: tuple[str, ...] = ()
    pages: int = 0
    """The least that it reads when nothing is in shared buffers."""
    scan: str = ""
    """The kind of scan that the plan is forced to."""
    before: tuple[str, ...] = ()
    """Statements that are part of the reset."""
    node: str = ""
    """What the plan must show, if that is more than the kind of scan."""
    session: Mapping[str, str] = field(default_factory=dict)
    """Settings for the session."""
    follows_none: bool = False
    """It gets a new server, since much of its cost is for whichever pages of catalogs have room."""

    def can_follow(self, earlier: Workload) -> bool:
        return isinstance(earlier, Statement) and not self.follows_none

    def starts_backends(self) -> bool:
        return any("parallel" in setting for setting in self.session)

    def counted_settings(self) -> dict[str, str]:
        return {"shared_buffers": f"{POOL_MB}MB"}

    def dataset(self) -> ContribDataset:
        return DATA

    def statement(self) -> str:
        return self.sql

    def preparation(self) -> tuple[str, ...]:
        return self.before

    def in_words(self) -> str:
        return f"It goes through {self.pages:,} pages or more." if self.pages else ""

    def tables(self) -> tuple[str, ...]:
        return self.reads

    def plan_node(self) -> str | None:
        return self.node or (PLANS[self.scan][0] if self.scan else None)

    def min_bytes(self) -> float:
        return 0.8 * self.pages * 8192

    def session_settings(self) -> dict[str, str]:
        plans = {
            setting: "on" if self.scan in ("", kind) else "off"
            for kind, (_, setting) in PLANS.items()
        }
        return {**plans, **self.session}

    def reset(self, server: Server) -> None:
        server.sql("RESET ALL")
        for extension in self.dataset().extensions:
            server.add_extension(extension)
        for statement in self.before:
            server.sql(statement.encode())
        self.evict(server)
        super().reset(server)

    def evict(self, server: Server) -> None:
        if self.cache != "hot":
            buffers.evict(server, self.reads)


@dataclass(frozen=True)
class Writing(Statement):
    """A statement that writes, or whose reset does."""

    writes = True

    def answer(self, rows: list[tuple[Any, ...]]) -> None:
        return None
