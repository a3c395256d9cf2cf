"""The end of a run: its outputs, and what it leaves on the screen."""

import sys
from collections.abc import Callable, Collection, Generator
from contextlib import suppress
from functools import partial
from typing import Any

import pytest

from ..report import terminal
from ..report.text import printable
from ..run.gates import GateRun
from ..system.errors import PgaioError
from ..system.outputs import abandon
from ..system.signals import interruptible, uninterrupted
from ..verdict.policy import conclude

_NEED_THE_TABLE = ("benchmark_compare", "benchmark_compare_fail", "benchmark_histogram")


class Ending:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._run: GateRun | None = None
        self._failures: list[str] = []
        self._unwritten = ""

    def finish(self, run: GateRun, families: Collection[str] | None) -> int:
        """Write the outputs, and return the exit code."""
        self._run = run
        try:
            run.finish(families)
        except (PgaioError, OSError) as error:
            self._failures = str(error).splitlines()
            return 1
        return conclude(run.record).code

    def pytest_plugin_registered(self, plugin_name: str) -> None:
        """A run goes on when standard output is full, since it may have other outputs."""
        if plugin_name == "terminalreporter":
            writer = self._config.get_terminal_writer()
            for name in ("write", "flush"):
                setattr(writer, name, partial(self._try_writing, getattr(writer, name)))

    def _try_writing(self, write: Callable[..., None], *arguments: Any, **options: Any) -> None:
        try:
            write(*arguments, **options)
        except OSError as error:
            if isinstance(error, BrokenPipeError):
                raise
            abandon(sys.stdout)
            self._unwritten = f"cannot write standard output: {error.strerror}"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """The run is ending anyway, so a signal has nothing left to stop."""
        with suppress(KeyboardInterrupt), interruptible(), uninterrupted():
            yield
        if self._unwritten:
            session.exitstatus = session.exitstatus or 1
            with suppress(OSError):
                for failure in (self._unwritten, *self._failures):
                    print(printable(f"ERROR: {failure}"), file=sys.stderr)

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        """pytest's capturing puts the full file back, and its last flush would then raise."""
        if self._unwritten:
            abandon(sys.stdout)

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_benchmark_group_stats(self) -> Generator[None, Any, Any]:
        """Its table shows one side of each gate and no verdict, so it is left to -v."""
        groups = yield
        if self._verbose or any(map(self._config.getoption, _NEED_THE_TABLE)):
            return groups
        return [(name, benchmarks) for name, benchmarks in groups if name != "pgaio"]

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not (run := self._run):
            return
        terminalreporter.section("pgaio")
        width = self._config.get_terminal_writer().fullwidth
        lines = terminal.summary(run.record, run.changes, verbose=self._verbose, width=width)
        for line, style in lines:
            terminalreporter.line(line, **({style: True} if style else {}))
        for failure in self._failures:
            terminalreporter.line(printable(f"ERROR: {failure}"), red=True)

    @property
    def _verbose(self) -> bool:
        return self._config.get_verbosity() > 0
