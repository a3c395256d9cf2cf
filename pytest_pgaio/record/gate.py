"""One gate's part of the run record: its evidence, and the decision that was drawn from it."""

import statistics
from typing import Annotated, Any, Literal, Self

from pydantic import (
    FailFast,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    computed_field,
    model_serializer,
    model_validator,
)

from ..system.files import Model
from .counts import Amount, Change, Counted, Outcome
from .gate_id import GateId
from .measures import Metric
from .patch import Step
from .sample import Sample

SUBJECT, CONTROL, REFERENCE = "subject", "control", "reference"
"""The names of a gate's variants. A comparison may give its variants any names."""
STORED = "stored"
COUNTER = "counter"
"""The kind of gate that counts on an ordinary server."""
REGRESS = "regress"
"""The kind and the family of the gates for PostgreSQL's own tests."""
SEARCH = "search"
STEAL, OTHERS = "CPU steal", "CPU used by other programs"
NOISY = 0.15
RUNNING = "no wait event"

Verdict = Literal["pass", "fail", "inconclusive", "skipped", "error"]
Basis = Literal["fixed", "build", "stored", "time", "elsewhere", "exact"]
"""What a figure is held to: a fixed bound, the reference build, a stored ratio, a stored time, the
ratios of other testbeds, or stored exact counts."""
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
    worker_waits: dict[str, float] = {}
    """The same for I/O workers, without the time that they were idle."""
    plan: str = ""


class Side(Model):
    """What one variant was and did."""

    label: str
    setup: str
    build: str | None = None
    """The digest of the build that the server was seen to run."""
    build_name: str | None = None
    settings: dict[str, str] = {}
    samples: Annotated[list[Sample], FailFast()] = []
    diagnosis: Diagnosis | None = None
    counts: dict[str, Amount] = {}
    """In a comparison, its exact measures."""
    plans: dict[str, str] = {}
    """In a comparison, the plan of each statement whose plans differ."""

    @property
    def cost(self) -> float | None:
        return statistics.median(s.cost for s in self.samples) if self.samples else None

    def medians(self, part: Literal["metrics", "phases"]) -> dict[str, float]:
        tables = [getattr(sample, part) for sample in self.samples]
        names = dict.fromkeys(name for table in tables for name in table)
        return {n: statistics.median(table[n] for table in tables if n in table) for n in names}

    def paired_with(self, other: "Side") -> list[tuple[float, float]]:
        """Both sides' costs in each round that had both."""
        theirs = {sample.round: sample.cost for sample in other.samples}
        return [(s.cost, theirs[s.round]) for s in self.samples if s.round in theirs]


class Check(Model):
    """One variant's cost over another's, against a bound. Without an outcome it is only shown."""

    kind: Basis
    measure: str = Metric.TIME
    variant: str = SUBJECT
    against: str | None
    """None where the other side is a stored time."""
    bound: PositiveFloat | None
    outcome: Outcome | None
    cleared: PositiveFloat | None = None
    """The wider bound that it passed, since the exact counts of its code were unchanged."""
    ratio: Estimate
    alpha: float
    more_pairs: int | None = None
    gain: bool = False
    """The variant was proven faster than the reference build."""
    plain: tuple[Figure, Figure] | None = None
    """The lowest and highest ratio, of too few rounds for an interval but a plain difference."""
    changes: list[Change] = []
    """In a comparison, the exact measures of the same two variants."""


class Acceptance(Model):
    """What --pgaio-accept says of a gate."""

    ratio: PositiveFloat | None = None
    """How many times worse any measure may be."""
    measures: dict[str, PositiveFloat] = {}
    """Or how many times worse each of these may be. The others stay at their bounds."""
    once: bool = False
    """It excuses one change of any size."""
    reason: str

    @classmethod
    def of(cls, limits: float | dict[str, float], reason: str) -> Self:
        if isinstance(limits, dict):
            return cls(measures=limits, reason=reason)
        return cls(ratio=limits, reason=reason)

    def limit(self, measure: str) -> float | None:
        return self.measures.get(measure, self.ratio)

    def covers(self, measure: str, times_worse: float | None) -> bool:
        return times_worse is not None and (self.once or times_worse <= (self.limit(measure) or 0))


class Finding(Model):
    """One thing that the evidence says, in the same form for every kind of gate."""

    basis: Basis
    outcome: Outcome | None
    """None where there was nothing to hold it to."""
    text: str
    measure: str = ""
    over_bound: bool = False
    """A count that passed has this if only some of its runs were."""
    times_worse: float | None = None
    """None if --pgaio-accept cannot excuse it."""
    cause: str = ""
    """The function or the measure to blame. Reports group failures by it."""
    needs_free_cores: bool = False
    """Its bound holds only on a machine that has a core to spare."""


class Fault(Model):
    """Why a gate was not measured, or not as it was meant to be."""

    kind: Literal["moot", "skipped", "undecided", "incapable", "error"]
    """Nothing to compare; cannot run here; did not do what it is about; the build under test cannot
    do what the reference can; anything else."""
    text: str


class CountedStatement(Model):
    """One statement of a test file, with its instructions on the reference and under test."""

    line: int
    text: str
    before: Amount
    after: Amount
    outcome: Outcome | None
    """None where it did not repeat."""


class Evidence(Model):
    """All that an experiment found. It holds no verdict."""

    sides: dict[str, Side] = {}
    first: list[str] = []
    """The side that ran first in each round."""
    checks: list[Check] = []
    counted: Counted | None = None
    """Its exact counts. Of a timed gate, they only explain."""
    spared: bool = False
    """A timed gate that runs no changed code, and whose counts are the same, needs one round."""
    statements: list[CountedStatement] = []
    """Of a test file. `counted` is then of the worst that failed, or else the sum of all."""
    findings: list[Finding] = []
    fault: Fault | None = None
    notes: list[str] = []
    gaps: list[str] = []
    """What went unchecked. --pgaio-strict fails on these."""
    blocking_gaps: list[str] = []
    """Those of the gaps that keep the run from being green."""
    stored_elsewhere: dict[str, Estimate] = {}
    """Ratios stored for other testbeds."""
    stored_ratio: Estimate | None = None
    stored_cost: Estimate | None = None
    noise: dict[str, float] = {}
    """Shares of the gate's time: CPU stolen by the host, used by others, and under pressure."""

    @model_validator(mode="after")
    def _has_its_sides(self) -> Self:
        needed = {name for c in self.checks for name in (c.variant, c.against) if name}
        if missing := needed - self.sides.keys():
            raise ValueError(f"a gate lacks its side {missing.pop()!r}")
        return self

    @property
    def busy(self) -> float:
        """The share of the CPU that other programs and guests took."""
        return min(1, self.noise.get(STEAL, 0) + self.noise.get(OTHERS, 0))

    @property
    def noisy(self) -> bool:
        return self.busy > NOISY


class Reason(Model):
    """One ground for a verdict. Reports put it into words."""

    code: Literal["found", "accepted", "busy", "elsewhere", "recorded", "unjudged", "strict"]
    text: str = ""
    detail: str = ""


class Recipe(Model):
    """A gate's workload, for a reader who does not have this tool."""

    text: str = ""
    sql: str = ""
    """Empty where the work is more than SQL, as in recovery."""
    megabytes: int = 0
    """Of its data set, roughly."""
    processes: list[str] = []
    """Those that were counted beside backends and I/O workers."""
    setup: str = ""
    work: str = ""
    """These two are scripts for psql."""


class GateRecord(Evidence):
    id: str
    name: str
    kind: str
    exact: bool = False
    verdict: Verdict
    reasons: list[Reason] = []
    message: str = ""
    acceptance: Acceptance | None = None
    """It is there whether or not it was needed."""
    rerun: str = ""
    recipe: Recipe | None = None
    """Only of a gate that did not pass."""
    steps: list[Step] = []
    """For a series of patches, those that moved its counts."""
    kept: list[str] = []
    """Under --pgaio-keep, the shell lines that start each side and connect to it."""
    parameters: dict[str, Any] = {}
    unit: str = "s"
    testbed: str = ""
    seconds: float = 0
    sampling_seconds: float = 0

    @model_validator(mode="before")
    @classmethod
    def _from_file(cls, data: Any) -> Any:
        if isinstance(data, dict):
            data = {key: value for key, value in data.items() if key != "counters"}
            data["counted"] = data.pop("observed", None) or data.get("counted")
        return data

    @model_serializer(mode="wrap")
    def _to_file(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Users' scripts expect instructions in `counted`, so other counts have another key."""
        data = dump(self)
        if self.kind == COUNTER:
            data["observed"], data["counted"] = data.get("counted"), None
        return data

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counters(self) -> list[dict[str, Any]]:
        """A counter gate's changes, in the form that users' scripts read."""
        outcomes = {"fail": "worse", "inconclusive": "unsteady"}
        return [
            {
                "name": change.measure,
                "expected": change.before,
                "seen": change.after,
                "outcome": "better" if change.gain else outcomes.get(change.outcome or "", "same"),
            }
            for change in (self.counted.changes if self.counted and self.kind == COUNTER else ())
        ]

    @property
    def accepted(self) -> bool:
        return any(reason.code == "accepted" for reason in self.reasons)

    @property
    def gate_id(self) -> GateId:
        subject = self.sides.get(SUBJECT)
        return GateId.parse(self.name, subject.setup if subject else "")
