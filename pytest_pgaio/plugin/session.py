"""The hooks of a run that uses the plugin. They select, delegate to the runner, and report."""

import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import Any

import pytest

from ..errors import PgaioError, Unavailable
from ..measure.plan import Plan
from ..measure.record import GateRecord, Shard
from ..options.parse import DEFAULT_WORKERS, matches
from ..report import explain, terminal
from ..runner import Runner
from ..server.base import Server
from ..server.settings import Setup
from . import selection
from .configuration import command, read_options
from .gates import Submit
from .replay import Replay
from .selection import is_gate, is_timed, name_of

_RECORD = pytest.StashKey[GateRecord]()
_INCONCLUSIVE = ("pgaio_verdict", "inconclusive")


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._replay = Replay()
        self._names: set[str] = set()
        self._shard: Shard | None = None
        self._share = 1
        self._planned = 0
        self._closing: list[str] = []
        self._at_margin = True
        self._fault: PgaioError | None = None
        try:
            self.options = read_options(config)
        except PgaioError as error:
            # Raised during collection, it would be shown as a traceback.
            self._fault = error
        else:
            self.runner = Runner(self.options, config.rootpath, self._say)
            config.add_cleanup(self.runner.stack.close)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        if self._fault:
            return
        sizes = self.options.sizes
        own = {str(mark.args[0]) for mark in metafunc.definition.iter_markers("parametrize")}
        for name in metafunc.fixturenames:
            if isinstance(cells := sizes.get(name), tuple) and name not in own:
                metafunc.parametrize(name, cells)
        sweep = selection.marked(metafunc.definition).get("sweep")
        workers: Any = sizes["swept_workers"] if sweep else (DEFAULT_WORKERS,)
        try:
            metafunc.parametrize("pgaio_setup", self.runner.setups(workers), ids=str)
        except PgaioError as error:
            self._fault = error

    def submitter(self, item: pytest.Item, benchmark: Any) -> Submit:
        if hasattr(self.config, "workerinput"):
            pytest.fail(
                "gates cannot run under pytest-xdist, since timed work must not overlap; "
                "split them over machines with --pgaio-shard=I/N",
                pytrace=False,
            )

        def submit(plan: Plan) -> None:
            __tracebackhide__ = True
            if _RECORD in item.stash:
                raise PgaioError("a test is one gate, with one verdict; parametrize the test")
            plan = selection.sized(plan, self.options)
            record = item.stash[_RECORD] = self._new_record(item)
            self.runner.measure(record, plan)
            if benchmark is not None:
                self._replay.export(benchmark, record)
            if record.verdict in ("fail", "error"):
                pytest.fail("\n".join(explain.failure(record)), pytrace=False)
            if record.verdict != "pass":
                pytest.skip(f"{record.name}: {record.verdict}: {record.message}")

        return submit

    @contextmanager
    def throwaway(self, item: pytest.Item, setup: Setup) -> Iterator[Server]:
        if self.options.server:
            raise Unavailable("pgaio_server gives only servers of our own")
        self.runner.require(setup)
        settings = {**self.options.set, **selection.marked(item).get("settings", {})}
        with self.runner.lab.throwaway(self.runner.subject, setup, settings) as server:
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
        with _as_usage_error():
            if self._fault:
                raise self._fault
            options = self.options
            for name in ("gate", "bound", "build_bound", "stored_bound", "accept"):
                certain = self._collected_all or bool(self.config.getoption(f"pgaio_{name}"))
                if self._names:
                    selection.check_patterns(getattr(options, name), self._names, certain=certain)
            chosen = [
                item
                for item in sorted(items, key=selection.turn)
                if not options.gate or any(matches(p, name_of(item)) for p in options.gate)
            ]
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
        if left_out := set(items) - set(chosen):
            self.config.hook.pytest_deselected(items=list(left_out))
        items[:] = chosen

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        gates = [item for item in session.items if is_gate(item)]
        distributed = hasattr(self.config, "workerinput")
        if self.config.option.collectonly or session.testsfailed or distributed:
            return (yield)
        with _as_usage_error(), _sigterm_interrupts():
            if gates or self._shard:
                self._begin(gates)
            elif any(map(selection.setup_of, session.items)):
                self._say(f"under test: {self.runner.subject.info}")
            self._at_margin = False
            return (yield)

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
        if ended and is_gate(item) and hasattr(self.runner, "record"):
            self._conclude(item, report, call)
        return report

    def pytest_runtest_logreport(self) -> None:
        self._at_margin = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if report.skipped and _INCONCLUSIVE in getattr(report, "user_properties", ()):
            return "inconclusive", "?", "INCONCLUSIVE"
        return None

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._fault or not hasattr(self.runner, "record"):
            return
        record = self.runner.record
        record.finished = len(record.gates) == self._planned and exitstatus in (0, 1, 5)
        families = {name.partition("[")[0] for name in self._names}
        try:
            self._closing = self.runner.finish(families if self._collected_all else None)
            code = record.conclusion()[0]
        except PgaioError as error:
            self._closing, code = [f"ERROR: {error}"], 1
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = code

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._fault and hasattr(self.runner, "record"):
            terminalreporter.section("pgaio")
            for line, style in terminal.summary(self.runner.record, self._closing):
                terminalreporter.line(line, **({style: True} if style else {}))

    @property
    def _collected_all(self) -> bool:
        narrowed = any(
            self.config.getoption(name, None) for name in ("ignore", "ignore_glob", "lf")
        )
        return self.config.args_source != pytest.Config.ArgsSource.ARGS and not narrowed

    def _begin(self, gates: list[pytest.Item]) -> None:
        self._planned = len(gates)
        self.runner.begin(
            [plan for item in gates if (plan := selection.plan_of(item, self.options))],
            timed=sum(map(is_timed, gates)),
            share=self._share,
            shard=self._shard,
            command=command(self.config, selection=True),
            recording=command(self.config, "--update-baselines", selection=True),
        )

    def _new_record(self, item: pytest.Item) -> GateRecord:
        extra = (f"--pgaio-gate={name_of(item)}", f"--pgaio-share={self._share}")
        rerun = command(self.config, *extra, selection=False)
        kind: Any = "timed" if is_timed(item) else "counter"
        return GateRecord(id=item.nodeid, name=name_of(item), kind=kind, rerun=rerun)

    def _conclude(
        self, item: pytest.Item, report: pytest.TestReport, call: pytest.CallInfo[None]
    ) -> None:
        """Every gate gets one verdict in the record, however its test ended."""
        record = item.stash.get(_RECORD, None) or self._new_record(item)
        if report.passed and record.verdict != "pass":
            report.outcome = "failed"
            record.message = record.message or "the test ended without calling its gate"
            report.longrepr = f"{record.name}: {record.message}"
        elif call.excinfo and not (record.message and record.verdict != "pass"):
            record.verdict = "skipped" if report.skipped else "error"
            record.message = str(call.excinfo.value) or call.excinfo.typename
        for properties in (item.user_properties, report.user_properties):
            properties.append(("pgaio_verdict", record.verdict))
        self.runner.record.gates.append(record)
        with _as_usage_error():
            self.runner.save()

    def _say(self, line: str) -> None:
        plugins = self.config.pluginmanager
        reporter, capture = (
            plugins.getplugin("terminalreporter"),
            plugins.getplugin("capturemanager"),
        )
        if reporter:
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                margin = "" if self._at_margin else "\n"
                reporter.write(f"{margin}pgaio: {terminal.printable(line)}\n", flush=True)
                self._at_margin = True


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except PgaioError as error:
        raise pytest.UsageError(str(error)) from None
    except OSError as error:
        raise pytest.UsageError(f"pgaio: {error}") from None


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    """A cancelled CI job then ends like Ctrl-C: servers stop and the reports are written."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
