"""Finding, by watching a build, two settings on either side of its rule for IOSQE_ASYNC."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from ...hosts.host import Host, Variant
from ...record.gate import CONTROL, REFERENCE, SUBJECT
from ...record.measures import Metric
from ...system.errors import NoThreshold
from ...workloads.query import Reader

DEPTH, SIZE = "effective_io_concurrency", "io_combine_limit"


@dataclass(frozen=True)
class Reads:
    """How many are in flight, and how many blocks each has."""

    depth: int
    blocks: int = 16

    def settings(self) -> dict[str, str]:
        return {DEPTH: str(self.depth), SIZE: str(self.blocks)}

    def __str__(self) -> str:
        return f"{self.blocks} blocks at depth {self.depth}"


USUAL = Reads(16)


def straddle(goes_async: Callable[[Reads], bool]) -> tuple[Reads, Reads] | None:
    """Asynchronous and inline reads, each as near to the server's defaults as the rule allows."""

    def first(wanted: bool, candidates: Iterable[Reads]) -> Reads | None:
        return next((reads for reads in candidates if goes_async(reads) == wanted), None)

    if not goes_async(USUAL):
        deeper = first(True, (Reads(32), Reads(64)))
        return (deeper, Reads(deeper.depth // 2)) if deeper else None
    # With one read in flight, only its size can send it to a kernel thread.
    if not (alone := first(False, (Reads(1, blocks) for blocks in (16, 8, 4, 3, 2, 1)))):
        return None
    return USUAL, first(False, (Reads(depth, alone.blocks) for depth in (4, 2))) or alone


def resettled(host: Host, variants: Mapping[str, Variant]) -> tuple[dict[str, Variant], str] | None:
    """The variants of a threshold gate on either side of the subject's rule, and a note of that."""
    if (_wants(variants[SUBJECT]), _wants(variants.get(CONTROL))) != (True, False):
        return None
    if variants[SUBJECT].workload.settings.get(DEPTH) != str(USUAL.depth):
        return None  # The gate is about a depth of its own.

    @cache
    def goes_async(reads: Reads) -> bool:
        (taken,) = host.sample([replace(_with(variants[SUBJECT], reads, None), timed=False)])
        return taken.sample.metrics[Metric.ASYNC_THREADS] > 0

    if not (found := straddle(goes_async)):
        fate = "went asynchronous" if goes_async(USUAL) else "stayed inline"
        raise NoThreshold(f"io_uring's reads {fate} at every depth and size that was tried")
    over, under = found
    # The reference runs the subject's settings, whatever its own rule makes of them.
    sides = {SUBJECT: (over, True), CONTROL: (under, False), REFERENCE: (over, None)}
    moved = {name: _with(variant, *sides[name]) for name, variant in variants.items()}
    return moved, f"this build's reads go asynchronous with {over}, and stay inline with {under}"


def _wants(variant: Variant | None) -> bool | None:
    return variant.workload.goes_async if variant and isinstance(variant.workload, Reader) else None


def _with(variant: Variant, reads: Reads, goes_async: bool | None) -> Variant:
    workload = variant.workload
    assert isinstance(workload, Reader)
    settings = {**workload.settings, **reads.settings()}
    return replace(variant, workload=replace(workload, settings=settings, goes_async=goes_async))
