"""One run of `pgaio compare`: it samples every workload in turn, and keeps the record."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

from ..builds.build import ask
from ..record.comparison import Comparison
from ..record.run import RunRecord
from ..run.context import Context
from ..servers.machine import describe, watch_noise
from ..servers.settings import COMMON, Setup, validate
from ..system.errors import PgaioError
from ..verdict.precision import ERROR
from .entrants import Entrant
from .heat import Heat
from .instructions import count_instructions
from .lineup import Lineup
from .tasks import Task

PROGRESS_SECONDS = 15


@dataclass(frozen=True)
class Goal:
    precision: float
    seconds: float
    """For sampling. Building, loading data and counting instructions come on top."""


class Contest:
    def __init__(
        self, context: Context, entrants: Sequence[Entrant], goal: Goal, command: str
    ) -> None:
        self._context = context
        self._goal = goal
        self._builds = {entrant.name: entrant.build for entrant in entrants}
        self._started = time.monotonic()
        has_methods = "io_method" in context.subject.settings
        context.others = [e.build for e in entrants if e.build is not context.subject]
        self.comparison = Comparison(
            precision=goal.precision,
            error=ERROR,
            time_limit=goal.seconds,
            builds=[entrant.named() for entrant in entrants],
            contenders={},
            default_setup=str(Setup.own_pool(context.subject)) if has_methods else "sync",
            shared_settings=context.settings,
        )
        options = context.options
        self.record = RunRecord(
            tool=version("pytest-pgaio"),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            command=command,
            profile=options.profile.name,
            options=options.recorded(),
            machine=describe(context.hosts.workspace.path, None, str(options.disk)),
            subject=context.subject.info,
            references=[build.info for build in context.others],
            notes=context.notes,
            storage=options.storage.name if options.storage else None,
            latency=options.disk.latency,
            delays=context.hosts.resources.disks.delays(),
            memory_cap_mb=options.memory,
            comparison=self.comparison,
        )
        for number, entrant in enumerate(entrants):
            validate(entrant.build, context.options.set)
            digest = entrant.build.info.digest
            if twins := [e.name for e in entrants[:number] if e.build.info.digest == digest]:
                self.record.notes.append(f"{twins[0]} and {entrant.name} are the same programs")

    def available(self, setups: Sequence[Setup], *, required: bool) -> list[Setup]:
        """Those that every build can start."""
        for setup in setups:
            for name, build in self._builds.items():
                if cause := self._context.hosts.local.unavailable(build, setup.method):
                    if required:
                        raise PgaioError(f"{setup} is unavailable in {name}: {cause}")
                    self.record.unavailable[setup.method] = cause
                    self.record.notes.append(f"{setup} is left out, since in {name}: {cause}")
                    break
        return [setup for setup in setups if setup.method not in self.record.unavailable]

    def check(self, varied: Mapping[str, Sequence[str]]) -> None:
        """Have every build accept each value, and note what the setting is when left alone."""
        for name, values in varied.items():
            for build in self._builds.values():
                for value in values:
                    validate(build, {name: value})
            given = {**COMMON, **self._context.settings}.get(name)
            bindir = self._context.subject.bindir
            usual = ask(bindir, name, {name: given} if given else None)
            same = (value for value in values if ask(bindir, name, {name: value}) == usual)
            self.comparison.defaults[name] = next(same, usual)

    def measure(
        self, tasks: Sequence[Task], lineup: Lineup, seconds: float, *, instructions: bool
    ) -> None:
        """Add the workloads to the record. After Ctrl-C, that holds the rounds that were whole."""
        hosts, say, precision = self._context.hosts, self._context.say, self._goal.precision
        self.comparison.contenders |= lineup.contenders
        say(
            f"comparing {len(lineup.contenders)} variants on {', '.join(t.name for t in tasks)}: "
            f"to a precision of {100 * precision:g}%, sampling for at most {seconds:.0f} s"
        )
        error = ERROR / (len(tasks) * len(lineup.pairs))
        heats = [
            Heat(hosts.local, task, lineup, self._builds, precision=precision, error=error)
            for task in tasks
        ]
        watch, noise = watch_noise(), None
        try:
            self._sample(heats, seconds)
            noise = watch()
            if instructions:
                count_instructions(hosts.local, heats, say)
        finally:
            noise = noise or watch()
            self.record.gates += [heat.finish(noise) for heat in heats]
            self.record.seconds = time.monotonic() - self._started

    def _sample(self, heats: Sequence[Heat], seconds: float) -> None:
        """Workloads share the time evenly, and what a settled one leaves goes to the others."""
        for heat in heats:
            heat.advance()  # The first round copies the data, so the clock starts after it.
            heat.seconds = 0
        said = time.monotonic()
        deadline = said + seconds
        while unsettled := [heat for heat in heats if heat.open]:
            if (now := time.monotonic()) > deadline:
                return
            if now > said + PROGRESS_SECONDS:
                said = now
                names = ", ".join(heat.task.name for heat in unsettled)
                self._context.say(f"up to {deadline - now:.0f} s left for {names}")
            min(unsettled, key=lambda heat: heat.seconds).advance()
