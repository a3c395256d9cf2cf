"""Measuring one gate and reaching its verdict."""

import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..builds.build import Build
from ..errors import PgaioError, Unavailable, Undecided
from ..options.parse import for_gate
from ..server.settings import Setup
from ..workloads.base import Standalone, Workload
from ..workloads.query import Reader
from . import collapse, counter_checks, notes, wording
from .diagnosis import diagnose
from .lab import Arm, Lab
from .machine import is_noisy, watch_noise
from .plan import Plan
from .record import GateRecord, Role, Side
from .rounds import Limits, Trial, run_rounds

BUILD_BOUND = 1.10
STORED_BOUND = 1.25
# 18 raised these defaults from 1 and 10, which alone would pass for a gain from AIO.
ACROSS_MAJORS = {"effective_io_concurrency": "16", "maintenance_io_concurrency": "16"}


@dataclass
class Measurement:
    """Fills in `record`, which already holds what the baseline stored for this gate."""

    lab: Lab
    plan: Plan
    record: GateRecord
    reference: Build | None
    stored_counters: Mapping[str, float] | None
    no_baseline: str
    """What to say if a baseline is needed and there is none."""
    alpha: float
    limits: Limits
    arms: dict[Role, Arm] = field(default_factory=dict)
    _lacks_baseline: bool = False

    def run(self) -> None:
        self._choose_arms()
        updating = self.lab.options.update_baselines and self.plan.kind != "sustained"
        if self.plan.kind != "counter" and len(self.arms) == 1 and not updating:
            absolute = self.lab.options.absolute and self.plan.kind == "timed"
            if not absolute:
                raise Unavailable("it has no control, so it runs only against a reference build")
        self.record.sides = {role: arm.side for role, arm in self.arms.items()}
        for arm in self.arms.values():
            self.lab.prepare(arm)
        kinds = {"timed": self._timed, "counter": self._counters, "sustained": self._sustained}
        noise = watch_noise()
        kinds[self.plan.kind]()
        self.record.noise = noise()
        self.record.gaps += [self.no_baseline] * self._lacks_baseline
        self._doubt_stored_bounds()
        self.record.notes += notes.differing_settings(self.record)

    def explain(self) -> None:
        """Watch both sides of a gate that did not pass. This never changes its verdict."""
        if self.plan.workload.seconds() > 60 or isinstance(self.plan.workload, Standalone):
            return
        try:
            for arm in self.arms.values() if self.plan.kind == "timed" else ():
                arm.side.diagnosis = diagnose(self.lab, arm)
        except PgaioError as error:
            self.record.notes.append(f"the untimed round failed: {error}")

    def _choose_arms(self) -> None:
        plan, subject, reference = self.plan, self.lab.subject, self.reference
        if reference and isinstance(plan.workload, Standalone):
            raise Unavailable(
                "fio measures the kernel and the CPU, which two builds have in common"
            )
        if reference and (cause := self.lab.unavailable(reference, plan.setup.method)):
            self.record.gaps.append(f"not compared: the reference has no {plan.setup}: {cause}")
            reference = self.reference = None
        builds = [subject, reference or subject]
        pinned = ACROSS_MAJORS if len({build.info.major for build in builds}) > 1 else {}

        def add(role: Role, label: str, build: Build, setup: Setup, workload: Workload) -> None:
            side = Side(label=label, setup=str(setup))
            self.arms[role] = Arm(build, setup, workload, side, pinned)

        add("subject", plan.workload.label or str(plan.setup), subject, plan.setup, plan.workload)
        if isinstance(plan.against, Workload):
            add("control", plan.against.label or "control", subject, plan.setup, plan.against)
        elif plan.against and plan.has_control:
            if cause := self.lab.unavailable(subject, plan.against.method):
                self.record.gaps.append(f"the control cannot use {plan.against}: {cause}")
                raise Unavailable(self.record.gaps[-1])
            add("control", str(plan.against), subject, plan.against, plan.workload)
        if reference and plan.kind != "sustained":
            add("reference", "reference", reference, plan.setup, plan.workload)

    def _trials(self) -> list[Trial]:
        options, record, name = self.lab.options, self.record, self.record.name
        use_stored = not options.update_baselines and not self.reference
        margin = for_gate(options.stored_bound, name) or STORED_BOUND
        trials = []
        if "control" in self.arms:
            chosen = for_gate(options.bound, name)
            if bound := chosen or self.plan.at_most:
                trials.append(Trial("fixed", "control", bound, bool(chosen) or self.plan.enforce))
            # The top of the stored interval allows for the stored value's own uncertainty.
            top = record.stored_ratio.high if record.stored_ratio else None
            if top or not trials:
                trials.append(Trial("stored", "control", top and margin * top, use_stored))
            self._lacks_baseline = use_stored and not top
        if "reference" in self.arms:
            bound = for_gate(options.build_bound, name) or BUILD_BOUND
            trials.append(Trial("build", "reference", bound))
        if options.absolute and not options.update_baselines:
            if (cost := record.stored_cost) and cost.high:
                bound = margin * cost.high / cost.value
                trials.append(Trial("time", None, bound, stored_cost=cost.value))
            else:
                self._lacks_baseline = True
        # Two bounds on one ratio cost one share: whatever fails the higher fails the lower.
        comparisons = len({trial.against for trial in trials if trial.judged}) or 1
        return [replace(trial, alpha=self.alpha / comparisons) for trial in trials]

    def _timed(self) -> None:
        try:
            self._rounds()
        except Undecided as error:
            if "reference" not in self.arms:
                raise
            self._builds_only()
            if self.record.verdict != "fail":
                self.record.verdict = "inconclusive"
            self.record.message += f"; {error}"

    def _builds_only(self) -> None:
        """A patch that moves io_uring's threshold spoils the control, and may well cost time."""
        self.arms.pop("control", None)
        self.record.sides.pop("control", None)
        for role, arm in self.arms.items():
            arm.side.samples.clear()
            if isinstance(arm.workload, Reader):
                self.arms[role] = replace(arm, workload=replace(arm.workload, goes_async=None))
        self._rounds()

    def _rounds(self) -> None:
        record, trials = self.record, self._trials()
        shown = time.monotonic()

        def progress(pairs: int) -> None:
            nonlocal shown
            if time.monotonic() - shown > 15:
                shown = time.monotonic()
                so_far = (wording.check_sentence(record, t.check()) for t in trials if t.open)
                self.lab.cache.say("; ".join([f"{record.name}: {pairs} pairs", *so_far]))

        record.first = run_rounds(
            lambda role: self.lab.sample(self.arms[role]).cost,
            trials,
            self.limits,
            rng=random.Random(),
            progress=progress,
        )
        record.checks = [trial.check() for trial in trials]
        for outcome in ("fail", "inconclusive", "pass"):
            if checks := [check for check in record.checks if check.outcome == outcome]:
                record.verdict = outcome
                record.message = "; ".join(wording.check_sentence(record, c) for c in checks)
                break
        else:
            shown_only = [wording.check_sentence(record, check) for check in record.checks[:1]]
            self._nothing_to_judge("".join(shown_only))
        record.notes += notes.stalls(record)
        record.notes += notes.round_trips(record, self.plan.workload.round_trips, self.lab.managed)

    def _counters(self) -> None:
        record, options = self.record, self.lab.options
        for _ in range(counter_checks.RUNS):
            for arm in self.arms.values():
                self.lab.sample(arm)
        samples = record.sides["subject"].samples
        if not counter_checks.counters_of(samples[0].metrics):
            raise PgaioError(f"{type(self.plan.workload).__name__} reports no I/O counters")
        record.steady_counters = counter_checks.steady(samples)
        if self.reference:
            expected = counter_checks.steady(record.sides["reference"].samples)
        elif self.stored_counters is not None and not options.update_baselines:
            expected = dict(self.stored_counters)
        else:
            self._lacks_baseline = not options.update_baselines
            self._nothing_to_judge(f"{samples[0].metrics['reads']:,.0f} reads")
            return
        record.counters = checks = counter_checks.compare(expected, samples)
        if better := wording.counter_sentence(checks, "better"):
            record.notes.append(f"improved: {better}")
        if unsteady := wording.counter_sentence(checks, "unsteady"):
            record.notes.append(f"not judged, since it did not repeat in three runs: {unsteady}")
        record.message = worse = wording.counter_sentence(checks, "worse")
        record.verdict = "fail" if worse else "pass"
        if worse and (reason := for_gate(options.accept, record.name)):
            record.verdict = "pass"
            record.notes.append(f"accepted: {worse}, because: {reason}")
        if all(check.outcome == "unsteady" for check in checks):
            record.verdict, record.message = "inconclusive", "no counter repeated in three runs"

    def _sustained(self) -> None:
        record, roles = self.record, list(self.arms)
        random.shuffle(roles)
        # A collapse must show twice, with the order reversed, before the setting is blamed.
        for attempt in range(2):
            record.first.append(roles[0])
            series = {role: self.lab.sample(self.arms[role]).series for role in roles}
            if len(series["subject"]) < 4:
                raise PgaioError("a sustained gate needs at least 4 intervals; raise its duration")
            if not (fall := collapse.collapse(series["subject"])):
                record.verdict = "inconclusive" if attempt else "pass"
                record.message = f"{record.message} only once" if attempt else "no collapse"
                return
            before, during = (wording.figure(level) for level in fall)
            record.message = f"throughput collapsed from {before} to {during} {record.unit}"
            control = record.sides["control"].label
            if collapse.blame(series["subject"], series["control"]) == "storage":
                record.verdict = "inconclusive"
                record.message += f", and so did {control}: blame the storage, not the setting"
                return
            roles.reverse()
        record.verdict = "fail"
        record.message += f" twice, while {control} held"

    def _nothing_to_judge(self, figures: str) -> None:
        if self.lab.options.update_baselines:
            self.record.verdict, self.record.message = "pass", f"recorded {figures}".strip()
        else:
            self.record.verdict = "skipped"
            self.record.message = f"{figures}, not judged: {self.no_baseline}".lstrip(", ")

    def _doubt_stored_bounds(self) -> None:
        """Ratios between methods depend on free cores, so a busy machine is another testbed."""
        failed = [check for check in self.record.checks if check.outcome == "fail"]
        remembered = failed and all(check.kind in ("stored", "time") for check in failed)
        if remembered and is_noisy(self.record.noise) and not self.lab.managed:
            for check in failed:
                self.record.verdict = check.outcome = "inconclusive"
            self.record.message += ", but the machine was too busy to be held to its baseline"
