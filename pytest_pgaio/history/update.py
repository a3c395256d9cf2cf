"""Folding a finished run into a baseline file."""

import math
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ..record.counts import Counts
from ..record.entry import Entry, Timing
from ..record.gate import CONTROL, SUBJECT, Estimate, GateRecord
from ..record.gate_id import GateId
from ..record.measures import Metric, measure_of
from ..record.run_record import RunRecord
from ..verdict import wording
from ..verdict.judge import estimate
from .baselines import Baselines, entry_with, read_baselines

STORED_FUNCTIONS = 20
FEWEST_SAMPLES = 6
"""Fewer give no useful interval."""


class Renewal(NamedTuple):
    """A gate's entry after a run. Values that have not moved beyond noise stay as they were."""

    entry: Entry
    before: str = ""
    after: str = ""
    worse: bool = False


def update(
    path: Path, run: RunRecord, *, families: Collection[str] | None, prune: bool
) -> list[str]:
    """Store the gates that ran, and return what to tell the user, with what got worse first.

    `families` names every gate function that exists, or is None if only some were collected.
    """
    if not run.finished or run.counts()["error"]:
        cause = "a gate errored" if run.finished else "the run did not finish"
        return [f"{path} was not changed, because {cause}"]
    # Read again now, so that entries that were stored while we measured are kept.
    baselines = read_baselines(path) if path.exists() else Baselines()
    entries = baselines.by_gate()
    builds = {build.digest: build.brief for build in (*baselines.builds, run.subject)}
    digest = run.subject.digest
    worse: list[str] = []
    lines, changed, unchanged = [], 0, 0
    for gate in (gate for gate in run.gates if gate.sides or gate.counted):
        old = entry_with(entries[gate.name], gate.parameters)
        if gate.verdict == "fail":
            lines.append(f"not stored  {gate.name}: it failed")
        elif not (new := _renewed(gate, run, old)):
            continue
        elif old and new.entry is old and old.build == digest:
            unchanged += 1
        else:
            changed += 1
            others = [entry for entry in entries[gate.name] if entry is not old]
            entries[gate.name] = [*others, new.entry.model_copy(update={"build": digest})]
            line = _line(old, new, builds, digest)
            (worse if new.worse else lines).append(line)
    lines = worse + lines
    current, stale = _current_and_stale(chain(*entries.values()), run, families)
    baselines.gates = current if prune else current + stale
    for entry in stale:
        lines.append(f"{'removed' if prune else 'stale':12}{entry.gate} {entry.parameters}")
    if stale and not prune:
        lines.append("--pgaio-prune-baselines removes stale entries")
    if not changed and not (prune and stale):
        return [*lines, f"{path} is left alone: {unchanged} unchanged beyond noise"]
    if changed:
        earlier = [build for build in baselines.builds if build.digest != digest]
        baselines.builds = [*earlier, run.subject.model_copy(update={"name": None})]
    baselines.write(path)
    tally = f"{changed} recorded, {len(worse)} of them worse" if worse else f"{changed} recorded"
    return [*lines, f"{path}: {tally}, {unchanged} unchanged beyond noise"]


def _renewed(gate: GateRecord, run: RunRecord, old: Entry | None) -> Renewal | None:
    """None if the gate has nothing to store."""
    entry = old or Entry(gate=gate.name, parameters=gate.parameters, build=run.subject.digest)
    if not gate.exact:
        return _with_timing(entry, gate, absolute=run.absolute)
    steady = gate.counted.subject.steady() if gate.counted else Counts()
    return _with_counts(entry, steady) if steady.totals else None


def _with_counts(entry: Entry, new: Counts) -> Renewal:
    old = entry.counts_for(new.toolchain)
    before = old.totals if old and old.toolchain == new.toolchain else {}
    moved = {
        name: total
        for name, total in new.totals.items()
        if name not in before or not _same(name, before[name], total)
    }
    if not moved and before.keys() == new.totals.keys():
        return Renewal(entry, after=_totals(before))
    was = {name: before[name] for name in moved if name in before}
    worse = any(measure_of(name).is_worse(total, moved[name]) for name, total in was.items())
    stored = entry.with_counts(new.trimmed(STORED_FUNCTIONS) if new.toolchain else new)
    return Renewal(stored, _totals(was), _totals(moved or new.totals), worse)


def _same(name: str, before: float, after: float) -> bool:
    measure = measure_of(name)
    return measure.repeats(*sorted((before, after))) and abs(measure.loss(before, after)) <= 1


def _totals(totals: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {wording.value(name, total)}" for name, total in totals.items())


def _with_timing(entry: Entry, gate: GateRecord, *, absolute: bool) -> Renewal | None:
    samples = gate.sides[SUBJECT].samples if SUBJECT in gate.sides else []
    if len(samples) < FEWEST_SAMPLES:
        return None
    value, low, high = estimate([math.log(sample.cost) for sample in samples])
    cost = Estimate(
        value=value, low=low, high=None if math.isinf(high) else high, pairs=len(samples)
    )
    ratios = (c.ratio for c in gate.checks if c.against == CONTROL and c.measure == Metric.TIME)
    new = Timing(cost=_rounded(cost), ratio=next(map(_rounded, ratios), None))
    stored = entry.model_copy(update={"testbeds": entry.testbeds | {gate.testbed: new}})
    if not (old := entry.testbeds.get(gate.testbed)):
        return Renewal(stored, after=_timing(new))
    # Times drift from hour to hour on a shared machine, so they count only where judged.
    if _overlap(old.ratio, new.ratio) and (not absolute or _overlap(old.cost, new.cost)):
        return Renewal(entry, after=_timing(old))
    was, now = (old.ratio, new.ratio) if old.ratio and new.ratio else (old.cost, new.cost)
    worse = now.value > was.value and not _overlap(was, now)
    return Renewal(stored, _timing(old), _timing(new), worse)


def _timing(timing: Timing) -> str:
    ratio = f"{timing.ratio.value:.2f}x, " if timing.ratio else ""
    return f"{ratio}cost {timing.cost.value:g} s"


def _overlap(a: Estimate | None, b: Estimate | None) -> bool:
    if not (a and b):
        return a == b
    return a.low <= (b.high or math.inf) and b.low <= (a.high or math.inf)


def _rounded(figures: Estimate) -> Estimate:
    ends = {name: getattr(figures, name) for name in ("value", "low", "high")}
    return figures.model_copy(update={k: v and float(f"{v:.3g}") for k, v in ends.items()})


def _current_and_stale(
    entries: Iterable[Entry], run: RunRecord, families: Collection[str] | None
) -> tuple[list[Entry], list[Entry]]:
    ran = {gate.name: gate.parameters for gate in run.gates if gate.parameters}
    current, stale = [], []
    for entry in entries:
        gone = families is not None and GateId.parse(entry.gate).family not in families
        if gone or ran.get(entry.gate, entry.parameters) != entry.parameters:
            stale.append(entry)
        else:
            current.append(entry)
    return current, stale


def _line(old: Entry | None, new: Renewal, builds: Mapping[str, str], digest: str) -> str:
    if not old:
        return f"{'created':12}{new.entry.gate}: {new.after}"
    figures = f"{new.before} -> {new.after}" if new.before else new.after
    moved = f" (build {builds[old.build]} -> {builds[digest]})" if old.build != digest else ""
    return f"{'WORSE' if new.worse else 'changed':12}{old.gate}: {figures}{moved}"
