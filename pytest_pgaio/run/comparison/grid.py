"""The cells of a comparison, and which variants meet in each."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...builds.select import Choice
from ...hosts.host import Variant
from ...record.comparison import CellInfo, VariantInfo, listed
from ...servers.settings import Setup, has_setting
from ...system.errors import PgaioError
from ...workloads.base import Workload
from ...workloads.sql_file import SqlFile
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
    statements: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """What psql makes of an SQL file under each variant, once that is known."""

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
            if isinstance(under, SqlFile):
                under = replace(under, statements=self.statements.get(name, ()))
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
    """Builds are compared under the same settings. One build's settings go against its first.

    A setting that only some builds have varies within each cell, for those that have it.
    """
    shared = {n: v for n, v in varied.items() if all(has_setting(c.build, n) for c in builds)}
    servers = list(itertools.product(setups, points(shared)))
    if len(builds) * len(servers) < 2:
        raise PgaioError(
            "there is nothing to compare; give two --build, or --source with --patches, or "
            "--vary NAME=A,B, or --io-method all"
        )
    groups = [servers] if len(builds) == 1 else [[server] for server in servers]
    partial = {name: values for name, values in varied.items() if name not in shared}
    cells = []
    for named, group in itertools.product(workloads, groups):
        values = dict(named.values)
        members: dict[str, VariantInfo] = {}
        for setup, settings in group:
            place = ({METHOD: str(setup)} if len(setups) > 1 else {}) | settings
            members |= _members(builds, setup, settings, place, partial)
            if len(builds) > 1:
                values |= {
                    f"{axis} setting" if axis in named.values else axis: value
                    for axis, value in place.items()
                    if len(varied.get(axis, setups)) > 1
                }
        info = CellInfo(workload=named.name, values=values)
        cells.append(Cell(info, named.workload, members, _pairs(members, builds), builds))
    return cells


def points(axes: Axes) -> Iterator[dict[str, str]]:
    """Every combination of values. Without an axis there is one, which is empty."""
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def _members(
    builds: Sequence[Choice],
    setup: Setup,
    settings: dict[str, str],
    place: Mapping[str, str],
    partial: Axes,
) -> dict[str, VariantInfo]:
    members, cell = {}, listed(place)
    for choice in builds:
        runs = str(setup) if "io_method" in choice.build.settings else "sync"
        for own in points({n: v for n, v in partial.items() if has_setting(choice.build, n)}):
            words = [choice.name if len(builds) > 1 else "", cell, listed(own)]
            members[", ".join(filter(None, words))] = VariantInfo(
                build=choice.name, setup=runs, settings=settings | own, cell=cell, own=own
            )
    return members


def _pairs(members: Mapping[str, VariantInfo], builds: Sequence[Choice]) -> list[Pair]:
    """Each goes against the first, against its build's first, and against the step before it."""
    first, *others = members
    steps = {choice.name: builds[choice.follows].name for choice in builds if choice.follows}
    pairs = [(name, first) for name in others]
    for name in others:
        ours = members[name]
        pairs.append((name, next(n for n, each in members.items() if each.build == ours.build)))
        pairs += [
            (name, other)
            for other, theirs in members.items()
            if theirs.build == steps.get(ours.build) and theirs.own.items() <= ours.own.items()
        ]
    return [pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1]]
