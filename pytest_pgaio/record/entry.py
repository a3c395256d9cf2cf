"""What a baseline file stores for one gate."""

from typing import Any

from ..system.files import Model
from .build import Digest
from .counts import Amount, Count, Counts
from .gate import Estimate


class Timing(Model):
    cost: Estimate
    ratio: Estimate | None = None
    """Subject over control."""


class Entry(Model):
    gate: str
    parameters: dict[str, Any]
    build: Digest
    counters: dict[str, Amount] = {}
    parts: dict[str, dict[str, Count]] = {}
    """These two hold for any toolchain."""
    counts: list[Counts] = []
    """One for each toolchain. The last is the newest."""
    testbeds: dict[str, Timing] = {}

    def counts_for(self, toolchain: str) -> Counts | None:
        """Those of this toolchain, or else the newest, which can only be shown."""
        if not toolchain:
            return Counts(totals=self.counters, parts=self.parts) if self.counters else None
        same = [counts for counts in self.counts if counts.toolchain == toolchain]
        return (same or self.counts)[-1] if self.counts else None

    def with_counts(self, new: Counts) -> "Entry":
        if not new.toolchain:
            return self.model_copy(update={"counters": new.totals, "parts": new.parts})
        others = [counts for counts in self.counts if counts.toolchain != new.toolchain]
        return self.model_copy(update={"counts": [*others, new]})
