"""The hooks that run the gates. They delegate to the run, and report what it decided."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from ..options.table import Options
from ..record.gate import Fault, GateRecord
from ..run.context import Context
from ..run.gate_task import GateTask
from ..run.gates import GateRun, Selection
from ..run.kinds import KINDS, Kind
from ..run.plan import Plan
from ..servers.base import Server
from ..servers.settings import Setup
from ..system.errors import PgaioError, Unavailable
from ..system.signals import stoppable
from . import outcomes, selection
from .collecting import Collecting
from .configuration import as_usage_error, read_options
from .ending import Ending
from .gates import front, kind_for
from .loop import RECORD, Ahead, Loop
from .replay import Replay
from .screen import Screen
from .selection import is_gate, is_timed

_KIND = pytest.StashKey[Kind]()
"""Set once a test has been given a gate fixture."""


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.screen = Screen(config)
        self._replay = Replay()
        self._accounts = outcomes.Accounts()
        self._gates: list[pytest.Item] = []
        self._failed: set[str] = set()
        self._run: GateRun | None = None
        try:
            self.options, fault = read_options(config), None
        except PgaioError as error:
            self.options, fault = Options(), error
        self.context = Context(self.options, self.screen.say)
        config.add_cleanup(self.context.stack.close)
        self.collecting = Collecting(config, self.context, fault)
        self._ending = Ending(config)
        for plugin in (self.collecting, self._ending, self.screen):
            config.pluginmanager.register(plugin, f"pgaio-{type(plugin).__name__.lower()}")

    def front(self, request: pytest.FixtureRequest, benchmark: Any = None) -> Any:
        """What a gate fixture gives its test."""
        if hasattr(self.config, "workerinput"):
            pytest.fail(
                "gates cannot run under pytest-xdist, since timed work must not overlap; "
                "split them over machines with --pgaio-shard=I/N",
                pytrace=False,
            )
        item, fixture = request.node, str(request.fixturename)
        item.stash[_KIND] = kind_for(fixture)
        if not (setup := selection.setup_of(item)):
            error = _unforeseen_fixture(fixture)
            item.stash[RECORD] = self._unmeasured(item, Fault(kind="error", text=str(error)))
            raise error
        calls: list[Plan] = []

        def submit(plan: Plan) -> None:
            __tracebackhide__ = True
            calls.append(plan)
            if len(calls) > 1:
                raise PgaioError("a test is one gate, with one verdict; parametrize the test")
            if RECORD not in item.stash:
                task = self._open(item, selection.sized(plan, self.options))
                item.stash[RECORD] = self._loop().run_in_place(task)
            if benchmark is not None and item in self._gates:
                self._replay.export(benchmark, item.stash[RECORD])
            self._accounts.end_test(item.stash[RECORD])

        return front(fixture, submit, setup)

    @contextmanager
    def throwaway(self, item: pytest.Item, setup: Setup | None) -> Iterator[Server]:
        if not setup:
            raise _unforeseen_fixture("pgaio_server")
        if setup.server:
            raise Unavailable("pgaio_server gives only servers of our own")
        context = self.context
        context.require(setup)
        if self._run:
            self._run.counter.stop()  # Its idle servers hold locked memory.
        settings = context.hosts.resources.settings_for(context.subject)
        settings |= selection.marked(item).get("settings", {})
        with context.hosts.local.throwaway(context.subject, setup, settings) as server:
            yield server

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in filter(is_timed, session.items):
            item.add_marker(pytest.mark.benchmark(group="pgaio", timer=self._replay.timer))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = self.config.option
        abandoned = session.testsfailed and not option.continue_on_collection_errors
        dry = option.collectonly or getattr(option, "setuponly", False)
        with as_usage_error():
            if self.collecting.fault:
                raise self.collecting.fault
        if dry or abandoned or hasattr(self.config, "workerinput"):
            return (yield)
        self._gates = [item for item in session.items if is_gate(item)]
        reserve = self.collecting.reserve.items
        self.screen.speak_for(self._gates + reserve, alone=len(self._gates) == len(session.items))
        with as_usage_error(), stoppable():
            if self._gates or reserve or self.collecting.shard:
                self._begin()
            elif any(map(selection.setup_of, session.items)):
                self.screen.say(f"under test: {self.context.subject.info}")
            result = yield
            if self._run:  # Where all gates ran in place, there was no earlier moment.
                self._run.explain_patch()
            return result

    @pytest.hookimpl(specname="pytest_runtestloop", tryfirst=True)
    def pytest_run_gates_ahead(self, session: pytest.Session) -> bool | None:
        ahead = self._open_ahead(self._gates)
        if not self._run or not (ahead or self.collecting.reserve.items):
            return None
        self._loop().run_all(session, ahead, self._call_up)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Every gate gets one verdict in the record, however its test ended."""
        report = yield
        if call.excinfo:
            outcomes.show_plainly(item, report, call.excinfo.value)
        ended = report.when == "call" or (report.when == "setup" and not report.passed)
        if ended and (_KIND in item.stash or item in self._gates):
            fault = outcomes.fault_of(report, call, item.stash.get(RECORD, None))
            record = self._unmeasured(item, fault) if fault else item.stash[RECORD]
            outcomes.follow(item, report, record)
            with as_usage_error():
                self._begin().add(record)
            self.screen.announce(record)
        if call.excinfo and (_KIND in item.stash or selection.setup_of(item)):
            outcomes.keep_as_text(report, str(call.excinfo.value))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._run:
            return
        uncollected = max(0, session.testsfailed - len(self._failed))
        ids = [item.nodeid for item in session.items]
        self._run.settle(ids, self._failed, uncollected, ended=exitstatus in (0, 1, 5))
        families = None if uncollected else self.collecting.families()
        code = self._ending.finish(self._run, families)
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = code

    def new_run(self, selected: Selection) -> GateRun:
        return GateRun(self.context, selected)

    def _begin(self) -> GateRun:
        if self.collecting.fault:
            raise self.collecting.fault
        self._run = self._run or self.new_run(self.collecting.selected(self._gates))
        return self._run

    def _loop(self) -> Loop:
        run = self._begin()
        return Loop(run, self.screen, len(self._gates) + run.unforeseen)

    def _open_ahead(self, items: list[pytest.Item]) -> Ahead:
        return {
            item: self._open(item, plan)
            for item in items
            if selection.can_run_ahead(item) and (plan := selection.plan_of(item, self.options))
        }

    def _call_up(self, watch: Callable[[str], None]) -> Ahead:
        self._gates += (items := self.collecting.reserve.called_up(self._begin(), watch))
        return self._open_ahead(items)

    def _open(self, item: pytest.Item, plan: Plan) -> GateTask:
        label = self.collecting.label(item, plan.kind, exact=KINDS[plan.kind].exact)
        return self._begin().open(label, plan)

    def _unmeasured(self, item: pytest.Item, fault: Fault) -> GateRecord:
        kind = selection.kind_of(item) or item.stash[_KIND]
        by_flag = self.config.getoption("benchmark_only" if kind.exact else "benchmark_skip", False)
        label = self.collecting.label(item, kind.name, exact=kind.exact)
        return self._begin().unmeasured(label, fault, by_flag=bool(by_flag))


def _unforeseen_fixture(name: str) -> PgaioError:
    return PgaioError(
        f"{name} runs once for each method, so pytest must know of it while collecting; "
        "make it, or pgaio_setup, an argument of the test"
    )
