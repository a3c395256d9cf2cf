"""Which test files reach changed code. They are played natively, in their order, with traps."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import psutil

from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..patch.changes import Place
from ..patch.traps import Traps
from ..servers.local import LocalServer
from ..system.errors import PgaioError
from ..system.workspace import discard
from .choosing import choose_files
from .lines import Lines
from .player import SERVER_ENV, Player
from .reach import Addresses, Places, may_reach
from .statement import shortened
from .tree import CORE, SqlTest, Suite

REPEATS = 1000
"""Hits that are counted in one file, beside the first of each trap."""
MOST_CRASHES = 3


@dataclass
class Survey:
    chosen: dict[SqlTest, set[Place]] = field(default_factory=dict)
    """Each with the lines that it is chosen for. The host has the state before each."""
    reached: set[Place] = field(default_factory=set)
    crashes: dict[SqlTest, str] = field(default_factory=dict)
    """What happened, for each file that the server under test did not survive."""
    notes: list[str] = field(default_factory=list)


@dataclass
class Surveyor:
    host: LocalHost
    player: Player
    sides: Sequence[Variant]
    """The build under test and the reference."""
    wanted: Addresses
    selected: Collection[SqlTest]
    """Other files are played only for the state that they leave."""
    first: Collection[SqlTest]
    """These are played even once all lines are reached."""
    named: Collection[SqlTest]
    """These are chosen whatever they reach."""
    watch: Callable[[str], None]

    def __post_init__(self) -> None:
        self._survey = Survey()
        self._places = Places(self.wanted)
        self._hits: dict[SqlTest, Counter[Place]] = {}
        self._states: dict[tuple[Suite, int], list[Path]] = {}

    def survey(self, tests: Sequence[SqlTest]) -> Survey:
        """The modules' suites go first, since they are short."""
        suites = {suite: list(own) for suite, own in groupby(tests, lambda test: test.suite)}
        for suite in sorted(suites, key=lambda suite: suite.folder == CORE):
            last = max((test.group for test in self.selected if test.suite == suite), default=-1)
            needed = [test for test in suites[suite] if test.group < last or test in self.selected]
            if self._is_worth_playing(needed):
                try:
                    self._play_suite(needed)
                except PgaioError as error:
                    self._survey.notes.append(f"the tests in {suite.folder} ended early: {error}")
        self._drop_states(spare=None)
        return self._survey

    def _is_worth_playing(self, tests: Sequence[SqlTest]) -> bool:
        if not tests or len(self._survey.crashes) >= MOST_CRASHES:
            return False
        left = self.wanted.keys() - self._survey.reached
        return any(test in self.first for test in tests) or any(
            may_reach(tests[0].suite, place, self.wanted[place]) for place in left
        )

    def _play_suite(self, tests: Sequence[SqlTest]) -> None:
        host, resources = self.host, self.host.resources
        traps = Traps(resources.cache, resources.workspace, self._places)
        sides = [replace(self.sides[0], workload=tests[0], env=SERVER_ENV | traps.env)]
        # Builds that can share their states do, so that no chance in those sets them apart.
        if len({host.clusters.format_of(side.build) for side in self.sides}) > 1:
            sides.append(replace(self.sides[1], workload=tests[0], env=SERVER_ENV))
        with ExitStack() as stack, ThreadPoolExecutor() as pool:
            servers = [stack.enter_context(host.disposable(side, empty=True)) for side in sides]
            states: list[Path | None] = [None for _ in servers]
            for server in servers:
                with server.watched():
                    server.start()
                    self.player.prepare(server, tests[0].suite)
            while self._is_worth_playing(tests):
                group = [test for test in tests if test.group == tests[0].group]
                tests, key = tests[len(group) :], (group[0].suite, group[0].group)
                self._states[key] = list(pool.map(self._keep_state, servers, group[:1] * 2, states))
                states = [*self._states[key]]
                self._drop_states(spare=key)
                others = [pool.submit(self._only_play, server, group) for server in servers[1:]]
                for test in group:
                    self.watch(test.cell)
                    self._play_trapped(servers[0], test, traps)
                for other in others:
                    other.result()

    def _play_trapped(self, server: LocalServer, test: SqlTest, traps: Traps) -> None:
        survey = self._survey
        traps.take()
        traps.rearm(server.processes())
        traps.repeat(REPEATS)
        try:
            with server.watched():
                self.player.play(server, test)
                traps.repeat(0)
                hits = self._places.hit(traps.take_counts())
                self.player.await_end(server)
        except PgaioError as error:
            if test in self.selected and len(survey.crashes) < MOST_CRASHES:
                survey.crashes[test] = _crash(test, server.log_text(), error)
            _recover(server)
            return
        if test in (self.selected if hits else self.named):
            self._hits[test] = hits
            survey.reached |= hits.keys()

    def _only_play(self, server: LocalServer, group: Sequence[SqlTest]) -> None:
        """The test of a bug may well crash the build that has the bug."""
        for test in group:
            try:
                with server.watched():
                    self.player.play(server, test)
                    self.player.await_end(server)
            except PgaioError:
                _recover(server)

    def _keep_state(self, server: LocalServer, test: SqlTest, last: Path | None) -> Path:
        host = self.host
        state = host.resources.workspace.new_folder("state")
        with server.watched():
            server.stop()
            _copy_changes(server.data, state / "data", last / "data" if last else None)
            server.start()
        host.clusters.adopt(server.launch.build, host.resources.data_for(test), state)
        return state

    def _drop_states(self, spare: tuple[Suite, int] | None) -> None:
        """All states would fill a gigabyte, so files that lose against later ones are forgotten."""
        survey = self._survey
        survey.chosen = {test: set(hits) for test, hits in self._hits.items() if test in self.named}
        survey.chosen = choose_files(self._hits, self.first) | survey.chosen
        self._hits = {test: hits for test, hits in self._hits.items() if test in survey.chosen}
        needed = {(test.suite, test.group) for test in (*survey.chosen, *survey.crashes)}
        for key in self._states.keys() - needed - {spare}:
            for state in self._states.pop(key):
                discard(state)


def _crash(test: SqlTest, log: str, error: PgaioError) -> str:
    """The server logs the statement, with a tab before each of its further lines."""
    where = test.path
    if running := re.search(r"Failed process was running: (.*(?:\n\t.*)*)", log):
        line = Lines(test.script).anywhere(running[1])
        where += f"{f':{line}' if line else ''}, `{shortened(running[1])}`"
    return f"the server under test did not survive {where}\n{error}"


def _recover(server: LocalServer) -> None:
    with server.watched():
        with suppress(psutil.NoSuchProcess):
            server.crash()
        server.start()


def _copy_changes(source: Path, target: Path, last: Path | None) -> None:
    """A file that is as it was in the `last` copy is only linked to that."""

    def copy(file: str, to: str) -> None:
        now, earlier = os.stat(file), f"{last}{file.removeprefix(str(source))}"
        with suppress(FileNotFoundError):
            then = os.stat(earlier)
            if (then.st_mtime_ns, then.st_size) == (now.st_mtime_ns, now.st_size):
                os.link(earlier, to)
                return
        shutil.copy2(file, to)

    shutil.copytree(source, target, symlinks=True, copy_function=copy if last else shutil.copy2)
