"""What the record of `pgaio compare` holds beside its cells, which stand where gates do."""

from collections.abc import Mapping

from pydantic import Field, PositiveFloat

from ..system.files import Model
from .build import BuildInfo

KIND = "comparison"
DATA_MB = "data_mb"
"""The key in a workload's parameters for the measured size of its tables and indexes."""


class NamedBuild(Model):
    name: str
    title: str = ""
    """Where it came from, or the subject of its patch."""
    info: BuildInfo


class VariantInfo(Model):
    """One build under one method and one value of each varied setting."""

    build: str
    setup: str
    settings: dict[str, str] = {}
    cell: str = ""
    """What tells it from the other variants of its build."""
    own: dict[str, str] = {}
    """Those of its settings that another build lacks, which therefore vary within its cell."""


class CellInfo(Model):
    """Where a cell stands in the grid."""

    workload: str
    values: dict[str, str] = {}
    """By axis. Methods and settings are among them where builds are compared."""

    @property
    def place(self) -> str:
        return ", ".join(f"{axis}={value}" for axis, value in self.values.items())


class Comparison(Model):
    precision: PositiveFloat
    error: float = Field(gt=0, lt=1)
    """The chance that any interval of the whole table misses its ratio."""
    time_limit: PositiveFloat
    builds: list[NamedBuild]
    contenders: dict[str, VariantInfo]
    """By the name that their sides have."""
    cells: dict[str, CellInfo] = {}
    """By the name that they have among the gates."""
    default_setup: str = "worker-3"
    defaults: dict[str, str] = {}
    """What each varied setting is when it is left alone."""
    shared_settings: dict[str, str] = {}
    """Those that the user gave to all variants."""


def listed(settings: Mapping[str, str]) -> str:
    """Their values, as they stand in a variant's name."""
    return ", ".join(value or "''" for value in settings.values())
