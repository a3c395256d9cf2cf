"""VACUUM, ANALYZE and pg_prewarm."""

import pytest

from pytest_pgaio import CounterGate, Gate, Maintenance

commands = pytest.mark.parametrize("command", ["vacuum", "analyze", "prewarm"])


@pytest.mark.pgaio(smoke=["vacuum-worker*"])
@commands
def test_maintenance_counters(counter_gate: CounterGate, command: str) -> None:
    counter_gate(Maintenance(command))


@pytest.mark.pgaio(
    smoke=[], quick=["vacuum-cached-worker*", "analyze-cached-io_uring", "prewarm-cached-sync"]
)
@pytest.mark.parametrize("cache", ["cached", "cold"])
@commands
def test_maintenance(gate: Gate, command: str, cache: str) -> None:
    gate(Maintenance(command, cache=cache), against="sync")
