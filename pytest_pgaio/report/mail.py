"""A run as a mail to pgsql-hackers, whose reader has never heard of this tool."""

import shlex
import textwrap
from collections.abc import Iterator

from ..record.gate import COUNTER, SEARCH, GateRecord
from ..record.run_record import RunRecord
from ..verdict import wording
from ..verdict.policy import conclude
from . import advice, explain, facts, gate_table, search, text, threshold, verdict
from .document import Code, Details, Document, Heading, Items, Paragraph
from .run_report import first_notes

SCREEN = 40
"""The lines of a green mail. It gives up rows of its table, and then notes, to keep to them."""
ROOMS = ((3, 3), (1, 3), (0, 3), (0, 1))
ACCOUNTS, ALIKE, NAMES = 8, 3, 2
"""So many causes are told in full, each with so many further failures. A list names so many."""
LONGEST_SQL = 600


def document(run: RunRecord) -> Document:
    for rows, notes in ROOMS:
        blocks = _document(run, rows, notes)
        if conclude(run).code or len(text.plain_lines(blocks, text.MAIL_WIDTH)) <= SCREEN:
            break
    return blocks


def _document(run: RunRecord, rows: int, notes: int) -> Document:
    """An inconclusive gate gets its account only if it cost the green."""
    conclusion = conclude(run)
    gates = [gate for gate in run.gates if gate.kind != SEARCH or gate.fault]
    told = [
        gate
        for gate in gates
        if gate.verdict in ("fail", "error")
        or (gate.verdict == "inconclusive" and gate.name in conclusion.gates)
    ]
    names, groups = {gate.name for gate in told}, explain.worst_by_cause(told)
    others = [gate for gate in gates if gate.name not in names and _has_news(gate)]
    further = [f"{group[0].name}: {_briefly(group[0])}" for group in groups[ACCOUNTS:]]
    relevant = [gate for gate in run.gates if not (run.references and _is_moot(gate))]
    # The proof of the latency gates' disk matters only beside a failure.
    header = facts.header(run if told or run.latency else run.model_copy(update={"delays": []}))
    return [
        Heading(verdict.verdict_line(run), verdict.style_of(conclusion.code), top=True),
        *(_account(run, group) for group in groups[:ACCOUNTS]),
        Items(further, "With other causes"),
        *search.findings(run.worst_case, gains=False),
        *verdict.after_verdict(run.model_copy(update={"gates": relevant}), NAMES),
        *(Paragraph(f"warning: {note}") for note in run.notes),
        *gate_table.table(gate_table.notable(others, rows, lambda _: False)),
        Items([*_searched(run), *first_notes(run, notes, "the HTML report has them")]),
        *threshold.of_run(run),
        Items(advice.per_dollar([run], {})),
        Heading(f"Measured by pytest-pgaio {run.tool}, in which a gate is one workload."),
        Items([*header, *_compiler(run), *_settings(run)]),
        Heading("To reproduce:"),
        Code(run.command, command=True),
    ]


def _as_options(settings: dict[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in settings.items())


def _is_moot(gate: GateRecord) -> bool:
    """Such as fio, which no patch can move."""
    return gate.verdict == "skipped" and bool(
        gate.fault and gate.fault.kind == "moot" and not gate.gaps
    )


def _has_news(gate: GateRecord) -> bool:
    changes = gate.counted.changes if gate.counted else []
    return bool(gate.checks) or any(change.reported for change in changes)


def _account(run: RunRecord, gates: list[GateRecord]) -> Details:
    first, *others = gates
    message, _, log = first.message.partition("\n")
    alike = [f"{gate.name}: {_briefly(gate)}" for gate in others[:ALIKE]]
    if rest := others[ALIKE:]:
        alike.append(f"and {facts.counted(len(rest), 'more gate')}")
    blocks = [
        Paragraph(message),
        Code(log),
        *explain.account(first, brief=True),
        Items([*_workload(first), *_method(first), *_own_settings(run, first)]),
        Items(alike, f"With the same cause, {explain.cause(first)}"),
    ]
    return Details(f"{first.verdict}: {first.name}", blocks, open=True)


def _briefly(gate: GateRecord) -> str:
    said, changes = facts.first_line(gate.message), gate.counted.changes if gate.counted else []
    if gate.exact and (change := next((c for c in changes if c.outcome == "fail"), None)):
        ends = (wording.value(change.measure, end) for end in (change.before, change.after))
        said = f"{wording.label(change.measure)} {' -> '.join(ends)}"
    work = gate.recipe and (gate.recipe.sql or gate.recipe.text)
    return f"{said}, in {textwrap.shorten(work, 80, placeholder=' ...')}" if work else said


def _workload(gate: GateRecord) -> Iterator[str]:
    if not (recipe := gate.recipe):
        return
    if recipe.sql:
        yield f"SQL: {recipe.sql[:LONGEST_SQL]}{' ...' if recipe.sql[LONGEST_SQL:] else ''}"
    size = f"The database holds about {recipe.megabytes:,} MB." if recipe.megabytes else ""
    if words := f"{recipe.text} {size}".strip():
        yield words


def _method(gate: GateRecord) -> Iterator[str]:
    if gate.checks:
        yield "Timed in rounds, in random order, with a new server for each sample."
    elif gate.kind == COUNTER and gate.counted:
        yield "Counted by the server's own statistics, and by the kernel for memory."
    elif gate.counted:
        processes = ["backends", "I/O workers", *(gate.recipe.processes if gate.recipe else ())]
        yield f"Counted by callgrind, in {', '.join(processes[:-1])} and {processes[-1]}."


def _own_settings(run: RunRecord, gate: GateRecord) -> Iterator[str]:
    usual, own = facts.usual_settings(run), facts.settings(run, gate)
    if own := {name: value for name, value in own.items() if usual.get(name) != value}:
        yield f"Beside the settings below: {_as_options(own)}"


def _searched(run: RunRecord) -> Iterator[str]:
    if worst := run.worst_case:
        past = sum(found.fails for found in worst.found)
        result = facts.counted(past, "finding") if past else "nothing past its bound"
        yield f"A search of {facts.counted(worst.cases, 'random workload')} gave {result}."
        for gain in (found for found in worst.found if found.kind == "gain"):
            yield f"Its largest fall: {gain.text}, in {gain.case}"


def _compiler(run: RunRecord) -> Iterator[str]:
    if run.compiler:
        yield f"compiler: {run.compiler}"


def _settings(run: RunRecord) -> Iterator[str]:
    usual = facts.usual_settings(run)
    more = any(facts.settings(run, gate).items() - usual.items() for gate in run.gates)
    if usual or more:
        said = f"settings off their defaults: {_as_options(usual)}"
        yield f"{said}, and those that a gate is about" if more else said
