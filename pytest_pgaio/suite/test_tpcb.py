"""Short transactions gain little from AIO, and must not lose much to it."""

import pytest

from pytest_pgaio import ConnectionChurn, Gate, SustainedTpcb, Tpcb


@pytest.mark.pgaio(smoke=["*worker*"], quick=["2-sync", "*worker*", "*io_uring"])
def test_tpcb(gate: Gate, tpcb_clients: int) -> None:
    gate(Tpcb(tpcb_clients), against="sync", at_most=1.30)


@pytest.mark.pgaio(smoke=[], quick=[])
def test_tpcb_sustained(gate: Gate) -> None:
    gate.sustained(SustainedTpcb(), against="sync")


@pytest.mark.pgaio(smoke=[], quick=[])
def test_tpcb_churn(gate: Gate) -> None:
    gate(ConnectionChurn(), against="sync")
