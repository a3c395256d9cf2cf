"""The settings that the evidence carries, and what each dollar buys."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..record.comparison import DATA_MB, Comparison, VariantInfo
from ..record.gate import CONTROL, REFERENCE, SUBJECT, GateRecord, Side
from ..record.run_record import RunRecord
from ..verdict import wording
from ..verdict.policy import conclude
from ..verdict.ranking import SMALLEST_GAIN, Pair, Ranking, distance
from . import text
from .document import Block, Code, Document, Heading, Items, Paragraph, Row, Table

DEFAULT_SETUP = Comparison.model_fields["default_setup"].default
PLAINLY_SLOWER = 1.25
"""A reader takes such a ratio for a difference, also where the advice's intervals are open."""


@dataclass(frozen=True)
class Question:
    """A choice among candidates, with the workloads that they met on."""

    topic: str
    default: str
    candidates: Mapping[str, VariantInfo]
    gates: Mapping[str, GateRecord]
    """One for each workload, to describe it."""
    ranking: Ranking
    noise: float
    """The share of the CPU that others took, if that was too much in any gate."""
    longer: str
    """The option that gives it more rounds."""

    @property
    def advised(self) -> str | None:
        return None if self.noise else self.best

    @property
    def best(self) -> str | None:
        if self.default not in self.ranking.candidates:
            return None
        usual = self.candidates[self.default]
        return self.ranking.choice(self.default, lambda n: distance(self.candidates[n], usual))


def advice(run: RunRecord) -> list[str]:
    return text.plain_lines(document(run))


def document(run: RunRecord) -> Document:
    questions = list(_questions(run))
    if not questions:
        said = "No methods were compared in this run; use --io-method=all, or pgaio advise."
        if run.comparison and len(run.comparison.builds) > 1:
            said = "This run compared builds; pgaio advise without a record measures settings."
        return [Paragraph(said)]
    failed = not run.comparison and conclude(run).code == 1
    blocks: Document = []
    settings: dict[str, str] = {}
    for question in questions:
        blocks += _evidence(question)
        if not failed:
            blocks.append(Paragraph(_ruling(question, managed=bool(run.servers))))
        if question.advised and question.advised != question.default and not run.servers:
            settings |= _changes(question, run.subject.major)
    if failed:
        return [*blocks, Paragraph("The run failed, so there is no advice for postgresql.conf.")]
    blocks.append(Paragraph(_scope(run, questions)))
    if settings and not is_withheld(run):
        lines = (f"{name} = {_quoted(value)}" for name, value in settings.items())
        blocks += [Paragraph("For postgresql.conf:"), Code("\n".join(lines))]
    elif all(question.advised for question in questions) and not run.servers:
        slower = "; or like ".join(case for each in questions for case in _default_loses(each))
        unless = f", unless your work is like {slower}" if slower else ""
        blocks.append(Paragraph(f"Leave postgresql.conf as it is{unless}."))
    return blocks


def section(run: RunRecord) -> Document:
    """The advice as a part of a run's report, or nothing if the run compared no settings."""
    blocks: Document = []
    if any(_questions(run)):
        note = "These intervals must all hold at once, so they differ from the gates' own."
        blocks = [Heading("Advice"), Paragraph(note, "faint"), *document(run)]
    return [*blocks, Items(per_dollar([run], {}))]


def is_withheld(run: RunRecord) -> bool:
    questions = list(_questions(run))
    return not questions or not all(question.advised for question in questions)


def best_setup(run: RunRecord) -> str | None:
    """Also where noise withholds the advice."""
    for question in _questions(run):
        if best := question.best:
            return question.candidates[best].setup
    return None


def _questions(run: RunRecord) -> Iterator[Question]:
    if not run.comparison:
        if gates := [gate for gate in run.gates if _compares_setups(gate)]:
            yield _question_of_gates(run, gates)
    elif len(run.comparison.builds) == 1:
        groups = defaultdict(list)
        for gate in run.gates:
            if gate.checks:
                groups[tuple(gate.sides)].append(gate)
        for gates in groups.values():
            yield _question_of_comparison(run, gates)


def _compares_setups(gate: GateRecord) -> bool:
    """Not on one core or with reads cut small: nobody runs a server like that."""
    settings = gate.parameters.get("settings", {})
    contrived = gate.parameters.get("one_core") or "io_combine_limit" in settings
    if contrived or not gate.checks or CONTROL not in gate.sides:
        return False
    ours, theirs = gate.sides[SUBJECT], gate.sides[CONTROL]
    return ours.setup != theirs.setup and bool(ours.paired_with(theirs))


def _question_of_gates(run: RunRecord, gates: list[GateRecord]) -> Question:
    """Gates of different families may time one workload, as `scan` and `workers_scan` do."""
    first: dict[str, GateRecord] = {}
    logs: dict[str, dict[Pair, list[float]]] = defaultdict(dict)
    for gate in gates:
        workload = {key: value for key, value in gate.parameters.items() if key != "against"}
        name = first.setdefault(repr(workload), gate).gate_id.workload
        ours, theirs = gate.sides[SUBJECT], gate.sides[CONTROL]
        logs[name][ours.setup, theirs.setup] = _logs(ours, theirs)
    ranking = Ranking(logs)
    default = DEFAULT_SETUP
    if run.servers:
        default = next(iter(run.servers))
    elif "worker-auto" in ranking.candidates and default not in ranking.candidates:
        default = "worker-auto"
    return Question(
        "Servers" if run.servers else "I/O method",
        default,
        {name: VariantInfo(build="", setup=name) for name in ranking.candidates},
        {gate.gate_id.workload: gate for gate in first.values()},
        ranking,
        0 if run.servers else _noise(gates),
        "--pgaio-min-pairs=30",
    )


def _question_of_comparison(run: RunRecord, gates: list[GateRecord]) -> Question:
    assert run.comparison
    candidates = {name: run.comparison.contenders[name] for name in gates[0].sides}
    several = len({contender.setup for contender in candidates.values()}) > 1
    varied = list(next(iter(candidates.values())).settings)
    usual = {name: run.comparison.defaults.get(name, "") for name in varied}
    default = ", ".join(
        [run.comparison.default_setup, *usual.values()] if several else usual.values()
    )
    logs = {
        gate.name.removesuffix(" by depth"): {
            (ours, theirs): found
            for theirs, ours in itertools.combinations(candidates, 2)
            if (found := _logs(gate.sides[ours], gate.sides[theirs]))
        }
        for gate in gates
    }
    topic = ", ".join(["I/O method", *varied] if several else varied)
    if not several:
        topic += f" under {next(iter(candidates.values())).setup}"
    described = dict(zip(logs, gates, strict=True))
    longer = "a longer --time-limit"
    return Question(topic, default, candidates, described, Ranking(logs), _noise(gates), longer)


def _logs(ours: Side, theirs: Side) -> list[float]:
    return [math.log(a / b) for a, b in ours.paired_with(theirs)]


def _noise(gates: list[GateRecord]) -> float:
    return max((gate.busy for gate in gates if gate.noisy), default=0)


def _evidence(question: Question) -> Iterator[Block]:
    ranking = question.ranking
    base = question.default if question.default in ranking.candidates else ranking.candidates[0]
    rows, too_short = [], False
    for workload in question.gates:
        label = workload
        for name in ranking.in_order(base):
            if found := ranking.ratios(name, base).get(workload):
                said = wording.speed_change(found.ratio, found.low, found.high)
                rows.append(Row([label, name, f"{found.ratio:.2f}x", said]))
                label, too_short = "", too_short or found.high == math.inf
    yield Paragraph(f"{question.topic}, against {base}:")
    yield Table(["workload", "candidate", "time", "result"], rows)
    if too_short:
        yield Paragraph(f"Some had too few rounds to show anything; {question.longer} sees more.")


def _default_loses(question: Question) -> Iterator[str]:
    """Each workload on which the default is clearly slower than another candidate."""
    ranking, default = question.ranking, question.default
    for workload in question.gates:
        losses = [
            (found.ratio, name)
            for name in ranking.candidates
            if (found := ranking.ratios(default, name).get(workload))
            and (found.low > SMALLEST_GAIN or found.ratio > PLAINLY_SLOWER)
        ]
        if losses:
            ratio, name = max(losses)
            yield f"{workload}, where {default} took {ratio:.2f}x the time of {name}"


def _ruling(question: Question, *, managed: bool) -> str:
    ranking, default = question.ranking, question.default
    if question.noise:
        return (
            f"No advice: other programs and guests took up to {question.noise:.0%} of the CPU, and "
            "what wins depends on free cores. Run it again on a quiet machine."
        )
    if default not in ranking.candidates:
        return f"No advice: the default, {default}, was not among those compared."
    order = ranking.in_order(default)
    keep = "" if managed else f" Keep the default, {default}."
    if winner := ranking.winner():
        if winner == default:
            return f"{default} beats every other.{keep}"
        runner_up = next(name for name in order if name != winner)
        if runner_up == default:
            return f"{winner} beats every other, the closest being {default}."
        workload, best = min(ranking.ratios(winner, runner_up).items(), key=lambda r: r[1].high)
        gain = wording.speed_change(best.ratio, best.low, best.high)
        return f"{winner} beats {default} and the runner-up, {runner_up}: {gain} on {workload}."
    if not (chosen := question.best):
        return "No advice: each candidate was beaten by another."
    if chosen != default:
        better = [name for name in order if ranking.beats(name, default)]
        tied = " and ".join(name for name in ranking.unbeaten() if name != chosen)
        why = f"is the nearest to it of those that none beats, beside {tied}"
        why = why if tied else "is the only one that none beats"
        return f"{default} loses to {' and '.join(better)}. {chosen} {why}."
    return f"No winner: none was shown to gain on {default} without losing elsewhere.{keep}"


def _changes(question: Question, major: int) -> dict[str, str]:
    chosen = question.candidates[question.advised or question.default]
    usual = question.candidates[question.default]
    settings = {}
    if chosen.setup != usual.setup:
        method, _, workers = chosen.setup.partition("-")
        settings["io_method"] = method
        if workers.isdecimal():
            pool = ["io_workers"] if major == 18 else ["io_min_workers", "io_max_workers"]
            settings |= dict.fromkeys(pool, workers)
    return settings | {k: v for k, v in chosen.settings.items() if v != usual.settings[k]}


def _quoted(value: str) -> str:
    plain = value.replace("_", "").replace(".", "", 1).isalnum()
    return value if plain else "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


def _scope(run: RunRecord, questions: list[Question]) -> str:
    gates = {name: gate for question in questions for name, gate in question.gates.items()}
    described = []
    for name, gate in gates.items():
        megabytes = gate.parameters.get(DATA_MB) or gate.parameters.get("megabytes")
        facts = [f"{megabytes:,} MB"] if megabytes else []
        facts.append(wording.amount(next(iter(gate.sides.values())).cost, gate.unit))
        described.append(f"{name} ({', '.join(facts)})")
    count = "one workload" if len(gates) == 1 else f"{len(gates)} workloads"
    where = "these servers" if run.servers else run.machine.testbed
    return (
        f"Scope: this rests on {count}, {', '.join(described)}, on {where}. Other queries, more "
        "clients or another disk may favour something else."
    )


def per_dollar(runs: Sequence[RunRecord], prices: Mapping[str, float]) -> list[str]:
    """Throughput for each dollar a month, where a server or the run's storage has a price."""
    found: dict[str, dict[str, tuple[float, str]]] = defaultdict(dict)
    for run in runs:
        known = {**run.prices, **prices}
        for gate in (gate for gate in run.gates if not gate.exact):
            for role, side in gate.sides.items():
                label = side.setup if run.servers else run.storage
                if role != REFERENCE and side.cost and label in known:
                    who = label if run.servers else f"{label} {side.label}"
                    unit = "runs/s" if gate.unit == "s" else gate.unit
                    found[gate.gate_id.workload][who] = (1 / side.cost / known[label], unit)
    return [
        f"{name}, per dollar a month: "
        + ", ".join(
            f"{who} {wording.figure(value)} {unit}"
            for who, (value, unit) in sorted(sides.items(), key=lambda item: -item[1][0])
        )
        for name, sides in found.items()
    ]
