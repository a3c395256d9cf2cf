"""Which of a patch's changes ran under callgrind, and what each cost."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from ..probes.callgrind.reader import LineCost, inlined_costs, line_costs
from ..record.counts import Change, Counts
from ..record.measures import Metric
from ..record.patch import DiffLine, NotRun, Patch
from .changes import Changes, Place
from .storage import is_storage

MOST_ROWS = 5000
"""Of the diff in a record."""
LEAST_SHARE = 0.5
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
        changes, texts = self.changes, list(texts)
        own = counts.parts.get(Metric.INSTRUCTIONS, {})
        costs = {p: LineCost(own.get(p.function, 0)) for p in changes.places if not p.line}
        if places := [place for place in changes.places if place.line]:
            lines = line_costs(texts, {place.file for place in places})
            costs |= {place: lines.get((place.file, place.line), LineCost()) for place in places}
        if holders := {line[0] for lines in changes.inlined.values() for line in lines} & {*own}:
            within = inlined_costs(texts, holders)
            for place, inlined in changes.inlined.items():
                parts = [within[line] for line in inlined if line in within]
                calls = sum((part.calls for part in parts), Counter[str]())
                costs[place] = LineCost(sum(part.own for part in parts), calls)
        return {place: cost for place, cost in costs.items() if cost.own}

    def add(self, costs: Costs, gate: str = "") -> None:
        with self._lock:
            self._fed = True
            if costs:
                self.gates.add(gate)
            self.ran.update({place: cost.own for place, cost in costs.items()})

    def patch(self) -> Patch:
        changes = self.changes
        known = Patch(
            unit=changes.unit,
            data=list(changes.data),
            not_compiled=list(changes.not_compiled),
            same_code=changes.same_code,
            unknown=changes.unknown,
            unreadable=changes.unreadable,
        )
        if changes.places and not self._fed:
            return known.model_copy(update={"unknown": "no instructions were counted"})
        with self._lock:
            ran = dict(self.ran)
        storage = set(filter(changes.is_storage, changes.places))
        # A function that only shares a structure with the patch must not stand in for its lines.
        storage = {place for place in storage if place.line} or storage
        missed: dict[tuple[str, str, bool, bool], list[int]] = defaultdict(list)
        for place in sorted(changes.places - ran.keys()):
            key = place.file, place.function, bool(place.line), place in storage
            missed[key] += [place.line] if place.line else []
        beside = sum(not place.line for place in changes.places) if changes.unit == "lines" else 0
        figures = {
            "changed": len(changes.places) - beside,
            "functions_changed": beside,
            "storage_changed": len(storage),
            "diff": _marked(changes.diff, ran),
        }
        return known.model_copy(update=figures).with_not_run(
            NotRun(
                file=file,
                function=function or PurePath(file).name,
                lines=len(numbers),
                numbers=numbers,
                storage=in_storage,
            )
            for (file, function, _, in_storage), numbers in missed.items()
        )


def name_line(changes: Iterable[Change], costs: Costs, before: Counts, after: Counts) -> None:
    for change in changes:
        if change.measure == Metric.INSTRUCTIONS and change.reported:
            change.line = most_added(costs, before, after)


def most_added(costs: Costs, before: Counts, after: Counts) -> str:
    """The changed line that accounts for the growth in instructions, as `file.c:123`, if any does.

    An edited line had a cost before, so its own and that of its calls count only as far as they
    have grown. A call of another changed function does not count, or the outermost line would
    always win. Nor does what a function gains merely by being called more often.
    """
    growth = after.totals[Metric.INSTRUCTIONS] - before.totals[Metric.INSTRUCTIONS]
    own_before, own_after = (c.parts.get(Metric.INSTRUCTIONS, {}) for c in (before, after))
    grown = Counter[tuple[str, str]]()
    for counts, sign in ((after, 1), (before, -1)):
        for call, cost in counts.within.get(Metric.INSTRUCTIONS, {}).items():
            caller, callee = call.split()
            grown[caller, callee] += sign * cost
    # An inlined line makes its calls in another function's name.
    by_anyone = Counter[str]()
    for (_, callee), cost in grown.items():
        by_anyone[callee] = max(by_anyone[callee], cost)
    most_own = max((n - own_before.get(name, 0) for name, n in own_after.items()), default=0)
    changed = {place.function for place in costs if place.line}
    called_by_patch = {callee for cost in costs.values() for callee in cost.calls}

    def added(place: Place) -> float:
        name, cost = place.function, costs[place]
        own = own_after[name] - own_before.get(name, 0) if name in own_after else most_own
        total = min(cost.own, max(0, own)) + sum(
            min(spent, max(0, grown.get((name, callee), by_anyone[callee])))
            for callee, spent in cost.calls.items()
            if callee not in changed
        )
        if total < LEAST_SHARE * growth or name in called_by_patch:
            return total
        (times_before, spent_before), (times, spent) = before.calls_of(name), after.calls_of(name)
        if times > times_before:
            return min(total, spent * times_before / times - spent_before)
        return total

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
