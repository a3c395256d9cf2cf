"""Prints the measures in a folder of callgrind's files, for the clusters of --pgaio-keep."""

import sys
from pathlib import Path

from ...record.counts import Counts
from ..table import CALLGRIND_PROBES
from .events import Recording
from .reader import mend

counts = Counts()
files = {path.name: mend(path.read_text(errors="replace")) for path in Path(sys.argv[1]).iterdir()}
recording = Recording(files)
for probe in CALLGRIND_PROBES:
    probe.add(recording, counts)
for name, total in counts.totals.items():
    print(f"{name}: {total:,}")
