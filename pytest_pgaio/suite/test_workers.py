"""Worker counts against the default of 3. --io-workers replaces the profile's sweep."""

import pytest

from pytest_pgaio import Gate, Scan, SustainedTpcb, Tpcb

pytestmark = pytest.mark.pgaio(only="worker", sweep=True, smoke=[], quick=[])


@pytest.mark.pgaio(quick=["bitmap-cold-*"])
@pytest.mark.parametrize("cache", ["cached", "cold"])
@pytest.mark.parametrize("kind", ["seq", "bitmap"])
def test_workers_scan(gate: Gate, kind: str, cache: str) -> None:
    gate(Scan(kind, cache=cache), against="worker-3")


def test_workers_tpcb(gate: Gate) -> None:
    gate(Tpcb(20), against="worker-3")


def test_workers_sustained(gate: Gate) -> None:
    gate.sustained(SustainedTpcb(), against="worker-3")
