"""From a patch's lines that have not run to the test files that are to count them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..patch.changes import Place
from . import choosing
from .player import Player
from .reach import Addresses, named_like
from .survey import Surveyor
from .tree import SqlTest, changed_in, read_tests

NAMED_SECONDS = 120
"""The share of a gate that was asked for by name. So a rerun counts all that the run did."""


@dataclass(frozen=True)
class Assignment:
    """What one test file's gate is to do."""

    player: Player
    lines: Collection[Place] = ()
    """Those that no other gate has."""
    seconds: float = 0
    added: frozenset[int] = frozenset()
    """The lines of the file that the patch wrote."""
    only: int | None = None
    """The line of the one statement to count, if no other is."""
    crash: str = ""
    """What happened, if the server under test did not survive the file."""


def assign(
    host: LocalHost,
    sides: Sequence[Variant],
    wanted: Addresses,
    selected: Sequence[SqlTest],
    named: Collection[SqlTest],
    watch: Callable[[str], None],
) -> tuple[dict[SqlTest, Assignment], list[str]]:
    """With notes for the run. `sides` are the build under test and the reference."""
    new, old = (side.build.tree for side in sides)
    changed = changed_in(selected, new.files_changed_since(old) if new and old else ())
    first = {*named, *changed, *named_like(selected, wanted)}
    player = Player(host.resources.workspace)
    surveyor = Surveyor(host, player, sides, wanted, set(selected), first, named, watch)
    survey = surveyor.survey(read_tests(selected[0].root))
    assignments = {}
    for test, lines in survey.chosen.items():
        diff = new.whole_diff(old, test.path) if new and old and test in changed else []
        kept = [row for row in diff if not row.startswith("-")]
        added = frozenset(number for number, row in enumerate(kept, 1) if row.startswith("+"))
        if test in named:
            assignments[test] = Assignment(player, wanted, NAMED_SECONDS, added)
        else:
            assignments[test] = Assignment(player, lines, choosing.share(len(survey.chosen)), added)
    assignments |= {test: Assignment(player, crash=text) for test, text in survey.crashes.items()}
    notes = list(survey.notes)
    if left := survey.reached.difference(*survey.chosen.values()):
        notes.append(
            f"PostgreSQL's tests reach {len(left):,} more of the changed lines, in files that were "
            f"left out for time, such as {min(left).file} in {min(left).function}"
        )
    return assignments, notes


def make_states(host: LocalHost, side: Variant, player: Player, tests: Sequence[SqlTest]) -> None:
    """For a further build that can read neither side's files: what the files before each leave."""
    surveyor = Surveyor(host, player, [side, side], {}, tests, tests, tests, lambda _: None)
    surveyor.survey(read_tests(tests[0].root))
