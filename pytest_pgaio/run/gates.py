"""One run of gates: it opens each gate, keeps the record, and writes the outputs."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import psutil

from ..builds.select import reference_build
from ..history import baselines as store
from ..history.update import update
from ..kinds import KINDS
from ..kinds.base import Case, Terms
from ..options.table import Options
from ..record.entry import Entry
from ..record.gate import GateRecord
from ..record.gate_id import for_gate
from ..record.run import RunRecord, Shard
from ..report import render, table
from ..servers import machine
from ..servers.settings import Setup
from ..system.errors import Lacking, NothingToCompare, PgaioError, Unavailable
from ..system.outputs import Output, check_outputs, is_stream, write_outputs
from ..verdict.policy import RUN_ALPHA, Policy
from ..verdict.wording import RECORD_WITH
from ..workloads.base import Workload
from .answers import Answers
from .context import Context
from .fit import check_fit
from .keeping import keep_clusters
from .plan import Plan
from .reference import Implied
from .scheduler import Scheduler
from .stored import StoredBaselines
from .task import GateRun, Label


@dataclass(frozen=True)
class Selection:
    """What is known of a run before it starts."""

    plans: Sequence[Plan]
    """Those of the gates that can be asked in advance."""
    timed: int
    share: int
    shard: Shard | None
    command: str
    recording: str
    """The command that records baselines for these gates."""
    root: Path
    names: Collection[str]
    notes: Sequence[str] = ()


def report_paths(options: Options) -> dict[str, Path | None]:
    return {f"--pgaio-{name}": getattr(options, name) for name in ("json", "html", "markdown")}


class Run:
    def __init__(self, context: Context, selected: Selection) -> None:
        """Gets everything ready, and says what is about to be measured."""
        options, subject = context.options, context.subject
        self._context, self._options, self._selection = context, options, selected
        self._answers = Answers()
        self._launched = psutil.Process().create_time()
        context.take_turn()
        self._reference = reference_build(context.cache, options, subject)
        context.others = [self._reference] if self._reference else []
        self._options = replace(options, set=context.settings)
        self._cases: dict[str, Case] = {}
        self.record = self._new_record()
        self._baselines = StoredBaselines(
            context.cache,
            subject.info,
            options.profile.name,
            root=selected.root,
            folder=options.baselines,
            recording=options.update_baselines,
            gates=selected.names,
        )
        check_outputs(report_paths(options), inputs=[self._baselines.path])
        self.changes: list[str] = []
        """What `finish` did to the baselines, in words."""
        reference = self._reference_for(None).build
        usual = options.profile.budget(selected.timed, reference=reference is not None)
        self.scheduler = Scheduler(options.budget or usual, selected.timed)
        estimate = check_fit(context.hosts, selected.plans, reference)
        for method in options.io_method:
            # What the reference can do is not excused; those gates fail.
            cause = context.hosts.local.unavailable(subject, method)
            if cause and (not reference or context.hosts.local.unavailable(reference, method)):
                self.record.unavailable[method] = cause
        # A disk's proof is timed, so it must come before the gates that run side by side.
        for plan in selected.plans:
            with suppress(Unavailable):
                context.hosts.resources.disk_for(plan.workload)
        self.record.delays = context.hosts.resources.disks.delays()
        warnings = (f"warning: {line}" for line in table.warnings(self.record))
        header = table.header(self.record)
        for line in (*header, f"baselines: {self._baselines.origin}", estimate, *warnings):
            context.say(line)
        self.save()

    def open(self, label: Label, plan: Plan, share: int) -> GateRun:
        """A gate that has had no round yet. It has one `share`th of the run's error bound."""
        options, name, kind = self._options, label.name, KINDS[plan.kind]
        host = self._context.hosts.host_for(plan.workload)
        parameters, testbed = self._parameters(plan), self.record.machine.testbed
        entry = self._baselines.entry(name, parameters)
        implied = self._reference_for(entry) if kind.compares_builds else Implied()
        least = options.profile.baseline_pairs if options.update_baselines else 0
        terms = Terms(
            RUN_ALPHA / share,
            for_gate(options.bound, name),
            for_gate(options.build_bound, name),
            for_gate(options.stored_bound, name),
            max(least, options.min_pairs),
            options.max_pairs,
            options.update_baselines,
            options.absolute,
            for_gate(options.accept, name) is not None,
        )
        lack = self._baselines.lack(name, entry, testbed)
        case = Case(
            name,
            replace(plan, against=None) if options.builds_only else plan,
            host,
            self._context.subject,
            implied.build,
            terms,
            self._answers,
            entry,
            testbed,
            f"{lack}{RECORD_WITH}{self._selection.recording}",
        )
        kind.expect(case)
        self._cases[label.id] = case
        gaps = [implied.gap] if implied.gap else []
        # Stored counts judge an exact gate as well as the lost build would have.
        missed = gaps if implied.lost and not kind.exact else []
        policy = replace(self.policy(name), noise_counts=host.on_this_machine)
        return GateRun(
            label, case, policy, parameters=parameters, admit=self._admit, gaps=gaps, missed=missed
        )

    def policy(self, gate: str) -> Policy:
        options = self._options
        return Policy(options.strict, options.update_baselines, for_gate(options.accept, gate))

    def add(self, gate: GateRecord) -> None:
        """Saved at once, so that a killed run leaves what it had finished."""
        if self._options.keep and gate.verdict in ("fail", "error") and gate.id in self._cases:
            case = self._cases[gate.id]
            gate.kept = keep_clusters(case.host, case.variants(timed=False))
        self.record.gates = [other for other in self.record.gates if other.id != gate.id] + [gate]
        self.save()

    def save(self) -> None:
        self.record.seconds = time.time() - self._launched
        self.record.delays = self._context.hosts.resources.disks.delays()
        if self._options.json and not is_stream(self._options.json):
            with suppress(PgaioError):  # `finish` tries again, and reports the failure.
                self.record.write(self._options.json)

    def finish(self, families: Collection[str] | None) -> None:
        """Write the baselines, the record and the reports, then prune the cache."""
        options, record, cache = self._options, self.record, self._context.cache
        self.save()

        def store_baselines() -> None:
            if record.shard:
                self.changes = [
                    "a shard stores nothing; run pgaio merge --update-baselines on all records"
                ]
            else:
                prune = options.prune_baselines
                self.changes = update(self._baselines.path, record, families=families, prune=prune)

        outputs: list[Output] = [
            (options.json, lambda: record.model_dump_json() + "\n"),
            (options.html, lambda: render.render(record, "html")),
            (options.markdown, lambda: render.render(record, "markdown")),
        ]
        for flag, path in report_paths(options).items():
            if path and is_stream(path):
                self._context.say(f"writing {flag} to {path}")
        write_outputs(outputs, store_baselines if options.update_baselines else None)
        cache.prune(cache.limit, store.named_builds(cache))

    def _new_record(self) -> RunRecord:
        options, selected, hosts = self._options, self._selection, self._context.hosts
        subject = hosts.subject.info
        references = [self._reference.info] if self._reference else []
        notes = [warning for build in (subject, *references) for warning in build.warnings()]
        if any(build.digest == subject.digest for build in references):
            notes.append("both sides run the same build: their programs are identical")
        return RunRecord(
            tool=version("pytest-pgaio"),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            command=selected.command,
            profile=options.profile.name,
            options=options.recorded(),
            machine=machine.describe(hosts.workspace.path, options.testbed, str(options.disk)),
            subject=subject,
            references=references,
            reference_requested=bool(references) or options.builds_only,
            storage=options.storage.name if options.storage else None,
            latency=options.disk.latency,
            memory_cap_mb=options.memory,
            servers={
                label: text for host in hosts.hosts for label, text in host.describe().items()
            },
            prices=dict(options.price),
            strict=options.strict,
            updating=options.update_baselines,
            absolute=options.absolute,
            share=selected.share,
            shard=selected.shard,
            notes=[*notes, *selected.notes, *self._context.notes],
        )

    def _reference_for(self, entry: Entry | None) -> Implied:
        options, record = self._options, self.record
        if self._reference or options.reference or options.update_baselines or options.server:
            return Implied(self._reference)
        implied = self._baselines.reference_for(entry)
        if implied.build and implied.build.info not in record.references:
            record.references.append(implied.build.info)
        if implied.gap and implied.gap not in record.notes:
            record.notes.append(implied.gap)
        return implied

    def _admit(self, case: Case) -> None:
        """Called just before a gate's first round."""
        plan, record = case.plan, self.record
        if case.reference and case.host.same_for_all_builds:
            raise NothingToCompare(case.host.same_for_all_builds)
        self._context.require(plan.setup)
        sides = [(case.subject, plan.against)] if isinstance(plan.against, Setup) else []
        sides += [(case.reference, plan.setup)] if case.reference else []
        for build, setup in sides if case.host.on_this_machine else ():
            if cause := self._context.hosts.local.unavailable(build, setup.method):
                raise Lacking(f"{setup} is unavailable: {cause}", build.info.digest)
        elapsed = time.time() - self._launched
        record.first_sample_seconds = record.first_sample_seconds or elapsed
        if not KINDS[plan.kind].exact:
            record.first_timed_seconds = record.first_timed_seconds or elapsed

    def _parameters(self, plan: Plan) -> dict[str, object]:
        against = plan.against
        control = (
            against.parameters() if isinstance(against, Workload) else against and str(against)
        )
        extra = {
            "against": next(iter(self._options.server), control),
            "set": dict(self._options.set),
        }
        return plan.workload.parameters() | {key: value for key, value in extra.items() if value}
