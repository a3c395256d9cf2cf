"""Which changed lines a test may reach, and which it did."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from ..patch.changes import Address, Changes, Place
from .tree import CORE, SqlTest, Suite

Addresses = Mapping[Place, Sequence[Address]]

_SAY_NOTHING = ("alter", "create", "drop", "for", "misc", "select", "test")
_ONCE_A_STATEMENT = re.compile(
    r"src/backend/(catalog|commands|nodes|optimizer|parser|partitioning|rewrite|statistics|tcop"
    r"|utils/cache)/|.*selfuncs\.c"
)


def run_by_row(changes: Changes) -> set[str]:
    """The changed functions whose cost can grow with the data."""
    return {name for name, file in changes.functions.items() if not _ONCE_A_STATEMENT.match(file)}


def may_reach(suite: Suite, place: Place, addresses: Sequence[Address]) -> bool:
    """A module's tests are for its own code, and the main suite for all that is no module's."""
    if suite.folder == CORE:
        return not place.file.startswith(("contrib/", "src/test/modules/"))
    inside = place.file.startswith(f"{suite.folder}/")
    return inside or any(program == f"{suite.name}.so" for program, _ in addresses)


def named_like(tests: Iterable[SqlTest], wanted: Addresses) -> Iterator[SqlTest]:
    """PostgreSQL names most tests after the code that they are for, as `window` and `gin`."""
    files = {PurePosixPath(place.file) for place in wanted}
    names = {f"{file.parent.name}/{file.stem}".lower() for file in files}
    words = {
        word.lower() for place in wanted for word in re.findall("[A-Za-z][a-z]+", place.function)
    }
    for test in tests:
        word = re.split(r"[_.]", test.name)[0]
        in_a_file = len(word) > 2 and any(word in name for name in names)
        alike = word not in _SAY_NOTHING and (in_a_file or test.name in words)
        if alike and any(may_reach(test.suite, *pair) for pair in wanted.items()):
            yield test


class Places:
    """The changed lines by their addresses. Iterating gives the addresses."""

    def __init__(self, addresses: Addresses) -> None:
        self._at: dict[Address, list[Place]] = defaultdict(list)
        for place, own in addresses.items():
            for address in own:
                self._at[address].append(place)

    def __iter__(self) -> Iterator[Address]:
        return iter(self._at)

    def hit(self, hits: Mapping[Address, int]) -> Counter[Place]:
        found = Counter[Place]()
        for address, times in hits.items():
            for place in self._at[address]:
                found[place] = max(found[place], times)
        return found
