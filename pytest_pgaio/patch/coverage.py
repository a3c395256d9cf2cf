"""Which of a patch's changes ran under callgrind, and what each cost."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from ..probes.callgrind.reader import LineCost, line_costs
from ..record.counts import Change, Counts
from ..record.measures import Metric
from ..record.patch import DiffLine, NotRun, Patch
from .changes import Changes, Place
from .storage import is_storage

MOST_ROWS = 5000
"""Of the diff in a record."""
LEAST_SHARE = 0.1
"""Of a growth, which a line must account for if it is to be named."""

Costs = Mapping[Place, LineCost]


class Coverage:
    """It may be fed from several threads."""

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.ran = Counter[Place]()
        """Each place's own instructions so far."""
        self.gates: set[str] = set()
        """Those that ran any."""
        self._fed = False
        self._lock = threading.Lock()

    def costs_in(self, texts: Iterable[str], counts: Counts) -> Costs:
        """The places that ran in one count of the build under test, from callgrind's files."""
        places = self.changes.places
        if self.changes.unit == "functions" or not places:
            own = counts.parts.get(Metric.INSTRUCTIONS, {})
            return {p: LineCost(own[p.function]) for p in places if p.function in own}
        lines = line_costs(texts, self.changes.files)
        costs = {place: lines.get((place.file, place.line)) for place in places}
        return {place: cost for place, cost in costs.items() if cost and cost.own}

    def add(self, costs: Costs, gate: str = "") -> None:
        with self._lock:
            self._fed = True
            if costs:
                self.gates.add(gate)
            self.ran.update({place: cost.own for place, cost in costs.items()})

    def patch(self) -> Patch:
        changes = self.changes
        if changes.places and not self._fed:
            return Patch(unit=changes.unit, unknown="no instructions were counted")
        with self._lock:
            ran = dict(self.ran)
        missed: dict[tuple[str, str], list[int]] = defaultdict(list)
        for place in sorted(changes.places - ran.keys()):
            missed[place.file, place.function] += [place.line] if place.line else []
        storage = {file for file in changes.files if is_storage(file)}
        whole = Patch(
            unit=changes.unit,
            changed=len(changes.places),
            storage_changed=sum(place.file in storage for place in changes.places),
            unknown=changes.unknown,
            diff=_marked(changes.diff, ran),
        )
        return whole.with_not_run(
            NotRun(
                file=file,
                function=function or PurePath(file).name,
                lines=len(numbers),
                numbers=numbers,
                storage=file in storage,
            )
            for (file, function), numbers in missed.items()
        )


def name_line(changes: Iterable[Change], costs: Costs, before: Counts, after: Counts) -> None:
    for change in changes:
        if change.measure == Metric.INSTRUCTIONS and change.reported:
            change.line = most_added(costs, before, after)


def most_added(costs: Costs, before: Counts, after: Counts) -> str:
    """The changed line that added the most instructions, as `file.c:123`, if any did much.

    An edited line may have made its calls before, so they count only as far as they have grown.
    A call of another changed function does not count, or the outermost line would always win.
    """
    growth = after.totals[Metric.INSTRUCTIONS] - before.totals[Metric.INSTRUCTIONS]
    grown = Counter[tuple[str, str]]()
    for counts, sign in ((after, 1), (before, -1)):
        for call, cost in counts.within.get(Metric.INSTRUCTIONS, {}).items():
            caller, callee = call.split()
            grown[caller, callee] += sign * cost
    # An inlined line makes its calls in another function's name.
    by_anyone = Counter[str]()
    for (_, callee), cost in grown.items():
        by_anyone[callee] = max(by_anyone[callee], cost)

    changed = {place.function for place in costs}

    def added(place: Place) -> int:
        return costs[place].own + sum(
            min(cost, max(0, grown.get((place.function, callee), by_anyone[callee])))
            for callee, cost in costs[place].calls.items()
            if callee not in changed
        )

    most = max(sorted(place for place in costs if place.line), key=added, default=None)
    if most and growth > 0 and added(most) >= LEAST_SHARE * growth:
        return f"{PurePath(most.file).name}:{most.line}"
    return ""


def _marked(
    diff: Mapping[str, list[DiffLine]], ran: Mapping[Place, int]
) -> dict[str, list[DiffLine]]:
    """Where the diff is too long to keep whole, storage code comes first."""
    costs = {(place.file, place.line): cost for place, cost in ran.items()}
    kept, room = {}, MOST_ROWS
    for file in sorted(diff, key=lambda file: not is_storage(file)):
        rows = []
        for row in diff[file][:room]:
            cost = costs.get((file, row.number)) if row.number else None
            rows.append(row.having_run(cost) if cost else row)
        if rows:
            kept[file] = rows
        room -= len(rows)
    return kept
