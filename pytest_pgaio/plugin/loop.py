"""pytest's loop over tests, with gates measured ahead and each reported once it is decided."""

import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import cast

import pytest

from ..record.gate import GateRecord
from ..report.facts import counted
from ..run.gate_task import GateTask
from ..run.gates import GateRun
from .screen import Screen
from .selection import is_timed

RECORD = pytest.StashKey[GateRecord]()
"""A measured gate. Its test then only reports it."""


class Loop:
    def __init__(self, run: GateRun, screen: Screen, total: int) -> None:
        self._run = run
        self._screen = screen
        self._total = total

    def run_all(self, session: pytest.Session, ahead: Mapping[pytest.Item, GateTask]) -> None:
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

    def run_in_place(self, gate: GateTask) -> GateRecord:
        """For a gate that is known only once its test calls the fixture."""
        list(self._decided([gate], live=False))
        return gate.finish()

    def _in_order(
        self, items: Sequence[pytest.Item], ahead: Mapping[pytest.Item, GateTask]
    ) -> Generator[tuple[pytest.Item, pytest.Item | None], None, None]:
        """Each item when it is ready to run, with the next one if that is known."""
        try:
            for timed in (False, True):
                stage = [item for item in items if is_timed(item) == timed]
                in_place = [item for item in stage if item not in ahead]
                yield from zip(in_place, [*in_place[1:], None], strict=False)
                gates = {ahead[item]: item for item in stage if item in ahead}
                with closing(self._decided(list(gates), live=True)) as order:
                    for gate in order:
                        gates[gate].stash[RECORD] = gate.finish()
                        yield gates[gate], None
        finally:
            self._screen.clear()

    def _decided(self, tasks: list[GateTask], *, live: bool) -> Generator[GateTask, None, None]:
        run = self._run

        def watch() -> None:
            status = _status(tasks, run.scheduler.left)
            self._screen.progress(len(run.record.gates), self._total, status, live=live)

        return run.decided(tasks, run.scheduler, watch)


def _status(tasks: Iterable[GateTask], left: float) -> str:
    undecided = {task: task.standing for task in tasks if task.standing and not task.label.exact}
    if not undecided:
        return ""
    status = f", up to {left:.0f} s left" if left < math.inf else ""
    worst = max(undecided, key=lambda task: undecided[task].suspicion)
    if undecided[worst].suspicion > 0:
        status += f", suspect: {worst.label.name} ({counted(undecided[worst].rounds, 'round')})"
    return status
