"""The functions behind a timed gate's failure."""

import time
from concurrent.futures import ThreadPoolExecutor

from ...record.counts import Counted
from ...servers.host import Host, Variant
from ...servers.local_host import LocalHost
from ...system.errors import Unavailable
from ...verdict import counts as judge
from .counting import counter_of
from .runs import SLOWDOWN, count_as_timed

LONGEST_WORKLOAD = 2
SECONDS = 30
"""Once a run has spent this long on it, further failures go without."""


def closer_look(host: Host, ours: Variant, theirs: Variant) -> Counted:
    """Raises Unavailable with the reason where it is not taken."""
    if not isinstance(host, LocalHost):
        raise Unavailable("the server is not ours")
    if ours.workload.seconds() > LONGEST_WORKLOAD:
        raise Unavailable(f"the workload would take {SLOWDOWN} times as long; use a smaller size")
    counter = counter_of(host)
    if counter.seconds_explaining > SECONDS:
        raise Unavailable("earlier failures took the time for that; run this gate alone")
    valgrind, started = counter.valgrind(), time.monotonic()
    try:
        with ThreadPoolExecutor(2) as pool:
            new, old = pool.map(lambda side: count_as_timed(host, valgrind, side), (ours, theirs))
    finally:
        counter.seconds_explaining += time.monotonic() - started
    for side, tally in ((ours, new), (theirs, old)):
        host.resources.logs.keep_callgrind_files(side.gate, side.name, tally.files)
    return judge.counted(new.counts, old.counts, theirs.label, judge.BOUND)
