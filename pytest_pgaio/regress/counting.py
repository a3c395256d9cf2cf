"""One pass through a test file on a server under callgrind."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ..probes.base import CountResult
from ..probes.callgrind import running
from ..probes.warm import WarmServer, result_of
from ..record.counts import Counts
from .player import SERVER_ENV, Player
from .relay import Reply
from .statement import Replaying, Statement
from .tree import SqlTest

COUNTED_ENV = SERVER_ENV | running.ENV


class Taken(NamedTuple):
    totals: Counts
    graph: CountResult | None


def count_statements(
    player: Player,
    test: SqlTest,
    statements: Sequence[Statement],
    wanted: Collection[Statement],
    graphed: Collection[Statement],
    warm: WarmServer,
) -> dict[Statement, Taken]:
    """Those of the `wanted` statements that gave the answer that they gave natively."""
    taken: dict[Statement, Taken] = {}
    server = warm.server

    class Counting(Replaying):
        def begin(self, statement: Statement) -> None:
            self._recording = None
            if statement in graphed:
                self._recording = stack.enter_context(server.counting())
                stack.enter_context(server.in_turns())
            self._totals = stack.enter_context(server.totalling())

        def end(self, statement: Statement, reply: Reply) -> None:
            stack.close()
            if reply.answer == statement.reply.answer:
                graph = result_of(server, self._recording) if self._recording else None
                taken[statement] = Taken(self._totals, graph)

    with warm.watched(), ExitStack() as stack:
        player.play(server, test, listener := Counting(statements, wanted))
        if not listener.finished:
            player.await_end(server)
    return taken
