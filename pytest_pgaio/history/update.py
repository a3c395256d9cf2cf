"""Folding a finished run into a baseline file."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from pathlib import Path

from ..kinds import kind_of
from ..record.entry import Entry
from ..record.gate import GateRecord
from ..record.gate_id import GateId
from ..record.run import RunRecord
from .baselines import Baselines, entry_with, read_baselines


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
    worse, lines, changed, unchanged = [], [], 0, 0
    for gate in (gate for gate in run.gates if gate.sides):
        old = entry_with(entries[gate.name], gate.parameters)
        if gate.verdict == "fail":
            lines.append(f"not stored  {gate.name}: it failed")
        elif not (new := _entry(gate, run, old)):
            continue
        elif new == old:
            unchanged += 1
        else:
            changed += 1
            entries[gate.name] = [entry for entry in entries[gate.name] if entry is not old] + [new]
            change = _change(gate, old, new, builds)
            if old and kind_of(gate).got_worse(old, new, gate.testbed):
                worse.append(f"WORSE       {change}")
            else:
                lines.append(f"{'changed' if old else 'created':12}{change}")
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
        others = [build for build in baselines.builds if build.digest != run.subject.digest]
        baselines.builds = [*others, run.subject.model_copy(update={"name": None})]
    baselines.write(path)
    tally = f"{changed} recorded, {len(worse)} of them worse" if worse else f"{changed} recorded"
    return [*lines, f"{path}: {tally}, {unchanged} unchanged beyond noise"]


def _entry(gate: GateRecord, run: RunRecord, old: Entry | None) -> Entry | None:
    build = run.subject.digest
    start = old or Entry(gate=gate.name, parameters=gate.parameters, build=build)
    new = kind_of(gate).store(gate, start, absolute=run.absolute)
    return new.model_copy(update={"build": build}) if new else None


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


def _change(gate: GateRecord, old: Entry | None, new: Entry, builds: Mapping[str, str]) -> str:
    def figures(entry: Entry) -> str:
        return kind_of(gate).stored_figures(entry, gate.testbed) or "nothing"

    if not old:
        return f"{gate.name}: {figures(new)}"
    moved = f" (build {builds[old.build]} -> {builds[new.build]})" if old.build != new.build else ""
    return f"{gate.name}: {figures(old)} -> {figures(new)}{moved}"
