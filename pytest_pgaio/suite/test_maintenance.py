"""VACUUM, ANALYZE, pg_prewarm and amcheck."""

import pytest

from pytest_pgaio import CounterGate, DeadRowVacuum, Gate, Maintenance

commands = pytest.mark.parametrize("command", ["vacuum", "analyze", "prewarm", "amcheck"])


@pytest.mark.pgaio(
    smoke=["vacuum-worker*"], quick=["vacuum-*", "analyze-*", "prewarm-*", "*worker*"]
)
@commands
def test_maintenance_counters(counter_gate: CounterGate, command: str) -> None:
    counter_gate(Maintenance(command))


@pytest.mark.pgaio(smoke=[], quick=["*worker*"])
@pytest.mark.parametrize("index", ["btree", "gist", "spgist"])
def test_maintenance_index_counters(counter_gate: CounterGate, index: str) -> None:
    counter_gate(DeadRowVacuum(index))


@pytest.mark.pgaio(
    smoke=[], quick=["vacuum-cached-worker*", "analyze-cached-io_uring", "prewarm-cached-sync"]
)
@pytest.mark.parametrize("cache", ["cached", "cold"])
@commands
def test_maintenance(gate: Gate, command: str, cache: str) -> None:
    gate(Maintenance(command, cache=cache), against="sync")
