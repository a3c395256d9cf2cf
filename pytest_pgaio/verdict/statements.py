"""Judging the statements of one of PostgreSQL's test files."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from ..record.counts import Change, Counts
from ..record.measures import MEASURES, Measure, Metric
from . import counts as judge
from .recount import UNDER_CALLGRIND, counts_needed

# Harmless edits moved a statement by up to 2.8% and 18,000 instructions, and a feature by 6.8%.
BOUND = 1.10
BOUND_IF_MEANT = 2
"""For a statement that the patch wrote or planned anew, and so means to do something else.

A feature's own test does more, and tiny tables cannot say which plan is better.
"""
LEAST_INSTRUCTIONS = 20_000
LEAST_IF_TRACED = 1000
TRACED_TIMES = 1.5
"""A query has the gates' own bound if changed functions that grew so much account for its growth.

Neither chance nor a feature's small toll does that, and on more rows the ratio would approach it.
"""
SEVERAL_TIMES = 3
LEAST_OF_A_FUNCTION = 200
CLEAR = 10
"""A difference that is so many times the spread of each build's counts is not made by that."""

NOW_AND_THEN = (
    *("_bt_split", "_bt_delete_or_dedup_one_page", "heap_page_prune_and_freeze"),
    *("ExtendBufferedRelBy", "RehashCatCache", "RehashCatCacheLists"),
)
"""Some statement pays for these. Which one depends on how full a page or a cache happens to be."""
FEW_CALLS = 2

Rows = Mapping[str, Measure]


def measures(bound: float | None, *, meant: bool = False) -> dict[str, Measure]:
    """The rows that go over the table's. `bound` is the user's."""
    rows = judge.with_bound(bound or (BOUND_IF_MEANT if meant else BOUND))
    instructions = replace(rows[Metric.INSTRUCTIONS], absolute=LEAST_INSTRUCTIONS)
    return {**MEASURES, **rows, Metric.INSTRUCTIONS: instructions}


def measures_if_traced(bound: float | None) -> dict[str, Measure]:
    row = MEASURES[Metric.INSTRUCTIONS]
    instructions = replace(row.with_bound(bound or row.bound), absolute=LEAST_IF_TRACED)
    return {**measures(bound), Metric.INSTRUCTIONS: instructions}


@dataclass
class Pairs:
    """One statement's counts on the reference and on the build under test, pass by pass."""

    rows: Rows
    old: list[Counts] = field(default_factory=list)
    new: list[Counts] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.new)

    def add(self, old: Counts, new: Counts) -> None:
        self.old.append(old)
        self.new.append(new)

    def changes(self) -> list[Change]:
        """A measure that does not repeat on each build has no outcome."""
        changes = judge.compare(self.old, self.new, self.rows)
        for change in changes:
            if change.outcome != "pass" and not self._repeats(change.measure):
                change.outcome, change.over_bound, change.worst = None, False, None
                change.reported = change.gain = False
        return changes

    def failures(self) -> list[Change]:
        return [change for change in self.changes() if change.outcome == "fail"]

    def loss(self, measure: str | None = None) -> float:
        """The least in any pass, in tolerances, of one measure or of the worst."""
        return min(
            max(self.rows[n].loss(old.totals[n], new.totals[n]) for n in names)
            for old, new in zip(self.old, self.new, strict=True)
            if (names := [measure] if measure else list(new.totals))
        )

    def worst(self) -> Change:
        """Instructions, unless only another measure is over its bound."""
        changes = judge.compare(self.old, self.new, self.rows)
        return next((change for change in changes if change.over_bound), changes[0])

    def repeated(self) -> bool:
        alike = self.old[0].toolchain == self.new[0].toolchain
        return alike and self._repeats(Metric.INSTRUCTIONS)

    def _repeats(self, name: str) -> bool:
        sides = [[run.totals.get(name, 0) for run in runs] for runs in (self.old, self.new)]
        gap = abs(min(sides[0]) - min(sides[1]))
        return all(
            self.rows[name].repeats(min(side), max(side)) or CLEAR * (max(side) - min(side)) < gap
            for side in sides
        )


class Tally:
    """Running totals are cheap, and say which statements are worth a call graph. Graphs decide."""

    def __init__(self, rows: Rows) -> None:
        self.totals, self.graphs = Pairs(rows), Pairs(rows)

    def hold_to(self, rows: Rows) -> None:
        self.totals.rows = self.graphs.rows = rows

    @property
    def suspect(self) -> bool:
        """Whether it was over a bound each time. Totals include races, and need not repeat."""
        over = self.totals.loss() > 1 and bool(not self.graphs or self.graphs.failures())
        return over and not self.unlucky

    @property
    def unlucky(self) -> bool:
        """Whether half of its growth is a call or two that another statement made on the base."""
        if not self.graphs:
            return False
        old, new = self.graphs.old[-1], self.graphs.new[-1]
        extra = 0
        for name in NOW_AND_THEN:
            (times_before, before), (times, after) = old.calls_of(name), new.calls_of(name)
            if 0 < times - times_before <= FEW_CALLS:
                extra += after - before
        return extra > 0 and extra >= _growth(old, new) / 2

    @property
    def failed(self) -> bool:
        """Of hundreds of statements, a few are over by chance, so the first count only picks."""
        graphs = self.graphs
        if not self.suspect or len(self.totals) <= UNDER_CALLGRIND.confirming:
            return False
        needed = counts_needed(graphs.failures(), [graphs.old, graphs.new], UNDER_CALLGRIND)
        return bool(graphs) and len(graphs) >= needed

    @property
    def gained(self) -> bool:
        return self.totals.repeated() and self.totals.loss(Metric.INSTRUCTIONS) < -1


def grown_functions(
    old: Counts, new: Counts, changed: Collection[str], times: float = SEVERAL_TIMES
) -> Iterator[tuple[str, int, int]]:
    """The changed functions that cost so many times what they did, alone or with their calls.

    Inlining only moves work, so the statement as a whole must have grown with them.
    """
    growth = _growth(old, new)
    for name in sorted(changed):
        for before, after in zip(_costs(old, name), _costs(new, name), strict=True):
            large = after - before >= LEAST_OF_A_FUNCTION and growth >= (after - before) / 2
            if before and after >= times * before and large:
                yield name, before, after
                break


def traced_to(old: Counts, new: Counts, changed: Collection[str]) -> tuple[str, int, int] | None:
    """The changed function that grew most, if those that grew enough make half of the growth."""
    grown = list(grown_functions(old, new, changed, TRACED_TIMES))
    if sum(after - before for _, before, after in grown) < _growth(old, new) / 2:
        return None
    return max(grown, key=lambda costs: costs[2] - costs[1], default=None)


def _growth(old: Counts, new: Counts) -> float:
    return new.totals[Metric.INSTRUCTIONS] - old.totals[Metric.INSTRUCTIONS]


def _costs(counts: Counts, function: str) -> tuple[int, int]:
    own = counts.parts[Metric.INSTRUCTIONS].get(function, 0)
    calls = counts.within[Metric.INSTRUCTIONS].items()
    return own + sum(cost for call, cost in calls if call.startswith(f"{function} ")), own
