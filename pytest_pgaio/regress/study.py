"""What each statement of one file reaches, and whether both builds answer it alike."""

import re
import threading
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ..builds.build import Build
from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..patch.changes import Address
from ..patch.programs import Program
from ..patch.traps import Traps
from ..servers.local import LocalServer
from ..system.cache import Cache
from ..system.errors import PgaioError
from .lines import Lines
from .player import SERVER_ENV, Player
from .reach import Addresses, Places
from .relay import Listener, Reply, Request
from .statement import Replaying, Statement
from .tree import SqlTest

REPEATS = 200
"""Hits that are counted in one statement, beside the first of each trap."""
UTILITY, PARALLEL = "standard_ProcessUtility", "LaunchParallelWorkers"
LEAVING_A_TRACE = (
    *("GetCurrentTransactionId", "XLogBeginInsert", "set_config_by_name", "setseed"),
    *("nextval_oid", "nextval_internal", "be_lo_open", "Async_Notify"),
)
"""A query that calls none of these leaves later statements what it found."""
_FEW_AT_ONCE = threading.Semaphore(2)
"""Each study holds two servers with their data."""
_ONLY_SHOWS = re.compile(r"\s*(EXPLAIN|SHOW)\b[^;]*;?\s*$", re.IGNORECASE)


class _Seen(NamedTuple):
    reply: Reply
    hits: dict[Address, int]
    seconds: float


class _Watcher(Listener):
    def __init__(self, server: LocalServer, traps: Traps, repeats: int) -> None:
        self.seen: dict[Request, _Seen] = {}
        self._traps, self._repeats, self._server = traps, repeats, server
        self._processes = {process.pid: process for process in server.processes()}
        self._spent, self._started = True, 0.0

    def before(self, request: Request, backend: int) -> None:
        if backend not in self._processes:
            self._processes = {process.pid: process for process in self._server.processes()}
        if self._traps.take() or self._spent:
            self._traps.rearm(self._processes.values())
        self._traps.repeat(self._repeats)
        self._started = _cpu_seconds(backend)

    def after(self, request: Request, reply: Reply, backend: int) -> None:
        seen = _Seen(reply, self._traps.take_counts(), _cpu_seconds(backend) - self._started)
        self.seen[request], self._spent = seen, bool(seen.hits)


def study(
    host: LocalHost, player: Player, sides: Sequence[Variant], test: SqlTest, changed: Addresses
) -> list[Statement]:
    """In the order of the file. `sides` are the build under test and the reference."""
    resources = host.resources
    places, markers = Places(changed), _markers(resources.cache, sides[1].build)

    def watch(side: Variant, addresses: Sequence[Address], repeats: int) -> dict[Request, _Seen]:
        traps = Traps(resources.cache, resources.workspace, addresses)
        with host.disposable(replace(side, env=SERVER_ENV | traps.env)) as server:
            with server.watched():
                server.start()
                watcher = _Watcher(server, traps, repeats)
            # The reference may well crash on the test of a bug.
            with suppress(*[PgaioError] if side is sides[1] else []), server.watched():
                player.play(server, test, watcher)
                player.await_end(server)
        return watcher.seen

    with _FEW_AT_ONCE, ThreadPoolExecutor() as pool:
        theirs = pool.submit(watch, sides[1], list(markers), 0)
        ours = watch(sides[0], list(places), REPEATS)
    lines, statements = Lines(test.script), []
    for request, seen in ours.items():
        hits = places.hit(seen.hits)
        statement = Statement(request, lines.next(request.text), hits, seen.reply, new=True)
        if other := theirs.result().get(request):
            statement = _compared(statement, other, {markers[address] for address in other.hits})
        statements.append(statement)
    return statements


def plans(
    host: LocalHost,
    player: Player,
    side: Variant,
    test: SqlTest,
    statements: Sequence[Statement],
    wanted: Collection[Statement],
) -> dict[Statement, str]:
    """Of those of the `wanted` statements that have a plan."""
    found: dict[Statement, str] = {}

    class Explainer(Replaying):
        def begin(self, statement: Statement) -> str | None:
            text = statement.request.text
            return f"EXPLAIN (COSTS OFF) {text}" if statement.has_a_plan else None

        def end(self, statement: Statement, reply: Reply) -> None:
            found[statement] = reply.plan

    with host.disposable(replace(side, env=SERVER_ENV)) as server, server.watched():
        server.start()
        player.play(server, test, Explainer(statements, wanted))
    return found


def _compared(statement: Statement, other: _Seen, called: set[str]) -> Statement:
    utility = UTILITY in called and not _ONLY_SHOWS.match(statement.request.text)
    aborts = other.reply.data.endswith(b"E")
    tests_more = any(place.file.startswith("src/test/") for place in statement.hits)
    return replace(
        statement,
        other_reply=other.reply,
        seconds=other.seconds,
        leaves_a_trace=utility or aborts or not called.isdisjoint(LEAVING_A_TRACE),
        parallel=PARALLEL in called,
        new=tests_more or other.reply.answer != statement.reply.answer,
    )


@cache
def _markers(cache: Cache, build: Build) -> dict[Address, str]:
    entries = Program(cache, build.bindir / "postgres").entries(
        [UTILITY, PARALLEL, *LEAVING_A_TRACE]
    )
    return {("postgres", address): name for name in entries for address in entries[name]}


def _cpu_seconds(pid: int) -> float:
    """The clock's id is the one that clock_getcpuclockid(3) gives on Linux."""
    with suppress(OSError):
        return time.clock_gettime(~pid << 3 | 2)
    return 0
