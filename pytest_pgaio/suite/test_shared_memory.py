"""Much of AIO's shared memory is allocated for each connection that the server allows."""

import pytest

from pytest_pgaio import CounterGate, SharedMemory


@pytest.mark.pgaio(smoke=[], quick=["100-*", "1000-worker*"])
@pytest.mark.parametrize("connections", [100, 1000])
def test_shared_memory_counters(counter_gate: CounterGate, connections: int) -> None:
    counter_gate(SharedMemory(connections))
