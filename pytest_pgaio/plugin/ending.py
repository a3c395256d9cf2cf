"""The end of a run: its outputs, and what it leaves on the screen."""

from collections.abc import Collection, Generator
from contextlib import suppress
from typing import Any

import pytest

from ..report import terminal
from ..report.text import printable
from ..run.gates import GateRun
from ..system.errors import PgaioError
from ..system.signals import interruptible, uninterrupted
from ..verdict.policy import conclude

_NEED_THE_TABLE = ("benchmark_compare", "benchmark_compare_fail", "benchmark_histogram")


class Ending:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._run: GateRun | None = None
        self._failures: list[str] = []

    def finish(self, run: GateRun, families: Collection[str] | None) -> int:
        """Write the outputs, and return the exit code."""
        self._run = run
        try:
            run.finish(families)
        except (PgaioError, OSError) as error:
            self._failures = str(error).splitlines()
            return 1
        return conclude(run.record).code

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        """The run is ending anyway, so a signal has nothing left to stop."""
        with suppress(KeyboardInterrupt), interruptible(), uninterrupted():
            yield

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
