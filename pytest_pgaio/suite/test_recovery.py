"""Crash recovery and standbys. Replay reads in the same way under every method."""

from dataclasses import replace

import pytest

from pytest_pgaio import CODE_PATHS, CounterGate, Gate, Recovery, Standby

pytestmark = pytest.mark.pgaio(only="worker", smoke=[])

REPLAYS = {
    "cached": Recovery(),
    "cold": Recovery(cache="cold"),
    "full-pages": Recovery(full_page_writes=True),
}


def test_recovery_counters(counter_gate: CounterGate) -> None:
    counter_gate(CODE_PATHS["recovery-records"])


@pytest.mark.pgaio(quick=["cached-*"])
@pytest.mark.parametrize("replay", REPLAYS)
def test_recovery(gate: Gate, replay: str) -> None:
    gate(REPLAYS[replay], against=None)


@pytest.mark.pgaio(latency=True)
def test_recovery_latency(gate: Gate) -> None:
    cold = Recovery(cache="cold", pages=600, disk_latency="1ms")
    control = replace(cold, settings={"recovery_prefetch": "off"}, label="no prefetching")
    gate(cold, against=control, at_most=1 / 1.6)


@pytest.mark.pgaio(quick=[])
def test_standby(gate: Gate) -> None:
    gate(Standby(), against=None)
