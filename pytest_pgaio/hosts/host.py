"""What every host is, and the variants that it samples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from ..builds.build import Build
from ..disks.plain import Disk
from ..disks.stack import Disks
from ..record.gate import Side
from ..record.sample import Sample
from ..servers.base import Server
from ..servers.settings import Setup, for_build
from ..system.cache import Cache
from ..system.errors import Unavailable
from ..system.workspace import Workspace
from ..workloads.base import Dataset, Workload
from .logs import Logs


@dataclass(frozen=True)
class Variant:
    """One way to run a workload."""

    name: str
    label: str
    """What reports call it."""
    build: Build
    setup: Setup
    workload: Workload
    gate: str = ""
    """Whose it is. That names its server log, and its private copies of the data."""
    defaults: Mapping[str, str] = field(default_factory=dict)
    """Server settings that every other source of settings goes over."""
    timed: bool = True
    probe: Callable[[Workload, Server], Sample] | None = None
    """Runs the workload in place of a plain `run`, to count more. It needs a server of our own."""
    runs: int = 1
    """A sample is the mean of this many runs on one server, which take turns with the others'."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Further variables for the server's environment."""

    @property
    def spends_its_copy(self) -> bool:
        """What a probed run writes depends on what earlier ones wrote, so none follows it."""
        return self.probe is not None and self.workload.writes


class Taken(NamedTuple):
    sample: Sample
    settings: dict[str, str]
    build: str | None
    """The digest of the build that the server was seen to run."""


@dataclass(frozen=True)
class Resources:
    """What all the hosts of a run share."""

    workspace: Workspace
    cache: Cache
    disks: Disks
    disk: Disk
    """The one that the options ask for."""
    client: Build
    """Every side is driven by this build's client programs."""
    logs: Logs
    settings: Mapping[str, str] = field(default_factory=dict)
    servers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float | None = None
    builds: Sequence[Build] = ()

    def settings_for(self, build: Build, more: Mapping[str, str] | None = None) -> dict[str, str]:
        """Those of the user's settings, and of `more` over them, that this build has."""
        return for_build(build, {**self.settings, **(more or {})}, self.builds)

    def disk_for(self, workload: Workload) -> Disk:
        return self.disks.get(workload.disk_spec(self.disk.spec))

    def data_for(self, workload: Workload) -> Dataset:
        """Its data, as a server of our own generates it under the user's settings."""
        return workload.dataset().under({**self.settings, **workload.settings})

    def deadline(self, workload: Workload) -> float:
        spec = workload.disk_spec(self.disk.spec)
        a_read = spec.latency + (1 / (spec.storage.iops or 128) if spec.storage else 0)
        # At worst, every block is a read of its own.
        expected = workload.seconds() + workload.dataset().megabytes * 128 * a_read
        return self.timeout or 60 + 20 * expected


class Host(ABC):
    """To add one, subclass this and list it in `hosts.HOSTS`."""

    on_this_machine: ClassVar[bool] = True
    same_for_all_builds: ClassVar[str] = ""
    """Why builds cannot be compared here, if they cannot."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    @abstractmethod
    def takes(self, workload: Workload) -> bool: ...

    @abstractmethod
    def sample(self, variants: Sequence[Variant]) -> list[Taken]:
        """One round: reset and run each variant once, one at a time and in this order."""

    def serving(self, variant: Variant) -> AbstractContextManager[Server]:
        """A server with the variant's data and settings, for a closer look."""
        raise Unavailable(f"{type(variant.workload).__name__} runs without a server")

    def control(
        self, workload: Workload, against: Setup | Workload | None
    ) -> Setup | Workload | None:
        """The control that stands in here for the one that a gate names."""
        return against

    def describe(self) -> dict[str, str]:
        """The servers that were there before the run, by label."""
        return {}

    def remarks(self, workload: Workload, sides: Mapping[str, Side]) -> Iterator[str]:
        return iter(())

    def release(self, gate: str) -> None:  # noqa: B027
        """Drop what only this gate used."""

    def close(self) -> None:  # noqa: B027
        """Undo what lies outside the run's folder."""
