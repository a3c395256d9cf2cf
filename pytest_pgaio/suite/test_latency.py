"""Cold reads on a disk with latency, which is what asynchronous I/O is there to hide."""

from dataclasses import replace
from functools import partial

import pytest

from pytest_pgaio import Gate, Maintenance, Scan, Setup, Workload

DEPTH = 16
DIRECT = {"debug_io_direct": "data"}
FEW_BUFFERS = {"shared_buffers": "32MB"}
"""Enough for 16 reads of one block each, and quick to start."""

scan = partial(Scan, megabytes=16, cache="cold", disk_latency="1ms")
maintenance = partial(Maintenance, megabytes=16, cache="cold", disk_latency="1ms")

SCATTERED = {
    "bitmap": scan("bitmap", settings=FEW_BUFFERS),
    # It samples one page in seven, as it does of a table of 1.6 GB by default.
    "analyze": maintenance("analyze", settings=FEW_BUFFERS | {"default_statistics_target": "1"}),
}
BUFFERED = {"seq": scan("seq"), "vacuum": maintenance("vacuum")}
UNBUFFERED = {f"{name}-direct": replace(it, settings=DIRECT) for name, it in BUFFERED.items()}
WORKLOADS = SCATTERED | BUFFERED | UNBUFFERED


def least_speed_up(name: str, setup: Setup) -> float | None:
    """Well under what stock PostgreSQL gives."""
    in_flight = min(DEPTH, setup.workers or DEPTH)
    if in_flight < 3:
        return None
    if name in SCATTERED:
        return 3 if in_flight == DEPTH else 1.6
    if setup.method == "sync":  # It leaves sequential reads to the kernel.
        return None
    if name in UNBUFFERED:
        return 2 if in_flight == DEPTH else 1.4
    # The kernel's read-ahead does much of the work here, on both sides.
    return 1.3 if in_flight == DEPTH else 1.1


def at_depth(workload: Workload, depth: int) -> Workload:
    depths = dict.fromkeys(("effective_io_concurrency", "maintenance_io_concurrency"), str(depth))
    return replace(workload, settings={**workload.settings, **depths})


@pytest.mark.pgaio(
    latency=True,
    workers=("auto", DEPTH),
    smoke=[],
    quick=[
        "bitmap-sync",
        "seq-worker-3",
        "seq-worker-auto",
        "analyze-worker-16",
        "vacuum-io_uring",
    ],
)
@pytest.mark.parametrize("name", WORKLOADS)
def test_latency(gate: Gate, name: str, pgaio_setup: Setup) -> None:
    control = replace(at_depth(WORKLOADS[name], 0), label="no look-ahead")
    speed_up = least_speed_up(name, pgaio_setup)
    bound = 1 / speed_up if speed_up else None
    gate(at_depth(WORKLOADS[name], DEPTH), against=control, at_most=bound)
