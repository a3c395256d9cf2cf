"""Findings as files: a script for psql, and a gate that keeps watch on the case."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ..record.measures import Metric
from ..record.search import Found, Search
from . import sql
from .case import Case

_GATE_FILE = '''\
"""Found by pgaio search: {case}.

pytest {file} --io-method={method} --pgaio-source=YOUR_CHECKOUT
"""

from pytest_pgaio import SqlSteps

CASE = SqlSteps(
    sql={steps.sql!r},
    table={steps.table!r},
    before=(
{before}    ),
    settings={steps.settings!r},
)
'''
_GATE = """

def test_{name}({fixture}):
    {fixture}(CASE)
"""
_FROM_STATISTICS = (Metric.READS, Metric.BUFFERS_TAKEN)


def files_of(search: Search, cases: Mapping[str, Case], folder: Path) -> Iterator[tuple[Path, str]]:
    for found in search.found:
        yield folder / f"{found.name}.sql", found.script
        gate = folder / f"test_{found.name}.py"
        yield gate, _gate_file(found, cases[found.name], gate.name)


def _gate_file(found: Found, case: Case, file: str) -> str:
    steps = sql.standalone(case)
    before = "".join(f"        {statement!r},\n" for statement in steps.before)
    text = _GATE_FILE.format(case=case, file=file, method=case.method, steps=steps, before=before)
    text += _GATE.format(name=found.name, fixture="instruction_gate")
    if any(change.measure in _FROM_STATISTICS for change in found.changes):
        text += _GATE.format(name=f"{found.name}_counters", fixture="counter_gate")
    return text
