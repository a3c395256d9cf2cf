"""The run record: all that a run measured and decided. Reports read nothing else."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat

from ..system.files import Model, read_model, write_text
from .build import BuildInfo
from .comparison import Comparison
from .delay import Delay
from .gate import SUBJECT, GateRecord
from .patch import Patch, Series
from .search import Search
from .upgrade import DAMAGE, upgrade_record

FORMAT = 4
LIMIT_MB = 128
MAX_GATES = 100_000


class Machine(Model):
    cpu: str
    cores: int
    memory_mb: int
    kernel: str
    storage: str
    testbed: str


class Shard(Model):
    index: int
    count: int
    all_gates: list[str]


class RunRecord(Model):
    format: Literal[4] = 4
    tool: str = ""
    """The version of pytest-pgaio that measured it."""
    started: str
    command: str
    profile: str
    options: dict[str, Any] = {}
    """Those that were given and that change what is measured or how it is judged."""
    machine: Machine
    subject: BuildInfo
    references: list[BuildInfo] = []
    compiler: str = ""
    """Of the build under test."""
    reference_requested: bool = False
    memory_cap_mb: int | None = None
    storage: str | None = None
    """The storage class, if any."""
    latency: float = 0
    """Seconds that the run's disk added to each read."""
    delays: list[Delay] = []
    """The proof of each delayed disk, those of the latency gates included."""
    servers: dict[str, str] = {}
    prices: dict[str, PositiveFloat] = {}
    strict: bool = False
    updating: bool = False
    absolute: bool = False
    share: int = 1
    """How many gates the chance of a false failure is shared among."""
    shard: Shard | None = None
    unavailable: dict[str, str] = {}
    left_out: dict[str, str] = {}
    """Gates or measures of the profile that were not run, with the cause."""
    notes: list[str] = []
    other_failures: int = 0
    """Tests that are not gates, and files that could not be collected."""
    finished: bool = False
    seconds: float = 0
    first_sample_seconds: float | None = None
    first_timed_seconds: float | None = None
    gates: Annotated[list[GateRecord], Field(max_length=MAX_GATES, fail_fast=True)] = []
    comparison: Comparison | None = None
    """Set by `pgaio compare` and `pgaio advise`, whose workloads are the `gates`."""
    search: Search | None = None
    worst_case: Search | None = None
    """The search with which `pgaio check` ends. It is also the gate `search`."""
    default_settings: list[str] = []
    """Those among its servers' settings that are PostgreSQL's defaults, as `name=value`."""
    patch: Patch | None = None
    """Set where there is a reference build."""
    series: Series | None = None
    """Set where the patch came as files."""

    def counts(self) -> Counter[str]:
        return Counter(gate.verdict for gate in self.gates)

    def bounds(self, flag: str) -> dict[str, float]:
        """What an option such as --pgaio-build-bound gave each pattern of gates."""
        given = self.options.get(flag)
        pairs = given.items() if isinstance(given, dict) else ()
        return {gate: to for gate, to in pairs if isinstance(to, int | float) and to > 0}

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json() + "\n")


def read_record(path: Path) -> RunRecord:
    return read_model(path, RunRecord, version=FORMAT, limit_mb=LIMIT_MB, upgrade=upgrade_record)


def read_gate(path: Path, name: str) -> GateRecord:
    """One gate of a record that has been read before."""

    def only_that(data: dict[str, Any]) -> dict[str, Any]:
        gates = [gate for gate in data["gates"] if gate["name"] == name]
        return upgrade_record(data | {"gates": gates})

    return _read_quickly(path, only_that).gates[0]


def read_figures(path: Path) -> RunRecord:
    """A record without functions or settings, and with one median for a gate's samples.

    That leaves out most of it, so that a thousand can be read in a short time.
    """
    return _read_quickly(path, _only_figures)


def _read_quickly(path: Path, reduced: Callable[[Any], Any]) -> RunRecord:
    return read_model(
        path, RunRecord, version=FORMAT, limit_mb=LIMIT_MB, upgrade=reduced, quick=True
    )


def _only_figures(data: dict[str, Any]) -> dict[str, Any]:
    data = upgrade_record(data) | {"patch": None}
    with suppress(*DAMAGE):
        for gate in data["gates"]:
            gate |= {"findings": [], "reasons": [], "first": []}
            for counted in filter(None, (gate.get("counted"), gate.get("observed"))):
                counted |= {"other": None, "changes": [], "moved": {}}
                counted["subject"] |= {"functions": {}, "parts": {}, "calls": {}, "within": {}}
            if gate.get("exact"):
                gate["sides"] = {}
            for name, side in gate.get("sides", {}).items():
                timed = side.get("samples", []) if name == SUBJECT else []
                samples = [{"cost": median(sample["cost"] for sample in timed)}] if timed else []
                side |= {"settings": {}, "diagnosis": None, "samples": samples}
    return data
