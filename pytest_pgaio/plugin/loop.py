"""pytest's loop over tests, with gates measured ahead and each reported once it is decided."""

import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import cast

import pytest

from ..record.gate import GateRecord
from ..run.gates import Run
from ..run.scheduler import side_by_side
from ..run.task import GateRun
from .screen import Screen
from .selection import is_timed

RECORD = pytest.StashKey[GateRecord]()
"""A measured gate. Its test then only reports it."""


class Loop:
    def __init__(self, run: Run, screen: Screen, total: int) -> None:
        self._run = run
        self._screen = screen
        self._total = total

    def run_all(self, session: pytest.Session, ahead: Mapping[pytest.Item, GateRun]) -> None:
        """Tests and gates that must run in place go before those of their stage that need not."""
        left = len(session.items)
        with closing(self._in_order(session.items, ahead)) as order:
            for item, following in order:
                left -= 1
                self._screen.clear()
                # While the next test is not known, only the session's fixtures are kept for it.
                unknown = cast(pytest.Item, session) if left else None
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following or unknown)
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
                if session.shouldstop:
                    raise session.Interrupted(session.shouldstop)

    def run_in_place(self, gate: GateRun) -> GateRecord:
        """For a gate that is known only once its test calls the fixture."""
        if gate.kind.exact:
            while gate.standing:
                gate.advance(1)
        else:
            list(self._scheduled([gate], live=False))
        return gate.finish()

    def _in_order(
        self, items: Sequence[pytest.Item], ahead: Mapping[pytest.Item, GateRun]
    ) -> Generator[tuple[pytest.Item, pytest.Item | None], None, None]:
        """Each item when it is ready to run, with the next one if that is known."""
        try:
            for timed in (False, True):
                stage = [item for item in items if is_timed(item) == timed]
                in_place = [item for item in stage if item not in ahead]
                yield from zip(in_place, [*in_place[1:], None], strict=False)
                gates = {ahead[item]: item for item in stage if item in ahead}
                order = self._scheduled(gates, live=True) if timed else self._exact(gates)
                with closing(order):
                    for gate in order:
                        gates[gate].stash[RECORD] = gate.finish()
                        yield gates[gate], None
        finally:
            self._screen.clear()

    def _exact(self, gates: Iterable[GateRun]) -> Generator[GateRun, None, None]:
        return side_by_side(list(gates), lambda: self._show("", live=True))

    def _scheduled(self, gates: Iterable[GateRun], *, live: bool) -> Generator[GateRun, None, None]:
        tasks, scheduler = list(gates), self._run.scheduler

        def watch() -> None:
            undecided = {gate: gate.standing for gate in tasks if gate.standing}
            worst = max(undecided, key=lambda gate: undecided[gate].suspicion)
            status = f", up to {scheduler.left:.0f} s left" if scheduler.left < math.inf else ""
            if undecided[worst].suspicion > 0:
                status += f", suspect: {worst.label.name} ({undecided[worst].rounds} rounds)"
            self._show(status, live=live)

        return scheduler.run(tasks, watch)

    def _show(self, status: str, *, live: bool) -> None:
        self._screen.progress(len(self._run.record.gates), self._total, status, live=live)
