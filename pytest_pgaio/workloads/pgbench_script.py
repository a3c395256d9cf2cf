"""A user's own pgbench script."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..builds.build import digest_of
from ..servers import statistics
from ..servers.base import Server
from ..servers.scripts import read_statements
from ..servers.tables import noting_writes, user_tables
from ..system.errors import PgaioError
from . import pgbench
from .base import Dataset, Sample
from .cached import Cached


@dataclass(frozen=True)
class PgbenchScript(Cached):
    """If it changes its data, every sample still starts from the data as it was loaded."""

    path: str | os.PathLike[str]
    data: Dataset
    clients: int = 1
    transactions: int = 0
    """In all, for each sample. With 0, a sample lasts `duration` seconds."""
    duration: int = 1
    text: str = field(init=False, repr=False)

    unit = "tps"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clients < 1 or self.duration < 1 or self.transactions < 0:
            raise PgaioError("clients and duration must be at least 1, and transactions at least 0")
        object.__setattr__(self, "text", read_statements(Path(self.path)))

    def dataset(self) -> Dataset:
        return self.data

    def server_settings(self) -> dict[str, str]:
        return super().server_settings() | pgbench.connections(self.clients)

    def seconds(self) -> float:
        return self.duration

    def parameters(self) -> dict[str, Any]:
        """A baseline goes by what the script says, not by where it lies."""
        found = {name: value for name, value in super().parameters().items() if name != "path"}
        return found | {"text": digest_of([self.text])}

    def reset(self, server: Server) -> None:
        self.set_cache(server, user_tables(server))

    def run(self, server: Server) -> Sample:
        before = statistics.reading(server) if server.owned else None
        with noting_writes(server):
            sample = self._benchmark(server)
        if before:
            server.await_clients()
            sample.metrics |= statistics.since(server, before)
        return sample

    def _benchmark(self, server: Server) -> Sample:
        try:
            return pgbench.benchmark(
                server,
                f"--scale={self.data.pgbench_scale or 1}",
                clients=self.clients,
                seconds=0 if self.transactions else self.duration,
                transactions=self.transactions,
                scripts=[self.text],
            )
        except PgaioError as error:
            raise PgaioError(f"{Path(self.path).name}: {error}") from None
