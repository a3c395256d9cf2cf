"""sysbench's read-only mix: point reads and short ranges through an index."""

import pytest

from pytest_pgaio import Gate, ReadOnly


@pytest.mark.pgaio(smoke=[], quick=["*io_uring"])
def test_read_only(gate: Gate, range_size: int, read_only_clients: int) -> None:
    gate(ReadOnly(read_only_clients, range_size), against="sync", at_most=1.30)
