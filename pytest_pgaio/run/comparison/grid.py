"""The cells of a comparison, and which variants meet in each."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...builds.select import Choice
from ...hosts.host import Variant
from ...record.comparison import CellInfo, VariantInfo
from ...servers.settings import Setup
from ...system.errors import PgaioError
from ...workloads.base import Workload
from ..experiment import like_for_like

METHOD = "method"

Axes = Mapping[str, Sequence[str]]
"""The values of everything that is varied, by name."""
Pair = tuple[str, str]
"""A variant's name, and that of the one whose cost it is divided by."""


@dataclass(frozen=True)
class NamedWorkload:
    name: str
    workload: Workload
    values: Mapping[str, str] = field(default_factory=dict)
    """Where it stands on the axes of variables, clients and cache states."""


@dataclass(frozen=True)
class Cell:
    """One workload, and the variants that are sampled on it in the same rounds."""

    info: CellInfo
    workload: Workload
    members: Mapping[str, VariantInfo]
    pairs: Sequence[Pair]
    builds: Sequence[Choice]

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.info.workload, self.info.place]))

    def variants(self, workload: Workload) -> list[Variant]:
        """`workload` is the cell's own, or a copy of it that has been fitted to the data."""
        builds = {choice.name: choice.build for choice in self.builds}
        defaults = dict(like_for_like(builds.values()))
        variants = []
        for name, member in self.members.items():
            if any(setting.startswith("autovacuum_") for setting in member.settings):
                defaults["autovacuum"] = "on"
            under = replace(workload, settings={**workload.settings, **member.settings})
            build, setup = builds[member.build], Setup.named(member.setup)
            variants.append(Variant(name, name, build, setup, under, self.name, defaults))
        return variants

    def all_against_all(self) -> "Cell":
        pairs = [(later, first) for first, later in itertools.combinations(self.members, 2)]
        return replace(self, pairs=pairs)


def cells_of(
    workloads: Sequence[NamedWorkload],
    builds: Sequence[Choice],
    setups: Sequence[Setup],
    varied: Axes,
) -> list[Cell]:
    """Builds are compared under the same settings. One build's settings go against its first."""
    servers = list(itertools.product(setups, points(varied)))
    if len(builds) * len(servers) < 2:
        raise PgaioError(
            "there is nothing to compare; give two --build, or --source with --patches, or "
            "--vary NAME=A,B, or --io-method all"
        )
    groups = [servers] if len(builds) == 1 else [[server] for server in servers]
    cells = []
    for named, group in itertools.product(workloads, groups):
        values = dict(named.values)
        members: dict[str, VariantInfo] = {}
        for setup, settings in group:
            own = ({METHOD: str(setup)} if len(setups) > 1 else {}) | settings
            members |= _members(builds, setup, settings, own)
            if len(builds) > 1:
                values |= {
                    f"{axis} setting" if axis in named.values else axis: value
                    for axis, value in own.items()
                    if len(varied.get(axis, setups)) > 1
                }
        info = CellInfo(workload=named.name, values=values)
        cells.append(Cell(info, named.workload, members, _pairs(list(members), builds), builds))
    return cells


def points(axes: Axes) -> Iterator[dict[str, str]]:
    """Every combination of values. Without an axis there is one, which is empty."""
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def _members(
    builds: Sequence[Choice], setup: Setup, settings: dict[str, str], own: Mapping[str, str]
) -> dict[str, VariantInfo]:
    cell = ", ".join(value or "''" for value in own.values())
    members = {}
    for choice in builds:
        name = ", ".join(filter(None, [choice.name if len(builds) > 1 else "", cell]))
        runs = str(setup) if "io_method" in choice.build.settings else "sync"
        members[name] = VariantInfo(build=choice.name, setup=runs, settings=settings, cell=cell)
    return members


def _pairs(names: Sequence[str], builds: Sequence[Choice]) -> list[Pair]:
    """Each goes against the first, and a step of a series also against the step before it."""
    steps = [(names[n], names[step.follows]) for n, step in enumerate(builds) if step.follows]
    return [(name, names[0]) for name in names[1:]] + steps
