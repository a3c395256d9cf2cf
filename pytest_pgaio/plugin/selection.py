"""Which gates run: cells by profile, gates by name, order, and shards."""

import dataclasses
import difflib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import pytest

from ..errors import PgaioError, unknown
from ..measure.plan import Plan, assign_shards
from ..options.parse import Options, matches
from ..server.settings import Setup
from ..workloads.base import Workload
from .gates import CounterGate, Gate

UNPLANNED_SECONDS = 10
"""Stands for a user's gate when shards are balanced."""


def is_gate(item: pytest.Item) -> bool:
    return is_timed(item) or "counter_gate" in getattr(item, "fixturenames", ())


def is_timed(item: pytest.Item) -> bool:
    return "gate" in getattr(item, "fixturenames", ()) and setup_of(item) is not None


def name_of(item: pytest.Item) -> str:
    return item.name.removeprefix("test_")


def setup_of(item: object) -> Setup | None:
    setup: Setup | None = getattr(getattr(item, "callspec", None), "params", {}).get("pgaio_setup")
    return setup


def turn(item: pytest.Item) -> int:
    """Plain tests, counter gates, timed gates. Workers show every counter, so with their gates
    first, -x has soon tried each read stream."""
    if not is_gate(item):
        return 0
    setup = setup_of(item)
    return 3 if is_timed(item) else 1 if setup and setup.method == "worker" else 2


def marked(node: pytest.Item) -> dict[str, Any]:
    marks = reversed(list(node.iter_markers("pgaio")))
    return {key: value for mark in marks for key, value in mark.kwargs.items()}


def in_profile(item: pytest.Function, options: Options) -> bool:
    setup, mark = setup_of(item), marked(item)
    assert setup
    if (only := mark.get("only")) and setup.method not in ([only] if type(only) is str else only):
        return False
    cell = item.callspec.id
    if options.server:
        if not is_timed(item) and is_gate(item):
            return False
        cell = cell.removesuffix(str(setup)) + "worker-3"
    if options.every_cell or (patterns := mark.get(options.profile.name)) is None:
        return True
    return any(matches(pattern, cell) for pattern in patterns)


def sized(plan: Plan, options: Options) -> Plan:
    def resolve(workload: Workload) -> Workload:
        if not isinstance(workload, Workload):
            raise PgaioError(f"a gate takes a workload such as PgbenchLoad(), got {workload!r}")
        if options.sysbench and hasattr(workload, "sysbench"):
            workload = dataclasses.replace(workload, sysbench=True)  # type: ignore[call-arg]
        return workload.sized(options.sizes)

    against = resolve(plan.against) if isinstance(plan.against, Workload) else plan.against
    return dataclasses.replace(plan, workload=resolve(plan.workload), against=against)


def plan_of(item: pytest.Item, options: Options) -> Plan | None:
    """The suite's gates do nothing but state a plan, so they can be asked for it in advance."""
    setup = setup_of(item)
    suite = isinstance(item, pytest.Function) and item.obj.__module__.startswith("pytest_pgaio.")
    if not (suite and setup and isinstance(item, pytest.Function)):
        return None
    plans: list[Plan] = []
    fixtures = {"gate": Gate(plans.append, setup), "counter_gate": CounterGate(plans.append, setup)}
    given = item.callspec.params | fixtures
    code = item.obj.__code__
    item.obj(**{name: given[name] for name in code.co_varnames[: code.co_argcount]})
    return sized(plans[0], options)


def shard_of(gates: Sequence[pytest.Item], options: Options, count: int) -> dict[str, int]:
    plans = {name_of(item): plan_of(item, options) for item in gates}
    seconds = {
        name: plan.seconds(reference=True) if plan else UNPLANNED_SECONDS
        for name, plan in plans.items()
    }
    return assign_shards(seconds, count)


def check_unique(gates: Sequence[pytest.Item]) -> None:
    for name, count in Counter(map(name_of, gates)).items():
        if count > 1:
            raise PgaioError(f"two gates are called {name}; baselines go by name, so rename one")


def check_patterns(patterns: Collection[str], names: Collection[str], *, certain: bool) -> None:
    """Refuse a misspelt gate. Configuration may name gates that this run did not collect.

    Methods and numbers vary from run to run, so any of them will do.
    """
    stems = {re.sub(r"(sync|worker-\d+|io_uring)\]$", "", name) for name in names}
    known = {f"{stem}{setup}]" for stem in stems for setup in ("sync", "worker-3", "io_uring")}
    known |= {*names, *(name.partition("[")[0] for name in names)}
    shapes = {_without_numbers(name) for name in known}
    for pattern in patterns:
        if not any(matches(_without_numbers(pattern), shape) for shape in shapes) and (
            certain or difflib.get_close_matches(pattern, known, cutoff=0.75)
        ):
            raise unknown("gate", pattern, known)


def _without_numbers(text: str) -> str:
    return re.sub(r"\d[\d.]*", "0", text)
