"""What a run says while it works: lines, and on a terminal one live progress bar."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import nullcontext
from typing import Any, TextIO

import pytest
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from ..record.gate import GateRecord
from ..report.text import printable
from .outcomes import INCONCLUSIVE

LINE_EVERY = 15
"""Seconds between two lines of progress in a log."""


class Screen:
    def __init__(self, config: pytest.Config) -> None:
        self._at_margin = True
        self._verbose = config.get_verbosity() > 0
        self._quiet: set[str] = set()
        self._plugins = config.pluginmanager
        self._waiting: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._bar: Progress | None = None
        self._shown = time.monotonic()
        self._status = ""
        self._stream: TextIO | None = None
        self._print: Callable[[str], None] = lambda line: self._write(f"{line}\n")

    def divert(self, stream: TextIO, print_line: Callable[[str], None]) -> None:
        """From now on the bar goes to this stream, and the lines to this function."""
        self._stream, self._print = stream, print_line

    def speak_for(self, gates: Iterable[pytest.Item], *, alone: bool) -> None:
        """Gates end in no order, so pytest's letters and file names would only break our lines."""
        if self._verbose:
            return
        self._quiet = {item.nodeid for item in gates}
        if alone and (reporter := self._plugins.getplugin("terminalreporter")):
            reporter.showfspath = False

    def announce(self, gate: GateRecord) -> None:
        if gate.id in self._quiet and gate.verdict in ("fail", "error", "inconclusive"):
            self.say(f"{gate.verdict}: {gate.name}: {gate.message.partition(chr(10))[0]}")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        reporter = self._plugins.getplugin("terminalreporter")
        if nodeid not in self._quiet or (reporter and reporter.showfspath):
            self._at_margin = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid not in self._quiet:
            self._at_margin = False

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Generator[None, Any, Any]:
        category, letter, word = yield
        if report.skipped and INCONCLUSIVE in getattr(report, "user_properties", ()):
            category, letter, word = "inconclusive", "?", "INCONCLUSIVE"
        return category, "" if report.nodeid in self._quiet else letter, word

    def say(self, line: str) -> None:
        """Only the main thread may touch pytest's capturing, so others' lines wait for it."""
        self._waiting.put(line)
        if threading.current_thread() is threading.main_thread():
            self.flush()

    def flush(self) -> None:
        while not self._waiting.empty():
            self.clear()
            self._print(f"pgaio: {printable(self._waiting.get())}")

    def progress(self, done: float, total: float, status: str, *, live: bool) -> None:
        """A bar is `live` only between tests, since pytest captures what a test prints."""
        self.flush()
        reporter = self._plugins.getplugin("terminalreporter")
        text = printable(status)
        if reporter and live and (self._stream or sys.stdout).isatty():
            self._draw(done, total, text)
        elif time.monotonic() - self._shown > LINE_EVERY and text != self._status:
            self._shown, self._status = time.monotonic(), text
            self.say(text)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _draw(self, done: float, total: float, text: str) -> None:
        if not self._bar:
            self._write("")
            line = Column(no_wrap=True, overflow="ellipsis", ratio=1)
            # No thread redraws it, so nothing runs beside a timed sample.
            self._bar = Progress(
                BarColumn(12),
                TextColumn("{task.description}", markup=False, table_column=line),
                console=Console(file=self._stream, force_terminal=True),
                auto_refresh=False,
                transient=True,
                expand=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(text, total=total, completed=int(done))
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, description=text, refresh=True)

    def _write(self, text: str) -> None:
        reporter = self._plugins.getplugin("terminalreporter")
        capture = self._plugins.getplugin("capturemanager")
        if reporter:
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                reporter.write(text if self._at_margin else f"\n{text}", flush=True)
                self._at_margin = True
