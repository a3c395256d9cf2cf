"""Scans have no fixed bound: which method wins depends on the machine."""

import pytest

from pytest_pgaio import CODE_PATHS, ConcurrentScans, CounterGate, FullScan, Gate, Scan

caches = pytest.mark.parametrize("cache", ["cached", "cold"])
only_in_full = pytest.mark.pgaio(smoke=[], quick=[])

COUNTED = {
    "seq": Scan("seq"),
    "bitmap": Scan("bitmap"),
    "bitmap-dense": Scan("bitmap", selectivity=20),
    # With the most reads for its size, this shows a leak in each read best.
    "single-reads": Scan("seq", settings={"io_combine_limit": "1"}),
    "tid": Scan("tid"),
    "parallel": Scan("seq", parallel=True),
    "index": Scan("index"),
    "mixed": CODE_PATHS["seq-wide-mixed"],
    "temporary": CODE_PATHS["temporary"],
}


@pytest.mark.pgaio(
    smoke=["seq-*"],
    quick=[
        *("seq-*", "bitmap-*", "single-reads-*"),
        *("tid-worker*", "parallel-worker*", "mixed-worker*", "temporary-worker*"),
    ],
)
@pytest.mark.parametrize("scan", COUNTED)
def test_scan_counters(counter_gate: CounterGate, scan: str) -> None:
    counter_gate(COUNTED[scan])


@pytest.mark.pgaio(
    smoke=["seq-cached-worker*", "bitmap-cold-io_uring"],
    quick=["seq-cached-sync", "bitmap-cold-sync", "*worker*", "*io_uring"],
)
@caches
@pytest.mark.parametrize("kind", ["seq", "bitmap"])
def test_scan(gate: Gate, kind: str, cache: str) -> None:
    gate(Scan(kind, cache=cache), against="sync")


@pytest.mark.pgaio(smoke=[], quick=["worker*"])
def test_scan_concurrent(gate: Gate) -> None:
    # Stock 18 is clearly slower under worker here, so only the baseline holds it.
    gate(ConcurrentScans(), against="sync")


@only_in_full
@caches
@pytest.mark.parametrize("query", ["count", "sum", "buckets", "join", "positive"])
def test_scan_full(gate: Gate, query: str, cache: str) -> None:
    gate(FullScan(query, cache=cache), against="sync")


@only_in_full
@caches
@pytest.mark.parametrize("distribution", ["uniform", "linear", "cyclic"])
@pytest.mark.parametrize("kind", ["seq", "bitmap", "index"])
def test_scan_range(
    gate: Gate, kind: str, distribution: str, cache: str, selectivity: float
) -> None:
    gate(Scan(kind, selectivity, distribution, cache=cache), against="sync")


@only_in_full
@pytest.mark.parametrize("kind", ["seq", "bitmap"])
def test_scan_prefetch(gate: Gate, kind: str, io_concurrency: int) -> None:
    settings = {"effective_io_concurrency": str(io_concurrency)}
    gate(Scan(kind, cache="cold", settings=settings), against="sync")


@only_in_full
@pytest.mark.parametrize("kind", ["seq", "bitmap"])
def test_scan_direct(gate: Gate, kind: str) -> None:
    gate(Scan(kind, cache="cold", settings={"debug_io_direct": "data"}), against="sync")


@only_in_full
@caches
def test_scan_parallel(gate: Gate, cache: str) -> None:
    gate(Scan("seq", parallel=True, cache=cache), against="sync")
