"""Which of the functions that we hook or leave out a build has. A patch may rename any of them."""

from functools import cache
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

MARK = "procsignal_sigusr1_handler"
"""callgrind starts a new file here. So SIGUSR1, which does no harm, marks any server process."""

READ = "secure_read"
"""It is left out too, and sees the comment `ZERO`."""
ZERO = "--pgaio:zero"

LEFT_OUT = (
    # Waiting for the client, for a latch or for a lock.
    *("secure_write", "WaitLatch", "WaitLatchOrSocket", "s_lock"),
    # Statistics are flushed by the clock, and entries are made anew after each flush.
    *("pgstat_report_stat", "pgstat_prep_pending_entry"),
    *("enable_timeout_after", "disable_timeout"),
)
"""They are not counted, and nor is anything that they call."""

LOCKING = ("LWLockAcquire", "LWLockConditionalAcquire", "LWLockAcquireOrWait")
LOCKING_BUFFERS = ("ConditionalLockBuffer", "LockBufferInternal")


@cache
def unbound(program: Path) -> frozenset[str]:
    """Those of the functions above that the server does not export."""
    with program.open("rb") as file:
        elf = ELFFile(file)
        table: Any = elf.get_section_by_name(".gnu.hash") or elf.get_section_by_name(".hash")
        names = (MARK, READ, *LEFT_OUT, *LOCKING, *LOCKING_BUFFERS, "LockBuffer")
        missing = {name for name in names if not table.get_symbol(name)}
    if "LockBuffer" not in missing:  # Until 18 it takes a lightweight lock, which is seen there.
        missing -= set(LOCKING_BUFFERS)
    return frozenset(missing - {"LockBuffer"})
