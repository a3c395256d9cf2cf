"""The shared memory that a server allocates beside its buffers."""

import time
from dataclasses import dataclass

from ..servers.base import Server
from ..servers.local import as_local
from ..system.errors import PgaioError
from .base import Sample, Workload

SHARED_MEMORY = "shared memory"


@dataclass(frozen=True)
class SharedMemory(Workload):
    """For counter gates."""

    max_connections: int = 100

    def __post_init__(self) -> None:
        if not isinstance(self.max_connections, int) or self.max_connections < 2:
            raise PgaioError(f"max_connections is {self.max_connections!r}; expected at least 2")

    def server_settings(self) -> dict[str, str]:
        return {"max_connections": str(self.max_connections)}

    def in_words(self) -> str:
        return "The sum of pg_shmem_allocations, without the buffers themselves."

    def run(self, server: Server) -> Sample:
        started = time.perf_counter()
        rows = as_local(server, "counting shared memory").sql(
            "SELECT coalesce(name, '<unused>'), sum(allocated_size)::int8 FROM pg_shmem_allocations"
            " WHERE name IS DISTINCT FROM 'Buffer Blocks' GROUP BY 1"
        )
        sizes = dict[str, int](rows)
        return Sample(
            cost=time.perf_counter() - started,
            metrics={SHARED_MEMORY: sum(sizes.values())},
            parts={SHARED_MEMORY: sizes},
        )
