"""One small workload for each code path, and the servers that they share."""

from . import read_paths, source_paths, whole_server_paths
from .base import Workload
from .checkpoint import Checkpoint, DirtyEviction
from .ledgers import FEWEST_PAGES
from .recovery import Recovery
from .standby import STAGES, Standby
from .statement import Statement as Statement

FIRST = (
    *("seq-wide-hot", "seq-wide-cached", "seq-wide-mixed", "seq-narrow-hot", "tiny-scans"),
    *("first-row-cached", "bitmap-cached", "blank-reads", "blank-scan", "bitmap-mixed"),
    *("index-cached", "tid", "temporary", "vacuum", "analyze", "prewarm", "tpcb", "connect"),
)
"""The paths that run before the others, so that a run which needs only these can stop there."""

_FULL_POOL = 1800
"""Pages. In a smaller pool a process may pin too few buffers to combine their writes."""

_SHARING: list[dict[str, Workload]] = [
    {name: read_paths.PATHS[name] for name in (*FIRST, *read_paths.PATHS)},
    {**whole_server_paths.PATHS},
    {
        "checkpoint-dense": Checkpoint("dense", pages=FEWEST_PAGES),
        "checkpoint-scattered": Checkpoint("scattered", pages=FEWEST_PAGES),
        "recovery-records": Recovery(pages=FEWEST_PAGES),
        "recovery-full-pages": Recovery(full_page_writes=True, pages=FEWEST_PAGES),
        **{f"standby-{stage}": Standby(stage, pages=FEWEST_PAGES) for stage in STAGES},
    },
    {
        "checkpoint-bgwriter": Checkpoint("bgwriter", pages=_FULL_POOL),
        "evict-dirty": DirtyEviction(pages=_FULL_POOL),
    },
    {**source_paths.PATHS},
]
CODE_PATHS = {name: path for paths in _SHARING for name, path in paths.items()}
SEQUENCES = [list(paths.values()) for paths in _SHARING]
"""The workloads of one list share a server, and always run in this order.

Starting a server takes ten times as long as counting a path, and what ran before moves a count
by up to 0.3%.
"""
