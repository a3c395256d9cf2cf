"""The gates for PostgreSQL's test files, which stay out of a run until it needs them."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property

import pytest

from ..record.gate import REGRESS
from ..regress.tree import SqlTest
from ..run.context import Context
from ..run.gates import GateRun
from ..run.patch import usual_setup
from ..run.regress import NO_TREE, tests_of_run
from ..system.errors import PgaioError
from . import selection
from .selection import name_of

ARGUMENT = "sql_test"


class Reserve:
    def __init__(self, config: pytest.Config, context: Context) -> None:
        self.items: list[pytest.Item] = []
        """Without a tree there is one, for no file, so that the run can say what it lacks."""
        self._config, self._context = config, context

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        """Under one method: the others differ in code that the gates run."""
        tests = self._tests
        metafunc.parametrize(ARGUMENT, tests or [None], ids=[t.cell for t in tests] or ["none"])
        metafunc.parametrize("pgaio_setup", [usual_setup(self._context.setups())], ids=str)

    def hide(self, made: Iterable[pytest.Item]) -> list[pytest.Item]:
        """Takes its own before pytest counts them, unless pytest has to select among them."""
        config = self._config
        selecting = any(
            config.getoption(name, None) for name in ("keyword", "markexpr", "lf", "deselect")
        )
        if selecting or any("::" in argument for argument in config.args):
            return []
        self.items += (own := list(filter(is_reserved, made)))
        return own

    def take(self, chosen: list[pytest.Item]) -> list[pytest.Item]:
        """Keeps its own of those that were selected, and returns the others."""
        options = self._context.options
        wanted = not options.update_baselines and (not options.shard or options.shard[0] == 1)
        self.items = list(filter(is_reserved, chosen)) if wanted else []
        return [item for item in chosen if not is_reserved(item)]

    def checkable(self, patterns: Collection[str], *, needed: bool) -> list[str]:
        """Configuration may name a test file in a run that has no tree."""
        ours = [p for p in patterns if p.startswith(f"{REGRESS}[")]
        if not ours or self._tests:
            return list(patterns)
        if needed:
            raise PgaioError(f"--pgaio-gate: {ours[0]} is one of PostgreSQL's tests, and {NO_TREE}")
        return [pattern for pattern in patterns if pattern not in ours]

    def called_up(self, run: GateRun, watch: Callable[[str], None]) -> list[pytest.Item]:
        """Those that reach changed code which has not run so far, and those that were named."""
        if not self.items or not (setup := selection.setup_of(self.items[0])):
            return []
        items = {test: item for item in self.items if (test := sql_test_of(item))}
        words = {*self._context.options.gate, *(a.partition("::")[2] for a in self._config.args)}
        named = [test for test, item in items.items() if words & {item.name, name_of(item)}]
        names = {test: name_of(item) for test, item in items.items()}
        return [items[test] for test in run.assign_tests(names, named, setup, watch)]

    @cached_property
    def _tests(self) -> list[SqlTest]:
        return tests_of_run(self._context)


def is_reserved(item: pytest.Item) -> bool:
    return (kind := selection.kind_of(item)) is not None and kind.name == REGRESS


def sql_test_of(item: pytest.Item) -> SqlTest | None:
    assert isinstance(item, pytest.Function)
    test = item.callspec.params[ARGUMENT]
    return test if isinstance(test, SqlTest) else None
