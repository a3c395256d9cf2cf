"""The run record: all that a run measured and decided. Reports read nothing else."""

import statistics
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ..builds.build import BuildInfo
from ..files import Model, read_model, write_text
from ..workloads.base import Sample
from .judge import Outcome

FORMAT = 1
LIMIT_MB = 512
RUN_ALPHA = 0.01
EXIT_TOO_LITTLE = 10

Verdict = Literal["pass", "fail", "inconclusive", "skipped", "error"]
Role = Literal["subject", "control", "reference"]
Figure = Annotated[float, Field(gt=0, le=1e100)]


class Estimate(Model):
    """A ratio or a cost with its interval. `high` is None while it is unbounded."""

    value: Figure
    low: NonNegativeFloat
    high: Figure | None
    pairs: int


class Diagnosis(Model):
    """What one side did in an untimed round, per run of the workload."""

    counters: dict[str, float] = {}
    waits: dict[str, float] = {}
    """Seconds that backends spent in each wait event."""
    plan: str = ""


class Side(Model):
    label: str
    setup: str
    build: str | None = None
    """The digest of the build that the server was seen to run."""
    settings: dict[str, str] = {}
    samples: list[Sample] = []
    """Sample i of every side belongs to round i."""
    diagnosis: Diagnosis | None = None

    @property
    def cost(self) -> float | None:
        return statistics.median(s.cost for s in self.samples) if self.samples else None

    def medians(self, part: Literal["metrics", "phases"]) -> dict[str, float]:
        tables = [getattr(sample, part) for sample in self.samples]
        names = dict.fromkeys(name for table in tables for name in table)
        return {n: statistics.median(table[n] for table in tables if n in table) for n in names}


class Check(Model):
    """One ratio against one bound. Without an outcome it is shown and not judged."""

    kind: Literal["fixed", "stored", "build", "time"]
    against: Role | None
    """None where the other side is a stored time."""
    bound: PositiveFloat | None
    outcome: Outcome | None
    ratio: Estimate
    alpha: float
    more_pairs: int | None = None


class CounterCheck(Model):
    name: str
    expected: float
    seen: float
    outcome: Literal["same", "better", "worse", "unsteady"]


class GateRecord(Model):
    id: str
    name: str
    kind: Literal["timed", "counter", "sustained"] = "timed"
    verdict: Verdict = "error"
    message: str = ""
    notes: list[str] = []
    gaps: list[str] = []
    """What went unchecked. --pgaio-strict fails on these."""
    rerun: str = ""
    parameters: dict[str, Any] = {}
    unit: str = "s"
    sides: dict[Role, Side] = {}
    first: list[Role] = []
    """The side that ran first in each round."""
    checks: list[Check] = []
    counters: list[CounterCheck] = []
    steady_counters: dict[str, float] = {}
    testbed: str = ""
    stored_elsewhere: dict[str, Estimate] = {}
    """Ratios stored for other testbeds, which are shown and not judged."""
    stored_ratio: Estimate | None = None
    stored_cost: Estimate | None = None
    seconds: float = 0
    sampling_seconds: float = 0
    noise: dict[str, float] = {}
    """Shares of the gate's time: CPU stolen by the host, used by others, and under pressure."""

    @model_validator(mode="after")
    def _has_its_sides(self) -> Self:
        needed = {check.against for check in self.checks if check.against}
        needed |= {"subject"} if self.sides or self.checks or self.counters else set()
        if missing := needed - self.sides.keys():
            raise ValueError(f"{self.name} lacks its side {missing.pop()!r}")
        return self

    @property
    def family(self) -> str:
        return self.name.partition("[")[0]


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
    format: Literal[1] = 1
    started: str
    command: str
    profile: str
    machine: Machine
    subject: BuildInfo
    references: list[BuildInfo] = []
    reference_requested: bool = False
    memory_cap_mb: int | None = None
    storage: str | None = None
    """The storage class, if any."""
    servers: dict[str, str] = {}
    prices: dict[str, PositiveFloat] = {}
    strict: bool = False
    updating: bool = False
    absolute: bool = False
    share: int = 1
    """How many gates the chance of a false failure is shared among."""
    shard: Shard | None = None
    unavailable: dict[str, str] = {}
    notes: list[str] = []
    finished: bool = False
    seconds: float = 0
    first_sample_seconds: float | None = None
    gates: list[GateRecord] = []

    def counts(self) -> Counter[str]:
        return Counter(gate.verdict for gate in self.gates)

    def conclusion(self) -> tuple[int, str]:
        """The exit code, and the reason for it."""
        counts = self.counts()
        if counts["fail"] or counts["error"]:
            return 1, "a gate failed" if counts["fail"] else "a gate could not be measured"
        if not self.finished:
            return 2, "the run did not finish"
        # A shard may hold few gates; `pgaio merge` asks this of the whole run.
        if not self.shard and (reason := self._too_little(counts)):
            return EXIT_TOO_LITTLE, f"too little was learned: {reason}"
        return 0, "no regression found"

    def _too_little(self, counts: Counter[str]) -> str | None:
        if not counts["pass"]:
            return "no gate was decided"
        compared = (
            gate.sides["reference"].samples for gate in self.gates if "reference" in gate.sides
        )
        if self.reference_requested and not any(compared):
            return "the reference build was not measured"
        # Counter gates are nearly always decided, and must not mask undecided timed ones.
        timed = [g for g in self.gates if g.kind != "counter" and g.verdict != "skipped"]
        for gates in (timed, [g for g in self.gates if g.verdict != "skipped"]):
            unclear = sum(gate.verdict == "inconclusive" for gate in gates)
            if unclear >= 3 and unclear > len(gates) / 4:
                return f"{unclear} of {len(gates)} gates were inconclusive"
        return None

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json() + "\n")


def read_record(path: Path) -> RunRecord:
    return read_model(path, RunRecord, version=FORMAT, limit_mb=LIMIT_MB)
