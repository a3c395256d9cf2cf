"""Which functions account for the difference between two counts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..record.counts import Call, Counts, Mover

MOST = 5
LONGEST_PATH = 5
Links = Mapping[str, list[str]]


def instruction_movers(old: Counts, new: Counts) -> list[Mover]:
    return _movers(old, new, instruction_changes(old, new), "instructions")


def system_call_movers(old: Counts, new: Counts) -> list[Mover]:
    changes = {
        name: new.system_calls_in.get(name, 0) - old.system_calls_in.get(name, 0)
        for name in {**old.system_calls_in, **new.system_calls_in}
    }
    return _movers(old, new, changes, "system_calls")


def instruction_changes(old: Counts, new: Counts) -> dict[str, int]:
    """Each function's change, without the work that only moved from one function to another.

    Inlining moves work up a call that is gone, a new helper takes it down a call that is new, and
    a renaming does both. So each loss is set off against the nearest gains along such calls.
    """
    changes = {name: _own_change(name, old, new) for name in {**old.functions, **new.functions}}
    before, after = _by_ends(old), _by_ends(new)
    up = _links((callee, caller) for caller, callee in before.keys() - after.keys())
    down = _links(after.keys() - before.keys())
    for loser in sorted(changes, key=lambda name: (changes[name], name)):
        if changes[loser] >= 0:
            continue
        above = _reach([loser], up, changes)
        for other in (*above, *_reach(above, down, changes)):
            if (moved := min(-changes[loser], changes.get(other, 0))) > 0:
                changes[loser] += moved
                changes[other] -= moved
    return changes


def _own_change(name: str, old: Counts, new: Counts) -> int:
    before, after = old.functions.get(name), new.functions.get(name)
    if before is None:
        return max(0, new.functions[name] - _most_left_out(old))
    if after is None:
        return min(0, _most_left_out(new) - before)
    return after - before


def _most_left_out(counts: Counts) -> int:
    return 0 if counts.whole else min(counts.functions.values(), default=0)


def _by_ends(counts: Counts) -> dict[tuple[str, str], Call]:
    return {(call.caller, call.callee): call for call in counts.calls}


def _links(pairs: Iterable[tuple[str, str]]) -> Links:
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


def _movers(old: Counts, new: Counts, changes: Mapping[str, int], measure: str) -> list[Mover]:
    """Those that moved the way the total did, down to a tenth of the largest."""
    if getattr(new, measure) >= getattr(old, measure):
        lesser, greater = old, new
        moved = {name: change for name, change in changes.items() if change > 0}
    else:
        lesser, greater = new, old
        moved = {name: -change for name, change in changes.items() if change < 0}
    largest = sorted(moved, key=lambda name: (-moved[name], name))[:MOST]
    movers = []
    for name in (name for name in largest if moved[name] >= moved[largest[0]] / 10):
        callers = _callers(name, lesser, greater, measure)
        mover = Mover(function=name, change=changes[name], callers=callers)
        if callers:
            mover.calls_before, mover.calls_after = (
                _times(counts, callers[0], name) for counts in (old, new)
            )
        movers.append(mover)
    return movers


def _callers(function: str, lesser: Counts, greater: Counts, measure: str) -> list[str]:
    """Upwards along the calls that grew most, for as long as they are made more often."""
    known = _by_ends(lesser)

    def growth(call: Call) -> int:
        return int(getattr(call, measure) - getattr(known.get(call[:2]), measure, 0))

    path = [function]
    while len(path) <= LONGEST_PATH:
        calls = [c for c in greater.calls if c.callee == path[-1] and c.caller not in path]
        if not (call := max(calls, key=growth, default=None)):
            break
        before = _times(lesser, call.caller, call.callee)
        more_often = call.times > 1.02 * (before or 0)
        if more_often or len(path) == 1:
            path.append(call.caller)
        if not more_often or (before is None and call.caller in lesser.functions):
            break
    return path[1:]


def _times(counts: Counts, caller: str, callee: str) -> int | None:
    for call in counts.calls:
        if (call.caller, call.callee) == (caller, callee):
            return call.times
    return 0 if counts.whole else None
