"""Which gates run: cells by profile, gates by name, order, and shards."""

import dataclasses
import difflib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import pytest

from ..disks import delayed
from ..options.table import Options
from ..record.gate_id import GateId, matches
from ..run.kinds import KINDS, Kind
from ..run.plan import Plan, assign_shards
from ..servers.settings import Setup
from ..system.errors import PgaioError, unknown
from ..workloads.base import Workload
from .gates import front

UNPLANNED_SECONDS = 10
"""Stands for a user's gate when shards are balanced."""
USUAL_SETUPS = ("sync", "worker-3", "io_uring")


def kind_of(item: pytest.Item) -> Kind | None:
    """The kind whose fixture the test takes."""
    fixtures = getattr(item, "fixturenames", ()) if setup_of(item) else ()
    taken = [kind for kind in KINDS.values() if kind.fixture in fixtures]
    return min(taken, key=lambda kind: kind.exact, default=None)


def is_gate(item: pytest.Item) -> bool:
    return kind_of(item) is not None


def is_timed(item: pytest.Item) -> bool:
    return (kind := kind_of(item)) is not None and not kind.exact


def name_of(item: pytest.Item) -> str:
    return item.name.removeprefix("test_")


def setup_of(item: object) -> Setup | None:
    setup: Setup | None = getattr(getattr(item, "callspec", None), "params", {}).get("pgaio_setup")
    return setup


def turn(item: pytest.Item) -> tuple[int, int, bool]:
    """Plain tests, exact gates kind by kind, then timed gates.

    Workers show every counter, so with their gates first, -x has soon tried each read stream.
    """
    kind, setup = kind_of(item), setup_of(item)
    if not kind or not setup:
        return 0, 0, False
    if not kind.exact:
        return 2, 0, False
    return 1, list(KINDS).index(kind.name), setup.method != "worker"


def marked(node: pytest.Item) -> dict[str, Any]:
    marks = reversed(list(node.iter_markers("pgaio")))
    return {key: value for mark in marks for key, value in mark.kwargs.items()}


def in_profile(item: pytest.Function, options: Options) -> bool:
    setup, mark = setup_of(item), marked(item)
    assert setup
    only = [only] if isinstance(only := mark.get("only"), str) else only
    if only and setup.method not in only and str(setup) not in only:
        return False
    cell = item.callspec.id
    if setup.server:
        if not is_timed(item) and is_gate(item):
            return False
        cell = cell.removesuffix(setup.server) + "worker-3"
    if options.every_cell or (patterns := mark.get(options.profile.name)) is None:
        return True
    return any(matches(pattern, cell) for pattern in patterns)


def with_a_disk(items: list[pytest.Item], options: Options) -> tuple[list[pytest.Item], str]:
    """Without the latency gates where no delayed disk can be made, and the cause.

    If they are named, or all that there is, they stay and are skipped, so the run is not green.
    """
    others = [item for item in items if not marked(item).get("latency")]
    if len(others) in (0, len(items)) or options.gate:
        return items, ""
    if options.server:
        return others, ""
    if need := delayed.needs():
        return others, f"there is no delayed disk: {need}"
    return items, ""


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
    kind, setup = kind_of(item), setup_of(item)
    if not (kind and setup and isinstance(item, pytest.Function)):
        return None
    if not item.obj.__module__.startswith("pytest_pgaio."):
        return None
    plans: list[Plan] = []
    given = item.callspec.params | {kind.fixture: front(kind.fixture, plans.append, setup)}
    code = item.obj.__code__
    item.obj(**{name: given[name] for name in code.co_varnames[: code.co_argcount]})
    return sized(plans[0], options)


def can_run_ahead(item: pytest.Item) -> bool:
    """Not if a mark may skip it, or if someone's fixture expects to be active while it runs."""
    kind = kind_of(item)
    if not kind or not isinstance(item, pytest.Function):
        return False
    if any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers()):
        return False
    return set(item.fixturenames) <= {kind.fixture, "benchmark", "request", *item.callspec.params}


def shard_of(gates: Sequence[pytest.Item], options: Options, count: int) -> dict[str, int]:
    plans = {name_of(item): plan_of(item, options) for item in gates}
    seconds = {
        name: KINDS[plan.kind].seconds(plan, 2) if plan else UNPLANNED_SECONDS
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
    gates = set(map(GateId.parse, names))
    known = {str(gate.under(setup)) for gate in gates for setup in USUAL_SETUPS}
    known |= {*names, *(gate.family for gate in gates)}
    shapes = {_without_numbers(name) for name in known}
    for pattern in patterns:
        if not any(matches(_without_numbers(pattern), shape) for shape in shapes) and (
            certain or difflib.get_close_matches(pattern, known, cutoff=0.75)
        ):
            raise unknown("gate", pattern, known)


def check_named_gates_run(patterns: Collection[str], items: Sequence[pytest.Item]) -> None:
    for pattern in patterns:
        if any(matches(pattern, name_of(item)) for item in items):
            continue
        method, _, workers = GateId.parse(pattern).setup.partition("-")
        remedy = "check --io-method, --io-workers, --pgaio-size, --pgaio-exact and -k"
        if method:
            needed = f"--io-method={method}" + (f" --io-workers={workers}" if workers else "")
            remedy = f"it needs {needed}, and must not be left out by -k or another option"
        raise PgaioError(f"--pgaio-gate: this run has no gate {pattern}; {remedy}")


def _without_numbers(text: str) -> str:
    return re.sub(r"\d[\d.]*|(?<=worker-)auto", "0", text)
