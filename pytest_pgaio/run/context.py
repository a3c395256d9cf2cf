"""The build under test and its hosts, each made on first use. Collecting tests needs neither."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from ..builds.build import Build, ask
from ..builds.select import check_source, reference_build, source_of, subject_build
from ..builds.sides import Source
from ..hosts.hosts import Hosts
from ..options.table import Options
from ..options.values import DEFAULT_WORKERS, Workers
from ..patch.changes import Changes
from ..patch.find import find_changes
from ..servers.config_file import ConfigFile, read_config
from ..servers.settings import Setup, name_of, only_in_others, validate
from ..system.cache import Cache
from ..system.errors import OverLimit, PgaioError
from ..system.process import Say
from ..system.signals import resume
from ..system.workspace import machine_lock


class Context:
    def __init__(self, options: Options, say: Say) -> None:
        self.options = options
        self.say = say
        self.stack = ExitStack()
        self.stack.callback(resume)
        self.others: list[Build] = []
        """The run's builds beside the subject. Set them before using `hosts`."""
        self._has_turn = False
        self._changes: dict[str, Changes] = {}

    @cached_property
    def cache(self) -> Cache:
        cache = Cache(self.say)
        self.stack.callback(cache.close)
        return cache

    @cached_property
    def source(self) -> Source | None:
        return source_of(self.cache, self.options)

    @cached_property
    def subject(self) -> Build:
        if self.source:
            check_source(self.source, self.options)
            self.take_turn()
        return subject_build(self.cache, self.options, self.source)

    @cached_property
    def reference(self) -> Build | None:
        """The one that the options name or imply."""
        return reference_build(self.cache, self.options, self.subject, self.source)

    def changes_since(self, build: Build) -> Changes:
        if (digest := build.info.digest) not in self._changes:
            self._changes[digest] = find_changes(self.cache, self.subject, build)
        return self._changes[digest]

    @cached_property
    def config(self) -> ConfigFile | None:
        """Read in a hosts of its own, since the run's hosts is made with its settings."""
        if not self.options.config:
            return None
        with ExitStack() as stack:
            hosts = Hosts(Options(datadir=self.options.datadir), self.cache, self.subject, stack)
            server = stack.enter_context(hosts.local.throwaway(self.subject, Setup("sync"), {}))
            return read_config(self.options.config, server, self.others)

    @cached_property
    def settings(self) -> dict[str, str]:
        """The user's settings for every server."""
        validate(self.builds, self.options.set)
        return {**(self.config.settings if self.config else {}), **self.options.set}

    @property
    def notes(self) -> list[str]:
        note = self.config.note() if self.config else None
        return [*filter(None, [note]), *self.lacks(self.builds, self.settings)]

    @property
    def builds(self) -> list[Build]:
        return [*self.others, self.subject]

    def lacks(self, builds: Sequence[Build], settings: Mapping[str, str]) -> Iterator[str]:
        """A note for each build that runs without some of these settings."""
        for build in builds:
            if names := ", ".join(only_in_others(build, settings, self.builds)):
                yield f"{name_of(build)} runs without {names}, which it does not have"

    @cached_property
    def hosts(self) -> Hosts:
        options = replace(self.options, set=self.settings)
        return Hosts(options, self.cache, self.subject, self.stack, self.others)

    def take_turn(self) -> None:
        """Wait until no other run on this machine is compiling or timing."""
        if not self._has_turn:
            self.stack.enter_context(machine_lock(self.say))
            self._has_turn = True

    def setups(self, workers: Sequence[Workers] = ("auto",)) -> list[Setup]:
        if self.options.server:
            return [Setup.managed(label) for label in list(self.options.server)[1:]]
        setups = []
        for method in self.options.io_method or [self._default("io_method") or "worker"]:
            if method == "worker":
                counts = self.options.io_workers or workers
                setups += [self._own_pool if n == "auto" else Setup(method, n) for n in counts]
            else:
                setups.append(Setup(method))
        return list(dict.fromkeys(setups))

    @cached_property
    def _own_pool(self) -> Setup:
        fewest = self._default("io_min_workers")
        count = fewest or self._default("io_workers") or DEFAULT_WORKERS
        return Setup("worker", int(count), elastic=bool(fewest))

    def _default(self, setting: str) -> str | None:
        """A checkout is asked without building it, so that a wrong argument is found at once."""
        if self.source and self.options.source:
            return self.source.patched.default_of(setting)
        return ask(self.subject.bindir, setting) if setting in self.subject.settings else None

    def require(self, setup: Setup) -> None:
        """A method that cannot start is skipped under `all`, and an error if asked for by name."""
        if cause := self.hosts.local.unavailable(self.subject, setup.method):
            message = f"{setup} is unavailable: {cause}"
            if self.options.every_method and not self.options.strict:
                raise OverLimit(message, self.subject.info.digest)
            raise PgaioError(message)
