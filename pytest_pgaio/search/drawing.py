"""Which cases to count next. Hypothesis draws many, and those that promise most are taken."""

import random
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir

from ..patch.changes import Place
from .case import BY_KEYS, CHOICES, READING, Case, ServerKind
from .hints import hints_for
from .tables import makes_table

DRAWN_FOR_EACH = 3
"""How many cases are drawn for each one that is counted."""
PARENTS = 6

# Statements that only read are the quickest to count, and have the most ways to go.
_WEIGHTED = CHOICES | {
    "statement": CHOICES["statement"] + 3 * READING[:3] + 2 * ("select", "hash join"),
    "scan": CHOICES["scan"] + ("seq", "index", "index", "bitmap", "bitmap"),
    "index": CHOICES["index"] + 3 * ("btree",),
    "limit": CHOICES["limit"] + (0, 0),
    "join": CHOICES["join"] + ("inner", "inner"),
    "spills": CHOICES["spills"] + (False,),
    "dead": CHOICES["dead"] + ("no", "no", "no"),
    "temporary": CHOICES["temporary"] + 14 * (False,),
}
_FIELDS = {
    name: st.sampled_from(choices)
    for name, choices in _WEIGHTED.items()
    if name not in ("method", "small_buffers")
}
_STAYS_TIDY = st.sampled_from((True, True, True, True, True, False))
"""Untidy tables are too small to say much about I/O."""


class Drawing:
    """The same seed gives the same cases, as long as the counts say the same."""

    def __init__(self, number: int, scratch: Path, changed: Collection[Place] = ()) -> None:
        set_hypothesis_home_dir(scratch)
        self._random = random.Random(number)
        self._changed = sorted(changed)
        self._pairs: set[Hashable] = set()
        self._drawn: set[Case] = set()
        self._losses: dict[Case, float] = {}
        self._places: dict[Case, Collection[Place]] = {}
        self._runs = Counter[Place]()

    def batch(self, size: int, servers: Sequence[ServerKind]) -> list[Case]:
        """Half are the best cases so far with some choices drawn anew, and half are new.

        Of the new ones, every other one is aimed at changed code that has not yet run. The first
        batch also has the untidiest cases.
        """
        drawn = self._draw(size * DRAWN_FOR_EACH, servers)
        parents, cases = self._parents(), [] if self._drawn else _opening(servers[0])
        self._drawn.update(cases)
        for number in range(size):
            candidates = drawn[number::size]
            if parents and number % 2:
                parent = self._random.choice(parents)
                candidates = [self._crossed(parent, other) for other in candidates]
            elif self._changed and number % 4:
                candidates = [self._aimed(case) for case in candidates]
            if fresh := [c for c in map(Case.valid, candidates) if c not in self._drawn]:
                case = max(fresh, key=self._promise)
                self._pairs |= _pairs_in(case)
                self._drawn.add(case)
                cases.append(case)
        return cases

    def learn(self, case: Case, loss: float, places: Collection[Place]) -> None:
        """`loss` is in tolerances, and below 0 for a gain. `places` is the changed code it ran."""
        self._losses[case], self._places[case] = loss, places
        self._runs.update(places)

    def _promise(self, case: Case) -> float:
        """What is new in it, for the time that it takes."""
        seconds = 6 if case.statement == "parallel" else 2 if makes_table(case) else 1
        return (1 + len(_pairs_in(case) - self._pairs)) / seconds

    def _parents(self) -> list[Case]:
        """The largest losses, the largest gain, and those that ran code which few others did."""

        def rarity(case: Case) -> float:
            return sum(1 / self._runs[place] ** 2 for place in self._places[case])

        # Rounded, so that the last digits of a count do not steer.
        losses = {case: round(2 * loss) for case, loss in self._losses.items()}
        by_loss = sorted(losses, key=lambda case: -losses[case])
        worst = [case for case in by_loss[:PARENTS] if losses[case] > 0]
        best = [case for case in by_loss[-1:] if losses[case] < 0]
        # Code that most cases run says nothing about where to look.
        rare = sorted(self._places, key=lambda case: -round(rarity(case), 9))[:PARENTS]
        most = len(self._places) / 2
        rare = [c for c in rare if any(self._runs[place] < most for place in self._places[c])]
        return worst + best + rare

    def _aimed(self, case: Case) -> Case:
        waiting = [place for place in self._changed if not self._runs[place]]
        place = self._random.choice(waiting or self._changed)
        hints = hints_for(place.file, place.function)
        return replace(case, **{name: self._random.choice(one) for name, one in hints.items()})

    def _crossed(self, parent: Case, other: Case) -> Case:
        names = self._random.sample(list(_FIELDS), self._random.choice((2, 4, 7)))
        names += ["method", "small_buffers"] if self._random.random() < 1 / 3 else []
        return replace(parent, **{name: getattr(other, name) for name in names})

    def _draw(self, count: int, servers: Sequence[ServerKind]) -> list[Case]:
        cases: list[Case] = []

        @seed(self._random.getrandbits(64))
        @settings(
            max_examples=count + 1,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            derandomize=False,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.fixed_dictionaries(_FIELDS), st.sampled_from(servers), _STAYS_TIDY)
        def collect(choices: Mapping[str, Any], server: ServerKind, stays_tidy: bool) -> None:
            case = Case(**choices, method=server[0], small_buffers=server[1])
            if stays_tidy and case.statement not in BY_KEYS:
                order = "random" if case.order == "skewed" else case.order
                case = replace(case, nulls=0, keys=1, order=order)
            cases.append(case)

        collect()
        return cases


def _opening(server: ServerKind) -> list[Case]:
    """Few draws have every kind of untidiness at once. Shrinking shows which of them matters."""
    untidy = Case(order="skewed", nulls=50, keys=3, method=server[0], small_buffers=server[1])
    return [replace(untidy, statement=name).valid() for name in (*BY_KEYS, "merge join")]


def _pairs_in(case: Case) -> set[Hashable]:
    """Choices that have not yet been tried together are the likeliest to reach new code."""
    choices = [(name, getattr(case, name)) for name in CHOICES]
    return set(combinations(choices, 2))
