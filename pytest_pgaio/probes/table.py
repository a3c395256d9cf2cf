"""The probes. A new measure is a row in `MEASURES` and a probe here."""

from .base import Probe
from .buffers import DirtyBuffers, LookAhead, TakenBuffers
from .callgrind.events import Atomics, CallgrindProbe, Instructions, SystemCalls
from .callgrind.hooked import FileWrites, Locks, Prefetches
from .memory import Memory
from .writes import Writes

PROBES: list[Probe] = [Writes(), TakenBuffers(), DirtyBuffers(), Memory(), LookAhead()]
"""For counter gates. They are taken in this order, so those that disturb the server come last."""

CALLGRIND_PROBES: list[CallgrindProbe] = [
    Instructions(),
    SystemCalls(),
    Atomics(),
    Locks(),
    FileWrites(),
    Prefetches(),
]
"""For instruction gates. All read the same run."""
