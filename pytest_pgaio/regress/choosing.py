"""Which files, and which of their statements, are worth the time under callgrind."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate

from ..patch.changes import Place
from .statement import Statement
from .tree import SqlTest

USUAL_FILES = 3
"""Once each line has a file, more are taken up to this number."""
MOST_FILES = 10
SECONDS = 21
"""For the statements of all files on one build, as `cost` reckons them."""
LEAST_SECONDS = 3
FOR_A_LINE = 3
"""A file may take so many times its share, for lines that would otherwise stay unmeasured."""

# Under callgrind.
SLOWDOWN = 30
STATEMENT_SECONDS = 0.003
PARALLEL_SECONDS = 1


def choose_files(
    hits: Mapping[SqlTest, Counter[Place]], first: Collection[SqlTest]
) -> dict[SqlTest, set[Place]]:
    """Each with the lines that it is chosen for. `first` are known to be about the changed code."""
    chosen: dict[SqlTest, set[Place]] = {}
    left = {place for own in hits.values() for place in own}

    def worth(test: SqlTest) -> tuple[int, bool, int, int]:
        return len(left & hits[test].keys()), test in first, len(hits[test]), hits[test].total()

    while len(chosen) < (MOST_FILES if left else USUAL_FILES):
        best = max(
            (test for test in hits if hits[test] and test not in chosen), key=worth, default=None
        )
        if not best:
            break
        chosen[best] = left & hits[best].keys()
        left -= chosen[best]
    return chosen


def share(files: int) -> float:
    return max(LEAST_SECONDS, SECONDS / files)


def cost(statement: Statement) -> float:
    seconds = STATEMENT_SECONDS + SLOWDOWN * statement.seconds
    return seconds + (PARALLEL_SECONDS if statement.parallel else 0)


def density(statement: Statement) -> float:
    """The higher it is, the more of the statement's work is in changed code."""
    return sum(statement.hits.values()) / cost(statement)


def choose_statements(
    statements: Sequence[Statement], lines: Collection[Place], seconds: float
) -> list[Statement]:
    """In the file's order. Each also costs those before it that must run.

    First come the cheapest for each of `lines` and those that run each most often, since a cost
    that grows with size shows there. The rest follow by their density.
    """
    needed = list(accumulate(cost(s) if s.must_run else 0 for s in statements))
    before = dict(zip(statements, needed, strict=True))
    own = {s: 0 if s.must_run else cost(s) for s in statements}
    candidates = [s for s in statements if s.hits and not s.new]
    chosen: set[Statement] = set()
    prefix = extra = 0.0

    def added(statement: Statement) -> float:
        return max(0, before[statement] - prefix) + own[statement]

    def take(statement: Statement, limit: float) -> None:
        nonlocal prefix, extra
        if statement not in chosen and prefix + extra + added(statement) <= limit:
            prefix, extra = max(prefix, before[statement]), extra + own[statement]
            chosen.add(statement)

    reaching: dict[Place, list[Statement]] = defaultdict(list)
    for statement in candidates:
        for line in sorted(line for line in statement.hits if line in lines):
            reaching[line].append(statement)
    for rivals in sorted(
        reaching.values(), key=lambda rivals: min(map(before.__getitem__, rivals))
    ):
        if chosen.isdisjoint(rivals):
            take(min(rivals, key=added), FOR_A_LINE * seconds)
    # What the lines took beyond half of the share does not crowd out the rest.
    limit = max(seconds, prefix + extra + seconds / 2)
    for line, rivals in reaching.items():
        take(max(rivals, key=lambda s: (s.hits[line], -added(s))), limit - seconds / 4)
    for statement in sorted(
        candidates, key=lambda s: (s.hits.keys().isdisjoint(lines), -density(s))
    ):
        take(statement, limit)
    return [statement for statement in statements if statement in chosen]
