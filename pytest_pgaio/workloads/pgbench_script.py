"""A user's own pgbench scripts."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from ..builds.build import digest_of
from ..servers import statistics, variables
from ..servers.base import Server
from ..servers.scripts import Script, read_statements
from ..servers.tables import user_tables
from ..system.errors import BadFile, PgaioError, unknown
from . import pgbench
from .base import Sample
from .cached import Cached
from .dataset import Dataset, File

MODES = ("simple", "extended", "prepared")
FEWEST_PACED = 10
# Each client repeats it, and one that could not prepare it then fails to run it too.
_STATEMENT_ERROR = re.compile(r'ERROR:  (?!prepared statement "P).*(\n(?! *pgbench:).*)*')


@dataclass(frozen=True)
class PgbenchScript(Cached):
    """If it changes its data, every sample still starts from the data as it was loaded."""

    path: File | Sequence[File]
    """Several are mixed in one run, each by the weight after its name, as in `read.sql@9`.
    pgbench's own scripts go by their names, such as `select-only`."""
    data: Dataset
    clients: int = 1
    transactions: int = 0
    """In all, for each sample. With 0, a sample lasts `duration` seconds."""
    duration: int = 1
    _: KW_ONLY
    variables: Mapping[str, Any] = field(default_factory=dict)
    """As pgbench's -D gives them."""
    mode: str = "simple"
    rate: float = 0
    """Transactions a second, as pgbench's -R gives them. The cost is then their mean latency."""
    scripts: tuple[tuple[str, int], ...] = field(init=False, repr=False)
    """Each one's text and weight."""

    may_write = True
    unit = "tps"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clients < 1 or self.duration < 1 or self.transactions < 0:
            raise PgaioError("clients and duration must be at least 1, and transactions at least 0")
        if self.mode not in MODES:
            raise unknown("query mode", self.mode, MODES)
        if self.rate:
            if not FEWEST_PACED <= self.rate * self.duration < math.inf or self.transactions:
                raise PgaioError(
                    f"a rate of {self.rate:g} needs a duration in which at least {FEWEST_PACED} "
                    "transactions are due; raise one of the two"
                )
            object.__setattr__(self, "unit", "s")
        object.__setattr__(self, "variables", variables.checked(self.variables))
        if empty := [name for name, value in self.variables.items() if not value]:
            raise PgaioError(f"pgbench takes no empty value, which the variable {empty[0]} has")
        scripts = tuple((script_text(path), weight) for path, weight in self._files())
        for (path, _), (text, _) in zip(self._files(), scripts, strict=True):
            if not text.strip():
                raise PgaioError(f"{path} holds no statement")
            variables.check_effective(self.variables, variables.overruled({path: text}))
        if not any(weight for _, weight in scripts):
            raise PgaioError("expected a pgbench script with a weight above 0")
        object.__setattr__(self, "scripts", scripts)

    @property
    def text(self) -> str:
        return "\n".join(text for text, _ in self.scripts)

    def dataset(self) -> Dataset:
        return self.data

    def input_files(self) -> list[Path]:
        scripts = (Script.at(path) for path, _ in self._files() if not _builtin(path))
        return [
            *super().input_files(),
            *(f for script in scripts for f in script.inputs(self.variables)),
        ]

    def server_settings(self) -> dict[str, str]:
        return super().server_settings() | pgbench.connections(self.clients)

    def seconds(self) -> float:
        return self.duration

    def parameters(self) -> dict[str, Any]:
        """A baseline goes by what the scripts say, not by where they lie."""
        found = super().parameters()
        del found["path"], found["scripts"]
        if self.mode == "simple":
            del found["mode"]
        if len(self.scripts) > 1:
            found["weights"] = [weight for _, weight in self.scripts]
        return found | {"text": digest_of([text for text, _ in self.scripts])}

    def reset(self, server: Server) -> None:
        server.restore_data()
        self.set_cache(server, user_tables(server))
        server.watch_data()

    def run(self, server: Server) -> Sample:
        before = statistics.reading(server) if server.owned else None
        sample = self.execute(server)
        server.check_data()
        if before:
            server.await_clients()
            sample.metrics |= statistics.since(server, before)
        return sample

    def execute(self, server: Server) -> Sample:
        try:
            return pgbench.benchmark(
                server,
                f"--scale={self.data.pgbench_scale or 1}",
                f"--protocol={self.mode}",
                *(f"--define={name}={value}" for name, value in self.variables.items()),
                clients=self.clients,
                seconds=0 if self.transactions else self.duration,
                transactions=self.transactions,
                scripts=[text for text, _ in self.scripts],
                weights=[weight for _, weight in self.scripts],
                rate=self.rate,
            )
        except PgaioError as error:
            names = " and ".join(path.name for path, _ in self._files())
            if found := _STATEMENT_ERROR.search(str(error)):
                raise BadFile(f"{names}: {found[0]}") from None
            raise PgaioError(f"{names}: {error}") from None

    def _files(self) -> list[tuple[Path, int]]:
        given = [self.path] if isinstance(self.path, str | os.PathLike) else self.path
        weighted = map(split_weight, given)
        return [(path, 1 if weight is None else weight) for path, weight in weighted]


def script_text(path: Path) -> str:
    """For one of pgbench's own scripts, its name."""
    return _builtin(path) or read_statements(path)


def _builtin(path: Path) -> str | None:
    """As in pgbench, the start of a name is enough. A file of that name goes first."""
    names = [name for name in pgbench.BUILTINS if name.startswith(str(path))]
    return names[0] if len(names) == 1 and not path.is_file() else None


def split_weight(given: File) -> tuple[Path, int | None]:
    """`read.sql@9`, unless a file has that very name."""
    found = re.fullmatch(r"(.+)@([0-9]{1,9})", os.fspath(given), re.DOTALL)
    if not found or os.path.exists(given):
        return Path(given), None
    return Path(found[1]), int(found[2])
