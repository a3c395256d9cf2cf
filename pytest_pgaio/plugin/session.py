"""The hooks of a run that uses the plugin. They select, delegate to the runner, and report."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from ..options.table import Options
from ..record.gate import Evidence, Fault, GateRecord
from ..record.gate_id import GateId, matches
from ..record.run import Shard
from ..report import explain
from ..report.terminal import printable
from ..run.context import Context
from ..run.gates import Run, Selection
from ..run.plan import Plan
from ..run.task import Label, judged
from ..servers.base import Server
from ..servers.settings import Setup
from ..system.errors import PgaioError, Unavailable
from ..system.signals import interruptible
from . import selection
from .configuration import command, overridden, read_options
from .ending import Ending
from .gates import front, kind_for
from .loop import RECORD, Loop
from .replay import Replay
from .screen import Screen
from .selection import is_gate, is_timed, name_of

_KIND = pytest.StashKey[str]()
"""Set once a test has been given a gate fixture."""
_INCONCLUSIVE = ("pgaio_verdict", "inconclusive")


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.screen = Screen(config)
        self._replay = Replay()
        self._names: set[str] = set()
        self._shard: Shard | None = None
        self._share = 1
        self._gates: list[pytest.Item] = []
        self._unforeseen = 0
        self._failed: set[str] = set()
        self._notes: list[str] = []
        self._ending = Ending(config)
        config.pluginmanager.register(self._ending, "pgaio-ending")
        self._run: Run | None = None
        self._fault: PgaioError | None = None
        try:
            self.options = read_options(config)
        except PgaioError as error:
            # Raised during collection, it would be shown as a traceback.
            self.options, self._fault = Options(), error
        self.context = Context(self.options, self.screen.say)
        config.add_cleanup(self.context.stack.close)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        if self._fault:
            return
        sizes = self.options.sizes
        own = {str(mark.args[0]) for mark in metafunc.definition.iter_markers("parametrize")}
        for name in metafunc.fixturenames:
            if isinstance(cells := sizes.get(name), tuple) and name not in own:
                metafunc.parametrize(name, cells)
        mark = selection.marked(metafunc.definition)
        usual = mark.get("workers", ("auto",))
        workers: Any = sizes["swept_workers"] if mark.get("sweep") else usual
        try:
            metafunc.parametrize("pgaio_setup", self.context.setups(workers), ids=str)
        except PgaioError as error:
            self._fault = error

    def front(self, request: pytest.FixtureRequest, benchmark: Any) -> Any:
        """What a gate fixture gives its test."""
        if hasattr(self.config, "workerinput"):
            pytest.fail(
                "gates cannot run under pytest-xdist, since timed work must not overlap; "
                "split them over machines with --pgaio-shard=I/N",
                pytrace=False,
            )
        item, fixture = request.node, str(request.fixturename)
        item.stash[_KIND] = kind_for(fixture).name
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
                item.stash[RECORD] = self._measure(item, selection.sized(plan, self.options))
            record = item.stash[RECORD]
            if benchmark is not None and item in self._gates:
                self._replay.export(benchmark, record)
            if record.verdict in ("fail", "error"):
                pytest.fail("\n".join(explain.failure(record)), pytrace=False)
            if record.verdict != "pass":
                pytest.skip(f"{record.name}: {record.verdict}: {record.message}")

        return front(fixture, submit, setup)

    @contextmanager
    def throwaway(self, item: pytest.Item, setup: Setup | None) -> Iterator[Server]:
        if not setup:
            raise _unforeseen_fixture("pgaio_server")
        if setup.server:
            raise Unavailable("pgaio_server gives only servers of our own")
        self.context.require(setup)
        settings = {**self.context.settings, **selection.marked(item).get("settings", {})}
        with self.context.hosts.local.throwaway(self.context.subject, setup, settings) as server:
            yield server

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        made = yield
        if not isinstance(made, list):
            return made
        ours = [item for item in made if selection.setup_of(item)]
        self._names.update(name_of(item) for item in ours if is_gate(item))
        left_out = {item for item in ours if not selection.in_profile(item, self.options)}
        return [item for item in made if item not in left_out]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        options = self.options
        with _as_usage_error():
            if self._fault:
                raise self._fault
            chosen = [
                item
                for item in sorted(items, key=selection.turn)
                if not options.gate or any(matches(p, name_of(item)) for p in options.gate)
            ]
            chosen, self._notes = selection.with_a_disk(chosen, options)
            if options.exact:
                chosen = [item for item in chosen if not is_timed(item)]
            self._check_patterns(chosen)
            gates = [item for item in chosen if is_gate(item)]
            selection.check_unique(gates)
        self._share = max(options.share or 1, sum(map(is_timed, gates)))
        if options.shard:
            index, count = options.shard
            self._shard = Shard(index=index, count=count, all_gates=list(map(name_of, gates)))
            shards = selection.shard_of(gates, options, count)
            chosen = [item for item in chosen if shards.get(name_of(item), 1) == index]
        for item in filter(is_timed, chosen):
            item.add_marker(pytest.mark.benchmark(group="pgaio", timer=self._replay.timer))
        if self.config.pluginmanager.hasplugin("rerunfailures"):
            # A second try at the same bound would break the chance of a false pass.
            for item in gates:
                item.add_marker(pytest.mark.flaky(reruns=0), append=False)
        if left_out := set(items) - set(chosen):
            self.config.hook.pytest_deselected(items=list(left_out))
        items[:] = chosen

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = self.config.option
        abandoned = session.testsfailed and not option.continue_on_collection_errors
        dry = option.collectonly or getattr(option, "setuponly", False)
        if dry or abandoned or hasattr(self.config, "workerinput"):
            return (yield)
        self._gates = [item for item in session.items if is_gate(item)]
        with _as_usage_error(), interruptible():
            if self._gates or self._shard:
                self._begin()
            elif any(map(selection.setup_of, session.items)):
                self.screen.say(f"under test: {self.context.subject.info}")
            return (yield)

    @pytest.hookimpl(specname="pytest_runtestloop", tryfirst=True)
    def pytest_run_gates_ahead(self, session: pytest.Session) -> bool | None:
        if not (run := self._run):
            return None
        ahead = {
            item: run.open(self._label(item, plan.kind), plan, self._share)
            for item in self._gates
            if selection.can_run_ahead(item) and (plan := selection.plan_of(item, self.options))
        }
        if not ahead:
            return None
        self._loop(run).run_all(session, ahead)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and isinstance(error := call.excinfo.value, PgaioError):
            report.longrepr = str(error)
            if isinstance(error, Unavailable):
                report.outcome = "skipped"
                report.longrepr = (str(item.path), item.location[1] or 0, str(error))
        ended = report.when == "call" or (report.when == "setup" and not report.passed)
        if ended and (_KIND in item.stash or item in self._gates):
            self._conclude(item, report, call)
        if call.excinfo and (_KIND in item.stash or selection.setup_of(item)):
            _keep_as_text(report, str(call.excinfo.value))
        return report

    def pytest_runtest_logstart(self) -> None:
        self.screen.at_margin = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.screen.at_margin = False
        if report.failed:
            self._failed.add(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if report.skipped and _INCONCLUSIVE in getattr(report, "user_properties", ()):
            return "inconclusive", "?", "INCONCLUSIVE"
        return None

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._run:
            return
        record = self._run.record
        places = {item.nodeid: place for place, item in enumerate(session.items)}
        record.gates.sort(key=lambda gate: places[gate.id])
        done = {gate.id for gate in record.gates}
        record.finished = exitstatus in (0, 1, 5) and all(i.nodeid in done for i in self._gates)
        red = {gate.id for gate in record.gates if gate.verdict in ("fail", "error")}
        uncollected = max(0, session.testsfailed - len(self._failed))
        record.other_failures = len(self._failed - red) + uncollected
        families = {GateId.parse(name).family for name in self._names}
        whole = self._collected_all and not uncollected
        code = self._ending.finish(self._run, families if whole else None)
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = code

    @property
    def _collected_all(self) -> bool:
        narrowed = any(
            self.config.getoption(name, None) for name in ("ignore", "ignore_glob", "lf")
        )
        return self.config.args_source != pytest.Config.ArgsSource.ARGS and not narrowed

    def _check_patterns(self, items: list[pytest.Item]) -> None:
        for name in ("gate", "bound", "build_bound", "stored_bound", "accept"):
            certain = self._collected_all or bool(self.config.getoption(f"pgaio_{name}"))
            if self._names:
                selection.check_patterns(getattr(self.options, name), self._names, certain=certain)
        # --lf drops the gates that passed, and configuration may name gates in other files.
        named = self.options.gate if self._collected_all else self.config.getoption("pgaio_gate")
        if named and not self.config.getoption("lf", False):
            selection.check_named_gates_run(named, items)

    def _begin(self) -> Run:
        if self._fault:
            raise self._fault
        if not self._run:
            selected = Selection(
                [plan for item in self._gates if (plan := selection.plan_of(item, self.options))],
                sum(map(is_timed, self._gates)),
                self._share,
                self._shard,
                command(self.config, selection=True),
                command(self.config, "--update-baselines", selection=True),
                self.config.rootpath,
                list(map(name_of, self._gates)),
                [*self._notes, *overridden(self.config)],
            )
            self._run = Run(self.context, selected)
        return self._run

    def _loop(self, run: Run) -> Loop:
        return Loop(run, self.screen, len(self._gates) + self._unforeseen)

    def _measure(self, item: pytest.Item, plan: Plan) -> GateRecord:
        run, share = self._begin(), self._share
        if item not in self._gates:
            # It asked for its fixture while running, so no share was kept for it. These halve.
            self._unforeseen += 1
            share *= 2 ** min(self._unforeseen, 30)
        return self._loop(run).run_in_place(run.open(self._label(item, plan.kind), plan, share))

    def _label(self, item: pytest.Item, kind: str) -> Label:
        extra = (f"--pgaio-gate={name_of(item)}", f"--pgaio-share={self._share}")
        rerun = command(self.config, *extra, selection=False)
        return Label(item.nodeid, name_of(item), kind, rerun)

    def _unmeasured(self, item: pytest.Item, fault: Fault) -> GateRecord:
        kind = selection.kind_of(item)
        label = self._label(item, kind.name if kind else item.stash[_KIND])
        gaps = [f"not measured: {fault.text}"] if self._skipped_by_flag(item) else []
        return judged(label, Evidence(fault=fault, gaps=gaps), self._begin().policy(label.name))

    def _skipped_by_flag(self, item: pytest.Item) -> bool:
        flag = "benchmark_skip" if is_timed(item) else "benchmark_only"
        return bool(self.config.getoption(flag, False))

    def _conclude(
        self, item: pytest.Item, report: pytest.TestReport, call: pytest.CallInfo[None]
    ) -> None:
        """Every gate gets one verdict in the record, however its test ended."""
        record = item.stash.get(RECORD, None)
        if call.excinfo and (not record or record.verdict == "pass"):
            text = str(call.excinfo.value) or call.excinfo.typename
            fault = Fault(kind="skipped" if report.skipped else "error", text=text)
            record = self._unmeasured(item, fault)
        elif not record:
            fault = Fault(kind="error", text="the test ended without calling its gate")
            record = self._unmeasured(item, fault)
        swallowed = report.passed and record.verdict != "pass"
        strictly = record.verdict == "fail" and not record.sides and report.skipped
        if swallowed or strictly:
            report.outcome = "failed"
            report.longrepr = printable(f"{record.name}: {record.message}")
        report.duration = max(report.duration, record.seconds)
        for properties in (item.user_properties, report.user_properties):
            properties.append(("pgaio_verdict", record.verdict))
        with _as_usage_error():
            self._begin().add(record)


def _keep_as_text(report: pytest.TestReport, message: str) -> None:
    """pytest prints a label or an SQL error as it is, and a CI runner would obey it."""
    if printable(message) == message:
        return
    if isinstance(report.longrepr, tuple):
        path, line, reason = report.longrepr
        report.longrepr = (path, line, printable(reason))
    else:
        report.longrepr = printable(report.longreprtext)


def _unforeseen_fixture(name: str) -> PgaioError:
    return PgaioError(
        f"{name} runs once for each method, so pytest must know of it while collecting; "
        "make it, or pgaio_setup, an argument of the test"
    )


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except PgaioError as error:
        raise pytest.UsageError(printable(str(error))) from None
    except OSError as error:
        raise pytest.UsageError(f"pgaio: {error}") from None
