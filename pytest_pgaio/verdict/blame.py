"""Which functions account for the difference between two counts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..record.counts import Counts, Culprit
from ..record.measures import Metric

MOST = 5
LONGEST_PATH = 5

Links = Mapping[str, list[str]]


def culprits(old: Counts, new: Counts, measure: str) -> list[Culprit]:
    """The parts that moved the way the total did, down to a tenth of the largest."""
    changes = part_changes(old, new, measure)
    if new.totals.get(measure, 0) >= old.totals.get(measure, 0):
        lesser, greater = old, new
        moved = {name: change for name, change in changes.items() if change > 0}
    else:
        lesser, greater = new, old
        moved = {name: -change for name, change in changes.items() if change < 0}
    largest = sorted(moved, key=lambda name: (-moved[name], name))[:MOST]
    found = []
    for name in (name for name in largest if moved[name] >= moved[largest[0]] / 10):
        callers = _callers(name, lesser, greater, measure)
        culprit = Culprit(function=name, change=changes[name], callers=callers)
        if callers:
            call = f"{callers[0]} {name}"
            culprit.calls_before, culprit.calls_after = _times(old, call), _times(new, call)
        found.append(culprit)
    return found


def part_changes(old: Counts, new: Counts, measure: str) -> dict[str, int]:
    """Each function's change, without the work that only moved from one function to another.

    Inlining moves work up a call that is gone, a new helper takes it down a call that is new, and
    a renaming does both. So each loss is set off against the nearest gains along such calls.
    """
    names = {**old.parts.get(measure, {}), **new.parts.get(measure, {})}
    changes = {name: _own_change(name, old, new, measure) for name in names}
    up = _links(call.split()[::-1] for call in old.calls.keys() - new.calls.keys())
    down = _links(call.split() for call in new.calls.keys() - old.calls.keys())
    for loser in sorted(changes, key=lambda name: (changes[name], name)):
        if changes[loser] >= 0:
            continue
        above = _reach([loser], up, changes)
        for other in (*above, *_reach(above, down, changes)):
            if (moved := min(-changes[loser], changes.get(other, 0))) > 0:
                changes[loser] += moved
                changes[other] -= moved
    return changes


def _own_change(name: str, old: Counts, new: Counts, measure: str) -> int:
    before, after = (counts.parts.get(measure, {}) for counts in (old, new))
    if name not in before:
        return max(0, after[name] - _most_left_out(old, measure))
    if name not in after:
        return min(0, _most_left_out(new, measure) - before[name])
    return after[name] - before[name]


def _most_left_out(counts: Counts, measure: str) -> int:
    parts = counts.parts.get(measure, {}).values()
    unlisted = int(counts.totals.get(measure, 0)) - sum(parts)
    return 0 if counts.whole else max(0, min([unlisted, *parts]))


def _links(pairs: Iterable[list[str]]) -> Links:
    links = defaultdict(list)
    for start, end in pairs:
        links[start].append(end)
    return links


def _reach(starts: list[str], links: Links, changes: Mapping[str, int]) -> list[str]:
    """The nearest first, and at one distance the largest gain first."""
    found, last = list(starts), starts
    while last:
        near = {end for start in last for end in links.get(start, ())} - set(found)
        last = sorted(near, key=lambda name: (-changes.get(name, 0), name))
        found += last
    return found


def _callers(function: str, lesser: Counts, greater: Counts, measure: str) -> list[str]:
    """Upwards along the calls that grew most, for as long as they are made more often."""
    table = measure if measure in greater.within else Metric.INSTRUCTIONS
    low, high = lesser.within.get(table, {}), greater.within.get(table, {})
    callers_of = _links(call.split()[::-1] for call in greater.calls)
    path = [function]
    while len(path) <= LONGEST_PATH:
        calls = [f"{name} {path[-1]}" for name in callers_of.get(path[-1], ()) if name not in path]
        if not calls:
            break
        call = max(calls, key=lambda call: high.get(call, 0) - low.get(call, 0))
        caller, before = call.split()[0], _times(lesser, call)
        more_often = greater.calls[call] > 1.02 * (before or 0)
        if more_often or len(path) == 1:
            path.append(caller)
        known = caller in lesser.parts.get(Metric.INSTRUCTIONS, {})
        if not more_often or (before is None and known):
            break
    return path[1:]


def _times(counts: Counts, call: str) -> int | None:
    return counts.calls.get(call, 0 if counts.whole else None)
