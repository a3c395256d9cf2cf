"""pytest's loop over tests, with gates measured ahead and each reported once it is decided."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from typing import cast

import pytest

from ..record.gate import GateRecord
from ..run.gate_task import GateTask
from ..run.gates import GateRun
from .progress import Stage
from .screen import Screen
from .selection import is_timed

RECORD = pytest.StashKey[GateRecord]()
"""A measured gate. Its test then only reports it."""

Ahead = Mapping[pytest.Item, GateTask]
CallUp = Callable[[Callable[[str], None]], Ahead]
"""Gives the gates that join after the exact ones. It tells its argument how far it has got."""


class Loop:
    def __init__(self, run: GateRun, screen: Screen, total: int) -> None:
        self._run = run
        self._screen = screen
        self._total = total

    def run_all(self, session: pytest.Session, ahead: Ahead, call_up: CallUp) -> None:
        """Tests and gates that must run in place go before those of their stage that need not."""
        with closing(self._in_order(session, ahead, call_up)) as order:
            for done, (item, following) in enumerate(order, 1):
                self._screen.clear()
                # While the next test is not known, only the session's fixtures are kept for it.
                unknown = cast(pytest.Item, session) if done < len(session.items) else None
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
        self, session: pytest.Session, ahead: Ahead, call_up: CallUp
    ) -> Generator[tuple[pytest.Item, pytest.Item | None], None, None]:
        """Each item when it is ready to run, with the next one if that is known."""
        try:
            timed = list(filter(is_timed, session.items))
            untimed = [item for item in session.items if not is_timed(item)]
            yield from self._stage(untimed, ahead)
            if called_up := call_up(self._watch_tests):
                session.items[:] = [*untimed, *called_up, *timed]
                session.testscollected += len(called_up)
                self._total += len(called_up)
                yield from self._stage(list(called_up), called_up)
            self._screen.clear()
            self._run.explain_patch()
            yield from self._stage(timed, ahead)
        finally:
            self._screen.clear()

    def _stage(
        self, items: Sequence[pytest.Item], ahead: Ahead
    ) -> Generator[tuple[pytest.Item, pytest.Item | None], None, None]:
        in_place = [item for item in items if item not in ahead]
        yield from zip(in_place, [*in_place[1:], None], strict=False)
        gates = {ahead[item]: item for item in items if item in ahead}
        with closing(self._decided(list(gates), live=True)) as order:
            for gate in order:
                gates[gate].stash[RECORD] = gate.finish()
                yield gates[gate], None

    def _watch_tests(self, name: str) -> None:
        status = f"looking for changed code in PostgreSQL's tests; at {name}"
        self._screen.progress(len(self._run.record.gates), self._total, status, live=True)

    def _decided(self, tasks: list[GateTask], *, live: bool) -> Generator[GateTask, None, None]:
        run = self._run
        stage = Stage(tasks, run.clock, timing_follows=run.scheduler.has_gates)

        def watch() -> None:
            decided = len(run.record.gates)
            status = stage.status(decided, self._total, run.scheduler.remaining)
            self._screen.progress(decided, self._total, status, live=live)

        return run.decided(tasks, run.scheduler, watch)
