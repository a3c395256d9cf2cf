"""The private memory of processes that end with their work, as each notes it on its way out."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..builds.preload import compile_library
from ..record.measures import Metric
from ..servers.base import Server
from ..servers.local import as_local
from ..system.cache import Cache
from ..system.errors import PgaioError, Unavailable
from ..workloads.base import Workload
from .base import Figures, Probe
from .memory import anonymous, keeping_all, of_postmaster

SOURCE = Path(__file__).with_name("exits.c")
FILE = "../exits"
"""A server's processes work in its data folder."""
_KIND = re.compile(r"postgres: (?:\S+: )?(startup|parallel worker)")


class ShortLivedMemory(Probe):
    """Growth is what they need more for more work."""

    name = "memory of short-lived processes"
    measures = (Metric.SHORT_LIVED_PEAK, Metric.SHORT_LIVED_GROWTH)
    warm = False

    def suits(self, workload: Workload) -> bool:
        return workload.with_more_work() is not None and sys.platform == "linux"

    @contextmanager
    def serving(self, cache: Cache) -> Iterator[Mapping[str, str]]:
        try:
            library = compile_library(cache, SOURCE)
        except PgaioError as error:
            raise Unavailable(f"that needs a C compiler: {' '.join(str(error).split())}") from None
        with keeping_all() as env:
            yield {**env, "LD_PRELOAD": str(library), "PGAIO_EXITS": FILE}

    def before(self, workload: Workload, server: Server) -> Figures:
        _clear(server)
        return {}

    def take(self, workload: Workload, server: Server) -> Figures:
        peaks, more = _peaks(server), workload.with_more_work()
        assert more
        more.reset(server)
        _clear(server)
        more.execute(server)
        server.await_clients()
        return {Metric.SHORT_LIVED_PEAK: peaks, Metric.SHORT_LIVED_GROWTH: _peaks(server) - peaks}


def _file(server: Server) -> Path:
    return as_local(server, "memory").data / FILE


def _clear(server: Server) -> None:
    _file(server).write_text("")
    server.workspace.give(_file(server))


def _peaks(server: Server) -> Counter[str]:
    """By type, without what each has from the postmaster."""
    peaks, inherited = Counter[str](), of_postmaster(server)
    for line in _file(server).read_text(errors="replace").splitlines():
        if kind := _KIND.match(line):
            peaks[kind[1]] = max(peaks[kind[1]], anonymous(line) - inherited)
    if not peaks:
        raise Unavailable("no parallel worker or startup process told of its memory")
    return peaks
