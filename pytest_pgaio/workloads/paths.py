"""One small workload for each code path. `history` keeps each count apart from those before it."""

from . import read_paths, source_paths, whole_server_paths
from .base import Workload
from .checkpoint import Checkpoint, DirtyEviction
from .ledgers import FEWEST_PAGES
from .lifecycle import AUTOPREWARM, Autoprewarm, Start, Stop
from .recovery import Recovery
from .standby import STAGES, Standby
from .statement import Statement as Statement

FIRST = (
    *("seq-wide-hot", "seq-wide-cached", "seq-wide-mixed", "seq-narrow-hot", "tiny-scans"),
    *("first-row-cached", "bitmap-cached", "blank-reads", "blank-scan", "bitmap-mixed"),
    *("index-cached", "tid", "temporary", "vacuum", "analyze", "prewarm", "tpcb", "connect"),
)
"""The main paths of reading. They come first, and `quick` counts them under every method."""

_FULL_POOL = 1800
"""Pages. In a smaller pool a process may pin too few buffers to combine their writes."""

CODE_PATHS: dict[str, Workload] = {
    **{name: read_paths.PATHS[name] for name in (*FIRST, *read_paths.PATHS)},
    **whole_server_paths.PATHS,
    "checkpoint-dense": Checkpoint("dense", pages=FEWEST_PAGES),
    "checkpoint-scattered": Checkpoint("scattered", pages=FEWEST_PAGES),
    "checkpoint-bgwriter": Checkpoint("bgwriter", pages=_FULL_POOL),
    "evict-dirty": DirtyEviction(pages=_FULL_POOL),
    "recovery-records": Recovery(pages=FEWEST_PAGES),
    "recovery-full-pages": Recovery(full_page_writes=True, pages=FEWEST_PAGES),
    **{f"standby-{stage}": Standby(stage, pages=FEWEST_PAGES) for stage in STAGES},
    "start": Start(),
    "stop": Stop(),
    "autoprewarm-load": Autoprewarm(sources=AUTOPREWARM),
    **source_paths.PATHS,
}
