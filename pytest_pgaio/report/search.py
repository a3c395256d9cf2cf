"""The document of `pgaio search`: each finding with its script, and what was searched."""

from collections.abc import Iterator

from ..record.run_record import RunRecord
from ..record.search import Found, Search
from ..verdict import wording
from .document import Block, Code, Details, Document, Heading, Items, Paragraph, Style
from .facts import counted
from .patch import patch_sentence
from .run_report import patch_blocks

_TITLES = {
    "crash": "A crash or an error",
    "rows": "Different rows",
    "loss": "Worse",
    "plan": "A change of plan",
    "gain": "The best gain",
}


def document(run: RunRecord, kind: str) -> Document:
    search = run.search
    assert search
    headline, style = _headline(run, search)
    builds = [f"under test: {run.subject}", *(f"reference: {build}" for build in run.references)]
    warnings = [f"{method} was left out: {cause}" for method, cause in run.unavailable.items()]
    warnings += [*run.notes, *(note for gate in run.gates for note in gate.notes)]
    warnings += [f"{gate.name}: {gate.fault.text}" for gate in run.gates if gate.fault]
    summary: Document = [Heading(headline, style, top=True)]
    summary += [Paragraph(patch_sentence(run.patch))] if run.patch else []
    about: Document = [
        Heading("This search"),
        Items([*builds, f"--seed {search.seed} repeats it"]),
        *(Paragraph(f"warning: {line}", "warning") for line in warnings),
        Code(run.command, command=True),
    ]
    if kind == "text":  # A terminal shows the end.
        return [*findings(search), *about, *summary]
    patch = list(patch_blocks(run.patch)) if run.patch and kind == "html" else []
    return [*summary, *findings(search), *patch, *about]


def findings(search: Search | None, *, gains: bool = True) -> Document:
    if not search:
        return []
    wanted = (found for found in search.found if gains or found.kind != "gain")
    return [block for found in wanted for block in _finding(found, search)]


def _headline(run: RunRecord, search: Search) -> tuple[str, Style]:
    cases = counted(search.cases, "case") + ("" if run.finished else ", until it was interrupted")
    if failures := [found for found in search.found if found.fails]:
        return f"FAIL: {counted(len(failures), 'finding')} in {cases}: {failures[0].text}", "bad"
    if any(gate.fault for gate in run.gates):
        return f"ERROR: the search broke off after {cases}", "bad"
    verdict = "PASS" if run.finished else "UNFINISHED"
    return f"{verdict}: nothing past its bound in {cases}", "good" if run.finished else "warning"


def _finding(found: Found, search: Search) -> Iterator[Block]:
    style: Style = "bad" if found.fails else "good" if found.kind == "gain" else "warning"
    yield Heading(f"{_TITLES[found.kind]}: {found.case}", style)
    facts = [wording.change_sentence(change) for change in found.changes]
    if ratio := found.time:
        change = wording.speed_change(ratio.value, ratio.low, ratio.high)
        rounds = counted(ratio.pairs, "round")
        size = f"{search.larger} times the size"
        facts.append(f"time at {size}: {change}, {ratio.value:.2f}x in {rounds}")
    yield Items(facts or [found.text])
    if found.detail:
        yield Code(found.detail)
    yield Details(f"{found.name}.sql", [Code(found.script.rstrip())], open=True)
