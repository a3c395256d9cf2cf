"""The pytest run behind `pgaio check`. It speaks on standard error, and leaves the mail to us."""

import io
import os
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass

import pytest

from ..check.check_run import CheckRun
from ..record.run_record import RunRecord
from ..run.context import Context
from ..run.gates import Selection
from ..run.new_settings import Varied
from ..system.errors import tail
from ..system.signals import stoppable
from . import SESSION
from .catalog import SUITE_ALONE
from .configuration import as_usage_error
from .progress import time_left
from .session import Session


@dataclass(eq=False)
class Check:
    command: Sequence[str]
    seconds: float
    varied: Varied
    choose_builds: Callable[[Context], None]
    """For builds that pytest's options cannot name."""
    say: Callable[[str], None]
    record: RunRecord | None = None
    """None if it ended before the first gate."""

    def run(self, arguments: Sequence[str]) -> int:
        with stoppable(), redirect_stdout(output := io.StringIO()):
            code = pytest.main([*SUITE_ALONE, f"--rootdir={os.getcwd()}", *arguments], [self])
        crashed = code == pytest.ExitCode.INTERNAL_ERROR
        if crashed or (self.record.other_failures if self.record else code in (1, 5)):
            self.say(tail(output.getvalue(), 60))
        return code

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(CheckSession(config, self), SESSION)


class CheckSession(Session):
    def __init__(self, config: pytest.Config, check: Check) -> None:
        super().__init__(config)
        self._check = check
        self.screen.divert(sys.stderr, check.say)

    def new_run(self, selected: Selection) -> CheckRun:
        check = self._check
        run = CheckRun(self.context, selected, check.command, check.seconds, check.varied)
        check.record = run.record
        return run

    def pytest_sessionstart(self) -> None:
        with as_usage_error():
            if self.collecting.fault:
                raise self.collecting.fault
            self._check.choose_builds(self.context)

    @pytest.hookimpl(specname="pytest_runtestloop", wrapper=True, trylast=True)
    def pytest_search_after_the_gates(self) -> Generator[None, object, object]:
        result = yield
        if isinstance(run := self._run, CheckRun):

            def show(doing: str) -> None:
                left, whole = run.scheduler.remaining, self._check.seconds
                text = f"searching: up to {time_left(left)}; {doing}"
                self.screen.progress(whole - left, whole, text, live=True)

            try:
                run.search(show)
            finally:
                self.screen.clear()
        return result
