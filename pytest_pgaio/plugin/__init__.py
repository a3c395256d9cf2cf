"""The plugin's entry point. Every pytest run loads it, so it imports almost nothing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from ..options.table import GROUPS, OPTIONS

if TYPE_CHECKING:
    from ..servers.base import Connection, Server
    from .gates import CounterGate, Gate, InstructionGate
    from .session import Session

SESSION = "pgaio-session"


def pytest_addoption(parser: pytest.Parser) -> None:
    for option in OPTIONS:
        if title := GROUPS.get(option.name):
            group = parser.getgroup(f"pgaio-{option.name}", f"pgaio, {title}")
        how: dict[str, Any] = {"action": "store_true"}
        if option.kind != "flag":
            how = {"action": "append" if option.kind == "list" else "store"}
            how |= {"action": "extend", "nargs": "+"} if option.kind == "paths" else {}
            how["metavar"] = option.metavar
        group.addoption(option.flag, dest=option.key, default=None, help=option.help, **how)
        kind: Any = "linelist" if option.repeats else "bool" if option.kind == "flag" else "string"
        parser.addini(option.key, f"as {option.flag}", type=kind, default=None)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "pgaio(only, smoke, quick, settings): the methods and cells that a test runs under",
    )
    if any(getattr(config.option, option.key) is not None for option in OPTIONS):
        _session(config)


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "pgaio_setup" in metafunc.fixturenames:
        _session(metafunc.config).collecting.parametrize(metafunc)


@pytest.fixture
def pgaio_setup() -> None:
    """This test's `method` and `workers`. Collection replaces it with one value for each."""


@pytest.fixture
def gate(request: pytest.FixtureRequest, pgaio_setup: Any, benchmark: Any) -> Iterator[Gate]:
    """Times a workload under each I/O method against a control, a baseline and a reference."""
    yield _session(request.config).front(request, benchmark)
    benchmark.skipped = True  # Or it warns about each gate that took no sample.


@pytest.fixture
def counter_gate(request: pytest.FixtureRequest, pgaio_setup: Any) -> CounterGate:
    """Checks a workload's reads, their size and who made them."""
    given: CounterGate = _session(request.config).front(request)
    return given


@pytest.fixture
def instruction_gate(request: pytest.FixtureRequest, pgaio_setup: Any) -> InstructionGate:
    """Counts a workload's instructions and system calls by function."""
    given: InstructionGate = _session(request.config).front(request)
    return given


@pytest.fixture
def regress_gate(request: pytest.FixtureRequest, pgaio_setup: Any) -> InstructionGate:
    """For the suite: counts one of PostgreSQL's own test files, statement by statement."""
    given: InstructionGate = _session(request.config).front(request)
    return given


@pytest.fixture
def pgaio_server(request: pytest.FixtureRequest, pgaio_setup: Any) -> Iterator[Server]:
    """A throwaway server with an empty database, under each I/O method and worker count."""
    with _session(request.config).throwaway(request.node, pgaio_setup) as server:
        yield server


@pytest.fixture
def pgaio_connection(pgaio_server: Server) -> Iterator[Connection]:
    """A psycopg connection to `pgaio_server`, in autocommit mode."""
    with pgaio_server.connect() as connection:
        yield connection


def _session(config: pytest.Config) -> Session:
    from .session import Session

    if not isinstance(session := config.pluginmanager.get_plugin(SESSION), Session):
        config.pluginmanager.register(session := Session(config), SESSION)
    return session
