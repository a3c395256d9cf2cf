"""What the record of `pgaio search` holds beside its one task and the timing of its worst case."""

from typing import Literal

from ..system.files import Model
from .counts import Change
from .gate import Estimate

Kind = Literal["crash", "rows", "loss", "plan", "gain"]
"""The worst first. A crash may also be an error that only the build under test gives."""


class Found(Model):
    name: str
    """That of its saved files."""
    kind: Kind
    case: str
    text: str
    changes: list[Change] = []
    """The exact measures that moved, the one that moved most first."""
    detail: str = ""
    """The server's error, or the two plans."""
    script: str
    """For psql."""
    time: Estimate | None = None
    """Against the reference, on a larger table."""

    @property
    def fails(self) -> bool:
        return self.kind in ("crash", "rows", "loss")


class Search(Model):
    seed: int
    time_limit: float
    cases: int = 0
    found: list[Found] = []
    """One for each cause, the worst first, and then the best gain."""
    larger: int = 1
    """How many times as large the tables are in the scripts of losses and gains, and when timed."""
