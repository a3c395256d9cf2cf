"""One run of gates: it opens each gate, shares out the error bound, and writes the outputs."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..history.update import update
from ..options.table import Options
from ..patch.coverage import Coverage
from ..patch.traps import Traps
from ..record.entry import Entry
from ..record.gate import Acceptance, Evidence, Fault, GateRecord
from ..record.gate_id import for_gate
from ..record.patch import NewSetting
from ..record.run_record import Shard
from ..regress.assignment import Assignment
from ..regress.tree import SqlTest
from ..report import facts, render
from ..servers.settings import Setup
from ..system.errors import Lacking, NothingToCompare, OverLimit, Unavailable
from ..system.outputs import Output, check_outputs, is_stream, write_outputs
from ..verdict.policy import RUN_ALPHA, Policy
from ..verdict.wording import RECORD_WITH
from ..workloads.base import Workload
from ..workloads.recipe import recipe_of
from .answers import Answers
from .case import GateCase, Terms
from .context import Context
from .fit import check_fit
from .gate_task import GateTask
from .keeping import keep_clusters
from .kinds import KINDS, TIMED
from .new_settings import Varied, new_settings, try_settings
from .patch import changes_of_run, runs_changed_code
from .plan import Plan
from .reach import changed_code_first, traps_for
from .recount import Recount
from .reference import Implied
from .regress import assignments
from .run import Run, T
from .scheduler import Scheduler
from .series import count_steps
from .stored import baselines_of_run
from .task import FAULTS, Label, judged
from .timed import bounds
from .unchanged import counts_unchanged, may_be_spared


@dataclass(frozen=True)
class Selection:
    """What is known of a run's gates before it starts."""

    names: Collection[str]
    plans: Sequence[Plan]
    """Those of the gates that can be asked in advance."""
    timed: int
    share: int
    """How many gates share the chance of a false failure: the timed ones of all shards."""
    shard: Shard | None
    command: str
    recording: str
    """The command that records baselines for these gates."""
    root: Path
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    varied: Varied = field(default_factory=dict)


def report_paths(options: Options) -> dict[str, Path | None]:
    return {f"--pgaio-{name}": getattr(options, name) for name in ("json", "html", "markdown")}


class GateRun(Run):
    def __init__(self, context: Context, selection: Selection) -> None:
        """Checks what it can before it waits for its turn, and says what it will measure."""
        options, subject = context.options, context.subject
        self._reference = context.reference
        self._baselines = baselines_of_run(context, selection.root, selection.names)
        check_outputs(report_paths(options), inputs=[self._baselines.path])
        super().__init__(context, selection.command, [self._reference] if self._reference else [])
        self._options = options = replace(options, set=self.settings)
        self.path = options.json
        self._selection = selection
        self._answers = Answers()
        self._cases: dict[str, GateCase] = {}
        self._unjudged: dict[str, str] = {}
        """Gates that are not run, with the baseline that each lacks."""
        self._assignments: dict[str, Assignment] = {}
        self.unforeseen = 0
        """Gates that asked for their fixture while running."""
        self.changes: list[str] = []
        """What `finish` did to the baselines, in words."""
        changes = changes_of_run(context, selection.root, selection.names)
        self._coverage = Coverage(changes) if changes else None
        self._describe()
        self._new_settings: list[NewSetting] | None = None
        """None until the patch has been explained."""
        reference = self._reference_for(None).build
        usual = options.profile.budget(selection.timed, reference=reference is not None)
        self.scheduler = Scheduler(options.budget or usual, selection.timed, self.clock)
        estimate = check_fit(context.hosts, selection.plans, reference)
        local = context.hosts.local
        for method in options.io_method:
            # What the reference can do is not excused; those gates fail.
            cause = local.unavailable(subject, method)
            if cause and (not reference or local.unavailable(reference, method)):
                self.record.unavailable[method] = cause
        # A disk's proof is timed, so it must come before the gates that run side by side.
        for plan in selection.plans:
            with suppress(Unavailable):
                context.hosts.resources.disk_for(plan.workload)
        self._refresh()
        warnings = (f"warning: {line}" for line in facts.warnings(self.record))
        origin = f"baselines: {self._baselines.origin}"
        for line in (*facts.header(self.record), origin, estimate, *warnings):
            context.say(line)
        self.save()

    def open(self, label: Label, plan: Plan) -> GateTask:
        """A gate that has had no round yet."""
        options, name, kind = self._options, label.name, KINDS[plan.kind]
        host = self.context.hosts.host_for(plan.workload)
        parameters, testbed = self._parameters(plan), self.record.machine.testbed
        entry = self._baselines.entry(name, parameters)
        implied = self._reference_for(entry) if kind.compares_builds else Implied()
        lack = self._baselines.lack(name, entry)
        case = GateCase(
            name,
            replace(plan, against=None) if options.builds_only else plan,
            host,
            self.context.subject,
            implied.build,
            self._terms(name),
            self._answers,
            entry,
            testbed,
            f"{lack}{RECORD_WITH}{self._selection.recording}",
            self.counter if host is self.context.hosts.local else None,
            self._coverage,
            assignment=self._assignments.get(name),
        )
        self._cases[label.id] = case
        builds = [build for build in (case.reference, case.subject) if build]
        for note in self.context.lacks(builds, plan.workload.settings):
            if note not in self.record.notes:
                self.record.notes.append(note)
        gaps = [implied.gap] if implied.gap else []
        # Stored counts judge an exact gate as well as the lost build would have.
        blocking_gaps = gaps if implied.lost and not kind.exact else []
        if self._has_nothing_to_go_by(case, entry):
            gaps = [*gaps, case.no_baseline]
            self._unjudged[name] = lack
        policy = replace(self._policy(name), noise_counts=host.on_this_machine)
        return GateTask(
            label,
            case,
            policy,
            parameters=parameters,
            admit=self._admit,
            gaps=gaps,
            blocking_gaps=blocking_gaps,
        )

    def decided(
        self, tasks: Sequence[T], scheduler: Scheduler, watch: Callable[[], None] = lambda: None
    ) -> Generator[T, None, None]:
        ids = [task.label.id for task in tasks if task.label.exact]
        cases = [self._cases[id] for id in ids if id in self._cases]
        changes = self._coverage.changes if self._coverage else None
        with changed_code_first(self.counter, cases, changes):
            ranked = sorted(tasks, key=lambda task: self.counter.ranks.get(task.label.name, 0))
            yield from super().decided(ranked, scheduler, watch)

    def assign_tests(
        self,
        names: Mapping[SqlTest, str],
        named: Collection[SqlTest],
        setup: Setup,
        watch: Callable[[str], None],
    ) -> list[SqlTest]:
        """Those of PostgreSQL's tests that join the run, now that its exact gates have ended."""
        if not (self._coverage and (reference := self._reference_for(None).build)):
            return []
        found, notes = assignments(
            self.context, reference, setup, self._coverage, list(names), named, watch
        )
        self.record.notes += notes
        self._assignments = {names[test]: assignment for test, assignment in found.items()}
        self._selection = replace(
            self._selection, names=[*self._selection.names, *self._assignments]
        )
        return list(found)

    def unmeasured(self, label: Label, fault: Fault, *, by_flag: bool = False) -> GateRecord:
        """The record of a gate whose test ended without a measurement."""
        gaps = [f"not measured: {fault.text}"] if by_flag else []
        return judged(label, Evidence(fault=fault, gaps=gaps), self._policy(label.name))

    def add(self, gate: GateRecord) -> None:
        """Only an exact gate that passed can wait to be saved: there are many, and close."""
        if self._options.keep and gate.verdict in ("fail", "error") and gate.id in self._cases:
            gate.kept = keep_clusters(self._cases[gate.id])
        if gate.verdict not in ("pass", "skipped") and gate.id in self._cases:
            gate.recipe = recipe_of(self._cases[gate.id].plan.workload)
        self.record.default_settings = sorted(self.context.hosts.local.default_settings)
        super().add(gate)
        if not gate.exact or gate.verdict != "pass":
            self.save()

    def explain_patch(self) -> None:
        """Once, after the exact gates: which patch moved what, and what new settings would do."""
        context, coverage, recount = self.context, self._coverage, Recount(self)
        if not coverage or self._options.update_baselines or self._new_settings is not None:
            return
        self._new_settings, varied = [], self._selection.varied
        counted = {gate.id for gate in self.record.gates if gate.counted}
        cases = {key: c for key, c in self._cases.items() if key in counted}
        try:
            if reference := self._reference_for(None).build:
                self._new_settings = new_settings(context, coverage.changes, reference, varied)
            self.record.notes += count_steps(context, self.record.gates, cases, recount)
            try_settings(context, self._new_settings, varied, coverage, cases, recount)
        except FAULTS as error:
            self.record.left_out["a closer look at the patch"] = facts.first_line(str(error))

    def settle(
        self, order: Sequence[str], failed: set[str], uncollected: int, *, ended: bool
    ) -> None:
        """Take what pytest knows at the end: its tests' ids, and those that failed."""
        record, places = self.record, {name: place for place, name in enumerate(order)}
        record.gates.sort(key=lambda gate: places.get(gate.id, len(places)))
        record.finished = ended and {gate.name for gate in record.gates} >= {*self._selection.names}
        red = {gate.id for gate in record.gates if gate.verdict in ("fail", "error")}
        record.other_failures = len(failed - red) + uncollected

    def finish(self, families: Collection[str] | None) -> None:
        """Write the baselines, the record and the reports."""
        options, record = self._options, self.record
        self.counter.stop()  # Its servers' logs are outputs too.
        self._refresh()
        record.patch = self._coverage.patch() if self._coverage else None
        if record.patch:
            record.patch.settings = self._new_settings or []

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
                self.context.say(f"writing {flag} to {path}")
        write_outputs(outputs, store_baselines if options.update_baselines else None)
        self.close()

    def _describe(self) -> None:
        options, selection, record = self._options, self._selection, self.record
        builds = (record.subject, *record.references)
        notes = [warning for build in builds for warning in build.warnings()]
        if any(build.digest == record.subject.digest for build in record.references):
            notes.append("both sides run the same build: their programs are identical")
        hosts = self.context.hosts.hosts
        described = {
            "options": options.recorded(),
            "reference_requested": bool(record.references) or options.builds_only,
            "servers": {label: text for host in hosts for label, text in host.describe().items()},
            "compiler": "" if options.server else self.context.subject.compiler,
            "prices": dict(options.price),
            "strict": options.strict,
            "updating": options.update_baselines,
            "absolute": options.absolute,
            "share": selection.share,
            "shard": selection.shard,
            "left_out": dict(selection.left_out),
            "notes": [*notes, *selection.notes, *record.notes],
        }
        self.record = record.model_copy(update=described)

    def _policy(self, gate: str) -> Policy:
        options = self._options
        given = for_gate(options.accept, gate)
        acceptance = Acceptance.of(*given) if given else None
        return Policy(options.strict, options.update_baselines, acceptance)

    def _terms(self, gate: str) -> Terms:
        options, share = self._options, self._selection.share
        if gate not in self._selection.names:
            # No share was kept for it, so these halve.
            self.unforeseen += 1
            share *= 2 ** min(self.unforeseen, 30)
        least = options.profile.baseline_pairs if options.update_baselines else 0
        return Terms(
            RUN_ALPHA / share,
            for_gate(options.bound, gate),
            for_gate(options.build_bound, gate),
            for_gate(options.stored_bound, gate),
            max(least, options.min_pairs),
            options.max_pairs,
            options.update_baselines,
            options.absolute,
        )

    def _reference_for(self, entry: Entry | None) -> Implied:
        options, record = self._options, self.record
        if self._reference or options.reference or options.update_baselines or options.server:
            return Implied(self._reference)
        implied = self._baselines.reference_for(entry)
        if implied.build and implied.build.info not in record.references:
            record.references.append(implied.build.info)
            record.notes += self.context.lacks([implied.build], self.settings)
        if implied.gap and implied.gap not in record.notes:
            record.notes.append(implied.gap)
        return implied

    def _has_nothing_to_go_by(self, case: GateCase, entry: Entry | None) -> bool:
        """Whether it is a timed gate of the suite that nobody asked for and nothing can judge.

        Other testbeds' ratios could raise an alarm, but not about the build that they are from.
        """
        options, plan = self._options, case.plan
        asked_for = options.every_cell or options.min_pairs or options.absolute or options.server
        if asked_for or options.profile.name == "full" or plan not in self._selection.plans:
            return False
        if KINDS[plan.kind] is not TIMED or not bounds.uses_stored_ratio(case):
            return False
        judged = {limit.basis for limit in bounds.limits(case) if limit.judged and limit.bound}
        same_build = entry is not None and entry.build == case.subject.info.digest
        return not judged or (judged == {"elsewhere"} and same_build)

    def _admit(self, case: GateCase) -> GateCase:
        """Called just before a gate's first round, when the exact gates have had their say."""
        plan, record = case.plan, self.record
        if case.reference and case.host.same_for_all_builds:
            raise NothingToCompare(case.host.same_for_all_builds)
        self.context.require(plan.setup)
        if case.name in self._unjudged:
            raise NothingToCompare(self._unjudged[case.name])
        sides = [(case.subject, plan.against)] if isinstance(plan.against, Setup) else []
        sides += [(case.reference, plan.setup)] if case.reference else []
        for build, setup in sides if case.host.on_this_machine else ():
            if cause := self.context.hosts.local.unavailable(build, setup.method):
                error = OverLimit if build is case.subject else Lacking
                raise error(f"{setup} is unavailable: {cause}", build.info.digest)
        record.first_sample_seconds = record.first_sample_seconds or self.elapsed
        if KINDS[plan.kind].exact:
            return case
        record.first_timed_seconds = record.first_timed_seconds or self.elapsed
        exact = [(self._cases[g.id], g) for g in record.gates if g.exact and g.id in self._cases]
        unchanged = not self._options.strict and counts_unchanged(case, exact)
        changed = runs_changed_code(case, self._cases.values())
        terms = replace(case.terms, counts_unchanged=unchanged, runs_changed_code=changed)
        spared = not (self._options.strict or changed) and may_be_spared(case, exact)
        return replace(case, terms=terms, traps=self._traps if spared else None)

    @cached_property
    def _traps(self) -> Traps | None:
        """None unless they show all that the patch has changed."""
        changes = self._coverage.changes if self._coverage else None
        return traps_for(self.counter.host, changes) if changes and changes.complete else None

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
