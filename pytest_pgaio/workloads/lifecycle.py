"""What a server does before its first connection and after its last."""

import time
from dataclasses import dataclass

from ..servers import buffers
from ..servers.base import POLL, Server
from ..servers.local import LocalServer, as_local
from ..system import reaper
from ..system.errors import PgaioError
from .base import BACKGROUND, Dataset, Sample, Workload
from .path_data import DATA

AUTOPREWARM = ("contrib/pg_prewarm/autoprewarm.c",)


@dataclass(frozen=True)
class Start(Workload):
    """With the postmaster and all its children."""

    writes = restarts = True
    rehearsed = False

    @property
    def counted_processes(self) -> tuple[str, ...]:
        return BACKGROUND

    def can_follow(self, earlier: Workload) -> bool:
        return False

    def in_words(self) -> str:
        return "The start of a server."

    def execute(self, server: Server) -> None:
        _local(server).restart(connect=False)

    def run(self, server: Server) -> Sample:
        started = time.perf_counter()
        self.execute(server)
        return Sample(cost=time.perf_counter() - started)


@dataclass(frozen=True)
class Stop(Start):
    """A fast shutdown of a server that has had no connection."""

    def can_follow(self, earlier: Workload) -> bool:
        return type(earlier) is Start

    def in_words(self) -> str:
        return "A fast shutdown of an idle server."

    def reset(self, server: Server) -> None:
        if server.connected:
            super().execute(server)

    def execute(self, server: Server) -> None:
        _local(server).stop()

    def run(self, server: Server) -> Sample:
        sample = super().run(server)
        _local(server).start()
        return sample


@dataclass(frozen=True)
class Autoprewarm(Start):
    """Its workers load the buffers that the last shutdown had."""

    @property
    def counted_processes(self) -> tuple[str, ...]:
        return ()

    def dataset(self) -> Dataset:
        return DATA

    def reset(self, server: Server) -> None:
        buffers.evict(server, None)
        buffers.load(server, ("wide",), whole=False)
        server.sql("SELECT autoprewarm_dump_now()")

    def execute(self, server: Server) -> None:
        local = _local(server)
        local.restart({"shared_preload_libraries": "pg_prewarm"}, connect=False)
        while "successfully prewarmed" not in local.log_text():
            if not reaper.is_alive(local.postmaster):
                raise PgaioError("autoprewarm loaded no buffers")
            time.sleep(POLL)


def _local(server: Server) -> LocalServer:
    return as_local(server, "starting and stopping")
