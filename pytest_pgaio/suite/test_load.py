"""Loading writes and AIO only reads, so this shows a method's overhead."""

import pytest

from pytest_pgaio import CounterGate, Gate, PgbenchLoad


@pytest.mark.pgaio(smoke=[], quick=["worker*"])
def test_load_counters(counter_gate: CounterGate) -> None:
    counter_gate(PgbenchLoad())


@pytest.mark.pgaio(smoke=[], quick=["worker*"])
def test_load_ring_counters(counter_gate: CounterGate) -> None:
    # COPY's ring is an eighth of shared buffers, and so a third of this table.
    counter_gate(PgbenchLoad(scale=1, buffers_mb=32))


def test_load(gate: Gate) -> None:
    # An 18 development build loaded 1.48x slower under worker; the release is at 1.0x.
    gate(PgbenchLoad(), against="sync", at_most=1.30)
