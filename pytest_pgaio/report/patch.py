"""What a run says of its patch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath

from ..record.counts import Change
from ..record.gate import GateRecord
from ..record.measures import measure_of
from ..record.patch import NewSetting, Patch, Step, Trial
from ..verdict import wording
from .document import Row, Table

MOST_NAMED = 3
MOST_ROWS = 6


def patch_sentence(patch: Patch) -> str:
    return "; ".join(_clauses(patch))


def patch_steps(patch: Patch, cause: str) -> list[str]:
    """What to do about a run that its patch has left undecided."""
    if cause == "patch unknown":
        return [
            "Build both sides alike and do not strip them, as --pgaio-source does. To compare two "
            "toolchains on purpose, give --pgaio-without=instructions."
        ]
    if cause not in ("same code", "patch not run"):
        return []
    if options := sorted({part.option for part in patch.not_compiled if part.is_feature}):
        given = " ".join(f"--meson {option}" for option in options)
        return [f"Compile the changed code with {given} (for gates, --pgaio-meson)."]
    if cause == "same code":
        return ["Check that the base is the commit before the patch, and that the patch was built."]
    return [
        "Write a gate of your own whose workload runs the changed code, or let `pgaio search` "
        "look for a case that does."
    ]


def not_compiled(patch: Patch) -> list[str]:
    """One line for each cause."""
    causes = defaultdict(list)
    for part in patch.not_compiled:
        cause = f"the meson option {part.option}" if part.option else part.needs
        causes[cause].append(f"{PurePath(part.file).name} ({part.lines:,})")
    return [
        f"changed lines that were not compiled, in {_some(files)}: they need {cause}"
        for cause, files in causes.items()
    ]


def step_sentence(step: Step) -> str:
    return f"{_named(step)}: {wording.brief_change(step.change.model_copy(update={'line': ''}))}"


def by_patch(gates: Iterable[GateRecord]) -> list[str]:
    """For each patch of a series, the largest of its losses and the largest of its gains."""
    moves = defaultdict(list)
    for gate in gates:
        for step in gate.steps:
            moves[step.last, _named(step)].append((gate.name, step.change))
    return [f"{name}: {_largest(moves[number, name])}" for number, name in sorted(moves)]


def new_settings(patch: Patch) -> list[str]:
    lines = []
    for setting in patch.settings:
        values = ", ".join(setting.values) if setting.type == "enum" else setting.type
        text = f"{setting.name} ({values}; {setting.default or 'empty'} by default)"
        others = {*setting.values} - {setting.default, *(trial.value for trial in setting.tried)}
        untried = others if setting.values else not setting.tried
        if (patch.not_run or patch.not_compiled) and untried:
            given = f"{setting.name}={min(others, default='VALUE')}"
            text += f"; try it with --vary {given} (for gates, --pgaio-set)"
        lines += [text, *(_tried(setting, trial, patch.unit) for trial in setting.tried)]
    return lines


def settings_tables(patch: Patch, gates: Sequence[GateRecord]) -> list[Table]:
    """The base, the patch at a setting's default, and the patch at each value that was tried."""
    totals = {gate.name: gate.counted.subject.totals for gate in gates if gate.counted}
    tables = []
    for setting in patch.settings:
        rows = []
        for gate, change in _most_moved(setting, totals):
            name = change.measure
            figures = [change.before, totals[gate][name]]
            cells = [wording.value(name, figure) for figure in figures]
            for trial in setting.tried:
                after = [c.after for c in trial.changes.get(gate, ()) if c.measure == name]
                cells.append(wording.value(name, after[0]) if after else "as base")
            rows.append(Row([f"{wording.label(name)} in {gate}", *cells]))
        values = (setting.default, *(trial.value for trial in setting.tried))
        heading = [setting.name, "base", *(f"patch, {value or 'empty'}" for value in values)]
        tables.append(Table(heading, rows))
    return tables


def _most_moved(
    setting: NewSetting, totals: Mapping[str, Mapping[str, float]]
) -> list[tuple[str, Change]]:
    """For each measure, the gates where another value gains most and costs most."""
    found: dict[tuple[str, bool], tuple[float, str, Change]] = {}
    for trial in setting.tried:
        for gate, changes in trial.changes.items():
            for change in (c for c in changes if c.measure in totals.get(gate, ())):
                measure = measure_of(change.measure)
                loss = measure.loss(totals[gate][change.measure], change.after)
                key = change.measure, loss > 0
                if abs(loss) > (found[key][0] if key in found else measure.reported):
                    found[key] = abs(loss), gate, change
    ranked = sorted(found.values(), key=lambda move: -move[0])
    return [(gate, change) for _, gate, change in ranked[:MOST_ROWS]]


def _tried(setting: NewSetting, trial: Trial, unit: str) -> str:
    unit = unit.removesuffix("s") if trial.more_ran == 1 else unit
    moves = [(gate, change) for gate, changes in trial.changes.items() for change in changes]
    gates = "1 gate" if trial.gates == 1 else f"{trial.gates} gates"
    parts = []
    if trial.gates:
        parts.append(f"{trial.more_ran:,} more changed {unit} ran in {gates}")
        parts.append(f"against the reference, {_largest(moves) or 'no count moved'}")
    if trial.fault:
        parts.append(f"an error: {trial.fault.splitlines()[0]}")
    return f"with {setting.name}={trial.value}, not judged: {'; '.join(parts)}"


def _named(step: Step) -> str:
    if step.first < step.last:
        return f"patches {step.first} to {step.last}"
    return f'patch {step.last}, "{step.title}"'


def _largest(moves: Sequence[tuple[str, Change]]) -> str:
    def loss(move: tuple[str, Change]) -> float:
        return measure_of(move[1].measure).loss(move[1].before, move[1].after)

    parts = []
    for group in ([m for m in moves if loss(m) > 0], [m for m in moves if loss(m) <= 0]):
        if group:
            gate, change = max(group, key=lambda move: abs(loss(move)))
            text = (
                f"{wording.before_and_after(change.measure, change.before, change.after)} in {gate}"
            )
            more = len({name for name, _ in group}) - 1
            parts.append(f"{text}, and less in {more} more" if more else text)
    return "; ".join(parts)


def _clauses(patch: Patch) -> Iterator[str]:
    if patch.unknown:
        yield f"which changed code ran cannot be known: {patch.unknown}"
        return
    if not (patch.storage_changed or patch.data or any(p.storage for p in patch.not_compiled)):
        yield "no storage code changed"
    if patch.changed:
        text = f"ran {patch.ran:,} of {patch.changed:,} changed {patch.unit}"
        others = (
            f" and {patch.functions_ran:,} of {patch.functions_changed:,} other changed functions"
        )
        yield text + others if patch.functions_changed else text
    if patch.storage_changed and patch.not_run:
        names = [f"{p.function} ({p.lines:,})" if p.lines else p.function for p in patch.not_run]
        yield f"not run: {_some(names)}"
    if patch.data:
        yield f"changed data: {_some(patch.data)}"
    if lines := sum(part.lines for part in patch.not_compiled):
        yield f"{lines:,} changed {'line was' if lines == 1 else 'lines were'} not compiled"


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:MOST_NAMED], *(["..."] if len(names) > MOST_NAMED else [])])
