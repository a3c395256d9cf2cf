"""A statement's totals without a dump, which takes ten times as long as most statements do."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ...record.measures import Metric
from ...system.errors import PgaioError
from .reader import ATOMICS, INSTRUCTIONS, SYSTEM_CALLS

ENV = {"PGAIO_TOTALS": "1"}
"""With it, a backend logs its totals since its last dump, before and after each statement."""

_MEASURES = {
    INSTRUCTIONS: Metric.INSTRUCTIONS,
    SYSTEM_CALLS: Metric.SYSTEM_CALLS,
    ATOMICS: Metric.ATOMICS,
}


def statement_totals(log: str, dumps: Iterable[Path]) -> dict[str, float]:
    """From what was logged and dumped while it ran.

    They include waits and our hooks, so they can be held only against each other.
    """
    events, readings = re.search(r"events: (.*)", log), re.findall(r"events-1: ([\d ]*)", log)
    if not events or len(readings) < 2:
        raise PgaioError("callgrind gave no running totals for a statement")
    totals = Counter[str]()
    for sign, row in [(-1, readings[0]), (1, readings[-1]), *((1, _total(d)) for d in dumps)]:
        for event, figure in zip(events[1].split(), row.split(), strict=False):
            totals[event] += sign * int(figure)
    return {str(measure): max(0, totals[event]) for event, measure in _MEASURES.items()}


def _total(dump: Path) -> str:
    with dump.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 200))
        return file.read().decode(errors="replace").partition("\ntotals: ")[2]
