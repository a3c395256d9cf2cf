"""Folding a finished run into a baseline file."""

import math
from collections.abc import Collection
from pathlib import Path

from ..measure.counter_checks import compare
from ..measure.record import Estimate, GateRecord, RunRecord
from ..measure.rounds import SHOWN_PAIRS, estimate_of
from .store import Baselines, Entry, Timing, read_baselines


def update(
    path: Path, run: RunRecord, *, families: Collection[str] | None, prune: bool
) -> list[str]:
    """Store the gates that ran, and return what to tell the user.

    `families` names every gate function that exists, or is None if only some were collected.
    """
    if not run.finished or run.counts()["error"]:
        cause = "a gate errored" if run.finished else "the run did not finish"
        return [f"{path} was not changed, because {cause}"]
    # Read again now, so that entries that were stored while we measured are kept.
    baselines = read_baselines(path) if path.exists() else Baselines()
    lines, changed, unchanged = [], 0, 0
    for gate in run.gates:
        if gate.verdict == "fail":
            lines.append(f"not stored  {gate.name}: it failed")
        elif new := _entry(gate, run, old := baselines.entry(gate.name, gate.parameters)):
            if new == old:
                unchanged += 1
                continue
            changed += 1
            baselines.gates = [entry for entry in baselines.gates if entry is not old] + [new]
            lines.append(_change(old, new, gate.testbed))
    stale = [entry for entry in baselines.gates if _is_stale(entry, run, families)]
    for entry in stale:
        fate = "removed    " if prune else "stale      "
        lines.append(f"{fate} {entry.gate} {entry.parameters}")
    if prune:
        baselines.gates = [entry for entry in baselines.gates if entry not in stale]
    elif stale:
        lines.append("--pgaio-prune-baselines removes stale entries")
    if not changed and not (prune and stale):
        return [*lines, f"{path} is left alone: {unchanged} unchanged beyond noise"]
    if changed:
        others = [build for build in baselines.builds if build.digest != run.subject.digest]
        baselines.builds = [*others, run.subject]
    baselines.write(path)
    return [*lines, f"{path}: {changed} stored, {unchanged} unchanged beyond noise"]


def _entry(gate: GateRecord, run: RunRecord, old: Entry | None) -> Entry | None:
    """The entry after this run, with old values kept where the new ones are within noise."""
    samples = gate.sides["subject"].samples if gate.sides else []
    new = Entry(gate=gate.name, parameters=gate.parameters, build=run.subject.digest)
    if gate.kind == "counter" and samples:
        new.counters = gate.steady_counters
        if old and old.counters and old.counters.keys() == new.counters.keys():
            same = all(check.outcome == "same" for check in compare(old.counters, samples))
            new.counters = old.counters if same else new.counters
        return new
    if gate.kind != "timed" or len(samples) < SHOWN_PAIRS:
        return None
    ratio = next((check.ratio for check in gate.checks if check.against == "control"), None)
    cost = estimate_of([math.log(sample.cost) for sample in samples])
    timing = Timing(cost=_rounded(cost), ratio=ratio and _rounded(ratio))
    new.testbeds = dict(old.testbeds) if old else {}
    before = new.testbeds.get(gate.testbed)
    if not before or _differs(before, timing, times=run.absolute):
        new.testbeds[gate.testbed] = timing
    return new


def _differs(old: Timing, new: Timing, *, times: bool) -> bool:
    """Times drift from hour to hour on a shared machine, so they count only where judged."""
    pairs = [(old.ratio, new.ratio), *([(old.cost, new.cost)] if times else [])]
    return any(
        a.low > (b.high or math.inf) or b.low > (a.high or math.inf) if a and b else a != b
        for a, b in pairs
    )


def _rounded(estimate: Estimate) -> Estimate:
    ends = {name: getattr(estimate, name) for name in ("value", "low", "high")}
    return estimate.model_copy(update={k: v and float(f"{v:.3g}") for k, v in ends.items()})


def _is_stale(entry: Entry, run: RunRecord, families: Collection[str] | None) -> bool:
    ran = [gate.parameters for gate in run.gates if gate.name == entry.gate and gate.parameters]
    gone = families is not None and entry.gate.partition("[")[0] not in families
    return gone or (bool(ran) and entry.parameters not in ran)


def _change(old: Entry | None, new: Entry, testbed: str) -> str:
    def values(entry: Entry) -> str:
        if timing := entry.testbeds.get(testbed):
            ratio = f"{timing.ratio.value:.2f}x, " if timing.ratio else ""
            return f"{ratio}cost {timing.cost.value:g} s"
        shown = (f"{name} {value:,g}" for name, value in (entry.counters or {}).items())
        return ", ".join(shown) or "nothing"

    if not old:
        return f"created     {new.gate}: {values(new)}"
    builds = f" (build {old.build[:8]} -> {new.build[:8]})" if old.build != new.build else ""
    return f"changed     {new.gate}: {values(old)} -> {values(new)}{builds}"
