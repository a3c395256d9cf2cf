"""The workloads of a comparison: the user's files at each point of the grid, or the suite's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from ...options.profiles import Size
from ...servers.scripts import Script, read_statements
from ...servers.variables import used_in
from ...system.errors import PgaioError
from ...workloads.base import Dataset, Workload, pgbench_data
from ...workloads.pgbench_script import PgbenchScript, script_text, split_weight
from ...workloads.scan import Scan
from ...workloads.sql_file import SqlFile
from ...workloads.tpcb import Tpcb
from .grid import METHOD, Axes, NamedWorkload, points

CLIENTS, CACHE, RATE = "clients", "cache", "rate"


@dataclass(frozen=True, kw_only=True)
class OwnFiles:
    """The user's workloads, and the axes along which they vary."""

    queries: Sequence[Path]
    scripts: Sequence[Path]
    setup: Sequence[Path]
    init: str | None
    variables: Axes
    clients: Sequence[int]
    rates: Sequence[float]
    caches: Sequence[str]
    mode: str
    duration: int
    same_answer: bool

    def workloads(self, sizes: Mapping[str, Size]) -> list[NamedWorkload]:
        """A variable is an axis only for those whose text, or whose set-up, uses it."""
        data = self._data(sizes)
        found, used = [], set(data.uses)
        for name, paths, is_script in self._groups():
            if is_script:
                uses = data.uses.union(*(used_in(script_text(split_weight(p)[0])) for p in paths))
            else:
                uses = (
                    data.uses | used_in(read_statements(paths[0])) | Script.at(paths[0]).variables
                )
            used |= uses
            axes = {name: values for name, values in self.variables.items() if name in uses}
            counts, rates = (self.clients, self.rates) if is_script else ([1], [0.0])
            for cache, variables, clients, rate in product(
                self.caches, points(axes), counts, rates
            ):
                values = {CACHE: cache} if len(self.caches) > 1 else {}
                values |= {_axis(key): variables[key] for key in axes if len(axes[key]) > 1}
                values |= {CLIENTS: str(clients)} if len(counts) > 1 else {}
                values |= {RATE: f"{rate:.12g}"} if len(rates) > 1 else {}
                loaded = data.with_variables(variables)
                workload: Workload
                if is_script:
                    workload = self._script(paths, loaded, variables, cache, clients, rate)
                else:
                    workload = self._query(paths[0], loaded, variables, cache)
                found.append(NamedWorkload(name, workload, values))
        for name, several in self.variables.items():
            if len(several) > 1 and name not in used:
                raise PgaioError(f"-D {name} has several values, but no file uses :{name}")
        return found

    def _data(self, sizes: Mapping[str, Size]) -> Dataset:
        if self.setup or self.init is not None:
            return Dataset.from_file(*self.setup, init=self.init)
        scale = sizes["pgbench_scale"]
        assert isinstance(scale, int)
        return pgbench_data(scale)

    def _groups(self) -> Iterator[tuple[str, Sequence[Path], bool]]:
        """Each workload's name and files, and whether pgbench runs it. Weights make a mix."""
        queries, scripts = list(dict.fromkeys(self.queries)), list(dict.fromkeys(self.scripts))
        if both := set(queries) & set(scripts):
            raise PgaioError(f"{both.pop()} is given to both --sql and --pgbench; choose one")
        names = [path.name for path in (*queries, *scripts)]

        def name_of(path: Path) -> str:
            return path.name if names.count(path.name) == 1 else str(path)

        yield from ((name_of(path), [path], False) for path in queries)
        if any(split_weight(path)[1] is not None for path in scripts):
            yield " ".join(map(name_of, scripts)), scripts, True
        else:
            yield from ((name_of(path), [path], True) for path in scripts)

    def _query(self, path: Path, data: Dataset, variables: dict[str, str], cache: str) -> SqlFile:
        return SqlFile.read(
            path, data, variables, cache=cache, same_answer=self.same_answer, duration=self.duration
        )

    def _script(
        self,
        paths: Sequence[Path],
        data: Dataset,
        variables: dict[str, str],
        cache: str,
        clients: int,
        rate: float,
    ) -> PgbenchScript:
        """Without a duration, its number of transactions is fitted once it has run."""
        return PgbenchScript(
            paths,
            data,
            clients,
            transactions=0 if self.duration or rate else clients,
            duration=self.duration or 1,
            variables=variables,
            mode=self.mode,
            rate=rate,
            cache=cache,
        )


def usual_workloads(
    scans: Sequence[tuple[str, str]], sizes: Mapping[str, Size]
) -> list[NamedWorkload]:
    """These scans of the suite, each a kind and a cache state, and its short transactions."""
    workloads: dict[str, Workload] = {
        f"scan[{kind}-{cache}]": Scan(kind, cache=cache) for kind, cache in scans
    }
    workloads["tpcb[2]"] = Tpcb(2)
    return [NamedWorkload(name, workload.sized(sizes)) for name, workload in workloads.items()]


def lasting(named: NamedWorkload, seconds: int) -> NamedWorkload:
    """One of the suite's workloads, with samples of this length."""
    if not hasattr(named.workload, "duration"):
        raise PgaioError(
            f"--duration is for --pgbench, --sql and the gates that run pgbench, not {named.name}"
        )
    return replace(named, workload=replace(named.workload, duration=seconds))  # type: ignore[call-arg]


def _axis(variable: str) -> str:
    return f":{variable}" if variable in (CLIENTS, CACHE, RATE, METHOD) else variable
