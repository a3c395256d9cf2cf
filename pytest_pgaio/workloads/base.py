"""What every workload is: data, settings, a reset and one checked run."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from ..options.profiles import Size
from ..options.storage import DiskSpec, parse_latency
from ..record.sample import Sample as Sample
from ..servers.base import Server
from ..system.errors import PgaioError, unknown
from ..system.workspace import Workspace
from .dataset import Dataset as Dataset
from .dataset import pgbench_data as pgbench_data

BACKGROUND = (
    "postmaster",
    "checkpointer",
    "background writer",
    "walwriter",
    "startup",
    "walreceiver",
)


def size(name: str) -> Any:
    """A field that takes the profile's size `name` unless it is given."""
    return field(default=-1, metadata={"size": name})


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Subclass as a frozen dataclass and write `run`. The fields key the gate's baseline."""

    settings: Mapping[str, str] = field(default_factory=dict)
    """Server settings."""
    one_core: bool = False
    disk_latency: str = ""
    """Such as `1ms`: run on a disk without limits, whose reads take at least this much longer."""
    label: str = ""
    """What reports call this side, where the method does not tell the sides apart."""
    processes: tuple[str, ...] = ()
    """Background processes to count too, by backend_type, such as `("checkpointer",)`."""
    sources: tuple[str, ...] = ()
    """For a path outside `quick`: patterns of source files. A patch to one of them brings it in."""

    writes: ClassVar[bool] = False
    """Whether it changes its data, and so needs a copy of its own."""
    may_write: ClassVar[bool] = False
    """Whether it is the user's own SQL, which only running it shows to write or not."""
    restores: ClassVar[bool] = False
    """Whether `reset` undoes enough of that for timed gates of this class to share their copies."""
    restarts: ClassVar[bool] = False
    """Whether it starts the server anew before the work that is counted."""
    rehearsed: ClassVar[bool] = True
    """Whether a count under callgrind follows an uncounted run, which fills the caches."""
    durable: ClassVar[bool] = True
    """False turns `fsync` off, for a workload that is never timed."""
    unit: ClassVar[str] = "s"
    """`s`, or the unit of 1 / cost."""
    round_trips: ClassVar[int] = 1
    """Statements in each run or transaction, and so how often the network's delay counts."""

    @property
    def counted_processes(self) -> tuple[str, ...]:
        """Those that are counted beside backends, parallel workers and I/O workers."""
        if isinstance(self.processes, str):
            raise PgaioError(f"processes must be a list of names, got {self.processes!r}")
        # A subclass may have set a class attribute, which the field's default would hide.
        names = tuple(self.processes or type(self).processes)
        for name in names:
            if name not in BACKGROUND:
                raise unknown("background process", name, BACKGROUND)
        return names

    @property
    def is_ours(self) -> bool:
        """The fields of a user's own class do not say what its code does."""
        return type(self).__module__.startswith("pytest_pgaio.")

    def can_follow(self, earlier: "Workload") -> bool:
        """Whether a server that has run `earlier` will do for a count of this."""
        only_read = earlier.is_ours and not (earlier.writes or earlier.may_write)
        return earlier == self or (self.is_ours and only_read)

    def code_paths(self) -> tuple[str, ...]:
        """The names in CODE_PATHS that run the same server code. Empty if that is not known."""
        return ()

    def dataset(self) -> Dataset:
        return Dataset(name="empty", megabytes=0)

    def input_files(self) -> list[Path]:
        """The user's files that it reads. No output may replace one."""
        return self.dataset().files

    def server_settings(self) -> dict[str, str]:
        """What the workload needs. `settings` and --pgaio-set go over it."""
        return {}

    def counted_settings(self) -> dict[str, str]:
        """What it also needs under callgrind, over the settings that keep counts steady."""
        return {}

    def disk_spec(self, usual: DiskSpec) -> DiskSpec:
        """The disk that it needs, given the one that the options ask for."""
        if not self.disk_latency:
            return usual
        return DiskSpec(max(usual.latency, parse_latency(str(self.disk_latency))))

    def seconds(self) -> float:
        """A rough time for one run, for estimates and deadlines."""
        return 1

    def scratch_megabytes(self) -> int:
        return 0

    def reset(self, server: Server) -> None:
        """Untimed; called before each run."""

    def run(self, server: Server) -> Sample:
        """Run once, check the result, and say what it cost."""
        raise NotImplementedError(f"{type(self).__name__} must define run(server)")

    def execute(self, server: Server) -> Any:
        """Only the work that is counted. It follows `reset`."""
        return self.run(server)

    def answer_rows(self, server: Server) -> Iterator[str]:
        """Run once, and give each row of the answer as text. It follows `reset`."""
        return iter(())

    def with_more_work(self) -> "Workload | None":
        """The same, for processes that end with their work to do more of it. None without such."""
        return None

    def left(self, server: Server) -> str:
        """After a count: what it has left in its tables, for two builds to agree on."""
        return ""

    def plan(self, server: Server) -> str:
        return ""

    def statement(self) -> str:
        """The SQL that is measured, if SQL is all that it does."""
        return ""

    def preparation(self) -> tuple[str, ...]:
        """The statements that must come before that in psql."""
        return ()

    def in_words(self) -> str:
        """What a mail's reader must know beside the statement."""
        if self.statement():
            return ""
        name, *fields = (f"{key}={value}" for key, value in self.parameters().items())
        return f"{name.removeprefix('workload=')}({', '.join(fields)})."

    def sized(self, sizes: Mapping[str, Size]) -> Self:
        unset: dict[str, Any] = {
            item.name: sizes[item.metadata["size"]]
            for item in dataclasses.fields(self)
            if "size" in item.metadata and getattr(self, item.name) == -1
        }
        return dataclasses.replace(self, **unset)

    def parameters(self) -> dict[str, Any]:
        """The fields as JSON. Unset ones are left out, so a new field keeps old baselines valid."""
        values = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}
        del values["label"], values["sources"]
        given = {name: value for name, value in values.items() if value}
        plain = json.dumps(
            given, default=lambda v: v.identity if isinstance(v, Dataset) else repr(v)
        )
        return {"workload": type(self).__name__, **json.loads(plain)}


@dataclass(frozen=True, kw_only=True)
class Standalone(Workload):
    """A workload without a server. It concerns the machine, so builds are never compared on it."""

    def run_alone(self, workspace: Workspace, program: str, timeout: float) -> Sample:
        raise NotImplementedError
