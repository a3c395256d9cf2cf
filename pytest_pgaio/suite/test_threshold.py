"""Where io_uring goes asynchronous, that may cost at most 1.10x of staying inline."""

from dataclasses import replace

import pytest

from pytest_pgaio import FioRead, Gate, Scan

pytestmark = pytest.mark.pgaio(only="io_uring", smoke=[])
cores = pytest.mark.parametrize("one_core", [False, True], ids=["all-cores", "one-core"])

# On one core the stock cost is itself about this much, so there it is shown and not enforced.
BOUND = 1.10


@pytest.mark.pgaio(quick=["all-cores-*"])
@cores
def test_threshold_fio(gate: Gate, one_core: bool, fio_blocks: int, fio_depth: int) -> None:
    inline = FioRead(fio_blocks, fio_depth, one_core=one_core, label="inline")
    forced = replace(inline, force_async=True, label="async")
    gate(forced, against=inline, at_most=BOUND if fio_depth > 4 else None, enforce=not one_core)


def straddle(gate: Gate, one_core: bool, buffers: str) -> None:
    def scan(label: str, depth: int) -> Scan:
        settings = {"effective_io_concurrency": str(depth), "shared_buffers": buffers}
        return Scan(settings=settings, one_core=one_core, label=label, goes_async=depth > 4)

    gate(scan("async", 16), against=scan("inline", 4), at_most=BOUND, enforce=not one_core)


@pytest.mark.pgaio(smoke=["all-cores-*"])
@cores
def test_threshold(gate: Gate, one_core: bool) -> None:
    straddle(gate, one_core, "512MB")


# With less memory the scan goes through a ring of buffers. Stock 18 is then so near the bound
# that a verdict takes more pairs than `quick` has time for.
@pytest.mark.pgaio(quick=[])
@cores
def test_threshold_ring(gate: Gate, one_core: bool) -> None:
    straddle(gate, one_core, "256MB")


@pytest.mark.pgaio(quick=["one-core-*"])
@cores
def test_threshold_scan(
    gate: Gate, one_core: bool, combine_blocks: int, io_concurrency: int
) -> None:
    settings = {
        "io_combine_limit": str(combine_blocks),
        "effective_io_concurrency": str(io_concurrency),
    }
    gate(Scan(settings=settings, one_core=one_core), against="worker")
