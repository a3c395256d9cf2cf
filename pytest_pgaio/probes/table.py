"""The probes. A new measure is a row in `MEASURES` and a probe here."""

from .base import Probe
from .buffers import DirtyBuffers, LookAhead, TakenBuffers
from .callgrind.events import Atomics, CallgrindProbe, Instructions, SystemCalls
from .callgrind.hooked import FileWrites, Locks, Prefetches
from .exits import ShortLivedMemory
from .memory import Memory
from .sizes import Sizes, TemporaryFiles
from .totals import Reads, WalRecords, Writes

PROBES: list[Probe] = [
    Reads(),
    Writes(),
    WalRecords(),
    TemporaryFiles(),
    Sizes(),
    TakenBuffers(),
    DirtyBuffers(),
    Memory(),
    ShortLivedMemory(),
    LookAhead(),
]
"""They are taken in this order, so those that disturb the server come last."""

CALLGRIND_PROBES: list[CallgrindProbe] = [
    Instructions(),
    SystemCalls(),
    Atomics(),
    Locks(),
    FileWrites(),
    Prefetches(),
]
"""All read the same run under callgrind."""
