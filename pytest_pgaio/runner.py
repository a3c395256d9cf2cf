"""One run, from the choice of builds to the record, without pytest."""

import dataclasses
import os
import re
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import psutil
import psycopg

from .baselines import store
from .baselines.reference import implied_reference
from .baselines.update import update
from .builds.build import Build, ask
from .builds.select import reference_build, subject_build
from .cache import Cache
from .errors import PgaioError, Unavailable, Undecided
from .measure import machine, wording
from .measure.fit import check_fit
from .measure.gate import Measurement
from .measure.lab import Lab
from .measure.plan import Plan
from .measure.record import RUN_ALPHA, GateRecord, RunRecord, Shard
from .measure.rounds import Budget, Limits
from .options.parse import DEFAULT_WORKERS, Options
from .process import Say
from .report import render, table
from .server import settings
from .server.settings import Setup
from .server.workspace import machine_lock
from .workloads.base import Workload


class Runner:
    record: RunRecord

    def __init__(self, options: Options, root: Path, say: Say) -> None:
        self.options = options
        self.say = say
        self.stack = ExitStack()
        self._root = root
        self._timing = False

    @cached_property
    def cache(self) -> Cache:
        cache = Cache(self.say)
        self.stack.callback(cache.close)
        return cache

    @cached_property
    def subject(self) -> Build:
        if self.options.source:
            self._take_turn()
        return subject_build(self.cache, self.options)

    @cached_property
    def lab(self) -> Lab:
        settings.validate(self.subject, self.options.set)
        return Lab(self.options, self.cache, self.subject, self.stack)

    def setups(self, workers: Sequence[int] = (DEFAULT_WORKERS,)) -> list[Setup]:
        if self.options.server:
            return [Setup(label) for label in list(self.options.server)[1:]]
        return [
            Setup(method, count)
            for method in self.options.io_method or [ask(self.subject.bindir, "io_method")]
            for count in (self.options.io_workers or workers if method == "worker" else [None])
        ]

    def require(self, setup: Setup) -> None:
        """A method that cannot start is skipped under `all`, and an error if asked for by name."""
        if not self.options.server and (cause := self.lab.unavailable(self.subject, setup.method)):
            skip = self.options.every_method and not self.options.strict
            raise (Unavailable if skip else PgaioError)(f"{setup} is unavailable: {cause}")

    def begin(
        self,
        plans: Sequence[Plan],
        *,
        timed: int,
        share: int,
        shard: Shard | None,
        command: str,
        recording: str,
    ) -> None:
        """Get everything ready, and say what is about to be measured."""
        options, subject = self.options, self.subject
        self._recording = recording
        self._take_turn()
        self._reference = reference_build(self.cache, options, subject)
        lab = self.lab
        limits = [f"storage {options.storage.name}"] if options.storage else []
        limits += [f"memory {options.memory} MB"] if options.memory else []
        self.record = record = RunRecord(
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            command=command,
            profile=options.profile.name,
            machine=machine.describe(lab.workspace.path, options.testbed, ", ".join(limits)),
            subject=subject.info,
            references=[self._reference.info] if self._reference else [],
            reference_requested=self._reference is not None,
            storage=options.storage.name if options.storage else None,
            memory_cap_mb=options.memory,
            servers={
                label: f"PostgreSQL {m.version // 10000}.{m.version % 10000}, io_method "
                f"{m.settings.get('io_method', 'none')}, round trip {wording.seconds(m.round_trip)}"
                for label, m in lab.managed.items()
            },
            prices=dict(options.price),
            strict=options.strict,
            updating=options.update_baselines,
            absolute=options.absolute,
            share=share,
            shard=shard,
            notes=subject.info.warnings(),
        )
        self._baselines, origin = self._read_baselines()
        compares = self._reference_for(None)[0]
        if self._reference:
            record.notes += self._reference.info.warnings()
            if self._reference.info.digest == subject.info.digest:
                record.notes.append("both sides run the same build: their programs are identical")
        usual = options.profile.budget(timed, reference=compares is not None)
        self._budget = Budget(options.budget or usual, timed)
        estimate = check_fit(lab, plans, compares)
        if "io_uring" in options.io_method and (cause := lab.unavailable(subject, "io_uring")):
            record.unavailable["io_uring"] = cause
        warnings = (f"warning: {line}" for line in table.warnings(record))
        for line in (*table.header(record), f"baselines: {origin}", estimate, *warnings):
            self.say(line)
        self.save()

    def measure(self, record: GateRecord, plan: Plan) -> None:
        """Run one gate and fill in its record. A fault becomes its verdict."""
        started, sampled = time.monotonic(), self.lab.sampling_seconds
        record.kind, record.unit = plan.kind, plan.workload.unit
        record.parameters = self._parameters(plan)
        record.testbed = self.record.machine.testbed
        try:
            self.require(plan.setup)
            measurement = self._measurement(record, plan)
            measurement.run()
            if record.verdict in ("fail", "inconclusive"):
                measurement.explain()
        except Unavailable as error:
            record.verdict, record.message = "skipped", str(error)
        except Undecided as error:
            record.verdict, record.message = "inconclusive", str(error)
        except (PgaioError, psycopg.Error, OSError) as error:
            record.verdict, record.message = "error", str(error)
        finally:
            if record.verdict == "error":
                record.sides, record.checks, record.counters = {}, [], []
            name = re.sub(r"[^\w.-]+", "-", record.name).strip("-.")
            log = self.options.logs / f"{name}.log" if self.options.logs else None
            self.lab.end_gate(log, clean=record.verdict != "error")
        unclear = ["it is inconclusive"] * (record.verdict == "inconclusive")
        if (
            self.options.strict
            and record.verdict not in ("fail", "error")
            and unclear + record.gaps
        ):
            record.verdict = "fail"
            record.message += f"; --pgaio-strict fails it: {'; '.join(unclear + record.gaps)}"
        record.seconds = time.monotonic() - started
        record.sampling_seconds = self.lab.sampling_seconds - sampled
        if plan.kind != "counter":
            over = any(c.outcome and c.bound and c.ratio.value > c.bound for c in record.checks)
            self._budget.charge(record.seconds, over_bound=over)

    def save(self) -> None:
        """Also called after each gate, so that a killed run leaves what it had finished."""
        launched = psutil.Process().create_time()
        self.record.seconds = time.time() - launched
        if self.lab.first_sample:
            self.record.first_sample_seconds = self.lab.first_sample - launched
        if self.options.json:
            self.record.write(self.options.json)

    def finish(self, families: Collection[str] | None) -> list[str]:
        """Write the record, reports and baselines. Returns what to tell the user."""
        self.save()
        lines = []
        if self.options.update_baselines and self.record.shard:
            lines = ["a shard stores nothing; run pgaio merge --update-baselines on all records"]
        elif self.options.update_baselines:
            prune = self.options.prune_baselines
            lines = update(self._baseline_file, self.record, families=families, prune=prune)
        for kind, path in (("html", self.options.html), ("markdown", self.options.markdown)):
            if path:
                render.write(self.record, kind, path)
        self.cache.prune(self.cache.limit, store.named_builds(self.cache))
        return lines

    @property
    def _baseline_file(self) -> Path:
        folder = self.options.baselines or self._root / "baselines"
        return folder / store.file_name(self.subject.info.major, self.options.profile.name)

    def _take_turn(self) -> None:
        if not self._timing:
            self.stack.enter_context(machine_lock(self.say))
            self._timing = True

    def _read_baselines(self) -> tuple[store.Baselines, str]:
        path = self._baseline_file
        store.remember(self.cache, path)
        if path.parent.exists() and not path.parent.is_dir():
            raise PgaioError(f"{path.parent} is not a folder; give --pgaio-baselines a folder")
        if (
            self.options.update_baselines
            and not self.options.baselines
            and path.parent.is_symlink()
        ):
            raise PgaioError(f"{path.parent} is a link; to write there, give --pgaio-baselines")
        if os.path.lexists(path):
            return store.read_baselines(path), str(path)
        shipped = store.shipped_folder() / path.name
        if shipped.exists() and not (self.options.baselines or self.options.update_baselines):
            return store.read_baselines(shipped), f"those shipped with pytest-pgaio (no {path})"
        return store.Baselines(), f"none yet in {path}"

    def _reference_for(self, entry: store.Entry | None) -> tuple[Build | None, str | None]:
        options, stored = self.options, self._baselines.build_of(entry)
        declined = options.reference or options.update_baselines or options.server
        if self._reference or declined or not stored:
            return self._reference, None
        build, gap = implied_reference(self.cache, stored, self.subject.info)
        if build and build.info not in self.record.references:
            self.record.references.append(build.info)
        if gap and gap not in self.record.notes:
            self.record.notes.append(gap)
        return build, gap

    def _measurement(self, record: GateRecord, plan: Plan) -> Measurement:
        options = self.options
        if options.server:
            plan = self._for_managed(plan)
        entry = self._baselines.entry(record.name, record.parameters)
        reference, gap = self._reference_for(entry)
        record.gaps += [gap] if gap else []
        if entry and (timing := entry.testbeds.get(record.testbed)):
            record.stored_ratio, record.stored_cost = timing.ratio, timing.cost
        elif entry:
            record.stored_elsewhere = {k: t.ratio for k, t in entry.testbeds.items() if t.ratio}
        lacks = "no baseline for this testbed" if entry else "no baseline"
        if not entry and any(other.gate == record.name for other in self._baselines.gates):
            lacks = "its baseline has other parameters"
        least = options.profile.baseline_pairs if options.update_baselines else 0
        return Measurement(
            self.lab,
            plan,
            record,
            reference,
            stored_counters=entry.counters if entry else None,
            no_baseline=f"{lacks}; record one with: {self._recording}",
            alpha=RUN_ALPHA / self.record.share,
            limits=Limits(self._budget.grant(), max(least, options.min_pairs), options.max_pairs),
        )

    def _for_managed(self, plan: Plan) -> Plan:
        if plan.kind == "counter":
            raise Unavailable("I/O counters need a server of our own")
        if not isinstance(plan.against, Setup) or plan.workload.one_core or plan.workload.settings:
            raise Unavailable("it needs server settings, which only a server of our own takes")
        return dataclasses.replace(plan, against=Setup(next(iter(self.options.server))))

    def _parameters(self, plan: Plan) -> dict[str, object]:
        against = plan.against
        control = (
            against.parameters() if isinstance(against, Workload) else against and str(against)
        )
        extra = {"against": next(iter(self.options.server), control), "set": dict(self.options.set)}
        return plan.workload.parameters() | {key: value for key, value in extra.items() if value}
