"""How to start a server of our own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..builds.build import Build
from ..disks.plain import Disk
from .settings import Setup


@dataclass(frozen=True)
class Launch:
    build: Build
    setup: Setup
    client: Build
    """Both sides of a comparison are driven by this build's pgbench."""
    settings: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60
    one_core: bool = False
    disk: Disk | None = None
    new_cluster: Callable[[], Path] | None = field(default=None, compare=False, repr=False)
    """Makes another copy of the data as it was loaded."""
    env: Mapping[str, str] = field(default_factory=dict)
    fsync: bool = True

    @property
    def is_large(self) -> bool:
        """Whether it allows more connections than a machine's usual limits are sure to."""
        connections = self.settings.get("max_connections", "")
        return connections.isdecimal() and int(connections) > 100
