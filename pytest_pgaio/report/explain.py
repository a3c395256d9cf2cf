"""Why a gate failed or stayed undecided."""

import math
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from ..options.values import PLACEHOLDER
from ..record.counts import Change, Counted
from ..record.gate import CONTROL, SUBJECT, Check, Finding, GateRecord
from ..verdict import wording
from ..verdict.recount import moved_measures
from . import gate_table, sides, text
from .document import Code, Document, Items, Paragraph, Row, Table
from .facts import first_line
from .patch import step_sentence

WIDE_INTERVAL = 1.15
"""From this ratio of its ends, an interval says more about the noise than about the bound."""


def failure(gate: GateRecord, width: int = text.ANY_WIDTH) -> list[str]:
    """The whole account of a gate that did not pass, as lines of text."""
    blocks = [Paragraph(f"{gate.name}: {gate.message}"), *account(gate), *accept_lines([gate])]
    lines = text.plain_lines([*blocks, Code(f"rerun: {gate.rerun}")], width)
    return [line for line in lines if line]


def cause(gate: GateRecord) -> str:
    """The function, measure or fault to blame. Failures with the same cause share one account."""
    if gate.fault:
        return first_line(gate.fault.text)
    named = [finding.cause for finding in gate.findings if finding.outcome == gate.verdict]
    if gate.counted:
        named += [c.movers[0].function if c.movers else c.measure for c in _grown(gate.counted)]
    return next(filter(None, named), gate.name)


def by_cause(gates: Iterable[GateRecord]) -> list[list[GateRecord]]:
    groups: dict[tuple[str, str], list[GateRecord]] = {}
    for gate in gates:
        # Errors that differ only in a process id or a temporary name are one.
        same = re.sub(r"\w*\d\w*", "", cause(gate)) if gate.fault else cause(gate)
        groups.setdefault((gate.verdict, same), []).append(gate)
    return list(groups.values())


def worst_by_cause(gates: Iterable[GateRecord]) -> list[list[GateRecord]]:
    """A count that psql can repeat leads its group, and of those the one that grew most."""

    def rank(gate: GateRecord) -> tuple[bool, bool, float]:
        first = next((finding.times_worse for finding in gate.findings if finding.times_worse), 0)
        return not gate.exact, not (gate.recipe and gate.recipe.sql), -first

    return by_cause(gate_table.worst_first(sorted(gates, key=rank)))


def account(gate: GateRecord, *, brief: bool = False) -> Document:
    """The largest difference, both sides' figures, and remarks. `brief` keeps to what moved."""
    if gate.verdict not in ("fail", "inconclusive") or SUBJECT not in gate.sides:
        return []
    if not gate.exact:
        return _timed(gate)
    return _exact(gate, gate.counted, brief=brief) if gate.counted else []


def accept_lines(gates: Iterable[GateRecord]) -> Document:
    lines = [line for gate in gates if (line := _accept_line(gate))]
    return [Paragraph("if this is intended:"), Code("\n".join(lines))] if lines else []


def deciding_check(gate: GateRecord) -> Check | None:
    """The check behind the verdict: the worst outcome, and of those the nearest its bound."""
    rank = {"fail": 3, "inconclusive": 2, "pass": 1, None: 0}
    return max(
        gate.checks,
        key=lambda check: (rank[check.outcome], check.ratio.value / (check.bound or math.inf)),
        default=None,
    )


def counts_table(gate: GateRecord, compared: Counted) -> Table:
    theirs = compared.other.totals if compared.other else {}
    theirs = theirs | {change.measure: change.before for change in compared.changes}
    ours = compared.subject.totals | {change.measure: change.after for change in compared.changes}
    grown = {change.measure for change in _grown(compared)}
    rows = [
        Row(
            [name, *(wording.value(name, t[name]) if name in t else "" for t in (ours, theirs))],
            "bad" if name in grown else "",
        )
        for name in ours
        if ours[name] or theirs.get(name)
    ]
    return Table(sides.heading(gate, compared.against), rows)


def _accept_line(gate: GateRecord) -> str:
    """It names each measure, so that all others stay at their bounds."""
    unmet = [(f.measure, f.times_worse) for f in gate.findings if f.times_worse and _is_unmet(f)]
    inexcusable = any(f.outcome == "fail" and not f.times_worse for f in gate.findings)
    if gate.verdict != "fail" or gate.fault or inexcusable or not unmet:
        return ""
    # Half a percent more leaves room for a count that repeats only within its noise.
    limits = ", ".join(
        f"{wording.label(measure)} {math.ceil(ratio * 100.5) / 100:.2f}".strip()
        for measure, ratio in dict(sorted(unmet)).items()
    )
    return f"--pgaio-accept={shlex.quote(f'{gate.name}={limits}:{PLACEHOLDER}')}"


def _is_unmet(finding: Finding) -> bool:
    return finding.outcome == "fail" or (finding.outcome == "inconclusive" and finding.over_bound)


def _grown(compared: Counted) -> list[Change]:
    return [change for change in compared.changes if change.outcome == "fail"]


def _exact(gate: GateRecord, compared: Counted, *, brief: bool) -> Document:
    """The gate's message has the first culprit of the first measure, and no callers of others."""
    grown = _grown(compared)
    leads = (sides.meaning(change.measure, change.before, change.after) for change in grown)
    others = [change for change in compared.changes if change not in grown[:1]]
    culprits = [*_culprits(grown[:1], slice(1, None)), *_culprits(others, slice(1))]
    measures = [change.measure for change in grown[:1]]
    steps = [f"from {step_sentence(s)}" for s in gate.steps if s.change.measure in measures]
    table = counts_table(gate, compared)
    if brief:
        moved = moved_measures(compared.changes)
        table = replace(table, rows=[row for row in table.rows if row.cells[0] in moved])
        culprits = culprits[:2]
    return [*_lead(islice(filter(None, leads), 2)), table, Items([*steps, *culprits])]


def _timed(gate: GateRecord) -> Document:
    check = deciding_check(gate)
    against = (check.against if check else CONTROL) or ""
    ours, theirs = gate.sides[SUBJECT], gate.sides.get(against)
    remarks = list(_remarks(gate, check))
    if not theirs or not ours.samples or not theirs.samples:
        return [Items(remarks)]
    costs = gate_table.medians(gate, check) if check else (ours.cost, theirs.cost)
    rows = [Row(["result", *(wording.amount(cost, gate.unit) for cost in costs)])]
    leads = [sides.largest_difference(ours, theirs)] if check else []
    if check and not gate_table.agrees(gate, check):
        remarks.append(wording.MEDIANS_DIFFER)
    if counted := gate.counted:
        # These counts are not made to repeat, so only what is over an exact gate's bound is told.
        other, grown = gate_table.short_name(gate, counted.against), _grown(counted)
        leads += [f"Against {other}, {wording.change_sentence(change, 2)}." for change in grown]
        remarks += _culprits(grown, slice(2, None))
        steady = (change for change in counted.changes if change.outcome and change not in grown)
        remarks += [f"under callgrind: {wording.change_sentence(change, 0)}" for change in steady]
    return [
        *_lead(leads),
        Table(sides.heading(gate, against), [*rows, *sides.rows(ours, theirs)]),
        Items([*remarks, *sides.plans(ours, theirs)]),
    ]


def _lead(sentences: Iterable[str]) -> Document:
    lead = " ".join(sentences)
    return [Paragraph(f"why: {lead}")] if lead else []


def _culprits(changes: Iterable[Change], which: slice) -> Iterator[str]:
    for change in changes:
        label = wording.label(change.measure)
        for culprit in change.movers[which]:
            yield f"also {label}: {wording.culprit_sentence(change.measure, culprit)}"


def _remarks(gate: GateRecord, check: Check | None) -> Iterator[str]:
    if gate.noise:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in gate.noise.items())
        yield f"{'the machine was noisy' if gate.noisy else 'machine'}: {shares}"
    if not (check and check.bound and check.outcome == "inconclusive"):
        return
    low, high = check.ratio.low, check.ratio.high
    more = "see --pgaio-budget and --pgaio-max-pairs"
    if check.more_pairs:
        yield f"about {check.more_pairs} more pairs would settle it; {more}"
    elif not high or high > WIDE_INTERVAL * low:
        yield f"the interval is still wide, so it needs more pairs or a quieter machine; {more}"
    elif low <= check.bound:
        yield "the ratio is so near its bound that more pairs are unlikely to settle it"
