"""What a baseline file stores for one gate."""

from typing import Any

from pydantic import NonNegativeFloat

from ..system.files import Model
from .build import Digest
from .counts import Counts
from .gate import Estimate


class Timing(Model):
    cost: Estimate
    ratio: Estimate | None = None
    """Subject over control."""
    prefaulted: bool = False
    """False if its samples also timed the first use of each shared buffer, as format 1's did."""


class Entry(Model):
    gate: str
    parameters: dict[str, Any]
    build: Digest
    counters: dict[str, NonNegativeFloat] | None = None
    counts: list[Counts] = []
    """Instructions and system calls, for each toolchain. The last is the newest."""
    testbeds: dict[str, Timing] = {}
