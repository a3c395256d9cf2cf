"""The few keys of a run record that a history needs, which are the same in every format.

A history may have thousands of records of a megabyte each. msgspec passes over the other keys
without building them, which makes it several times as fast as the reader of whole records.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from ..record.build import BuildInfo
from ..record.counts import Counts
from ..record.run import FORMAT, LIMIT_MB, read_record
from ..system.errors import PgaioError
from ..system.files import read_text

FIRST_RELEASE = "0.1.0"

Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[float, Meta(ge=0)]


class Sample(Struct):
    cost: Positive


class Side(Struct):
    label: str
    build: str | None = None
    samples: list[Sample] = []


class Estimate(Struct):
    value: Positive
    low: float
    high: Positive | None


class Check(Struct):
    against: str | None
    bound: Positive | None
    ratio: Estimate


class Totals(Struct):
    toolchain: str
    instructions: Positive
    system_calls: Count


class Counted(Struct):
    subject: Totals
    bound: Positive | None = None


class Gate(Struct):
    name: str
    kind: str = "timed"
    testbed: str = ""
    unit: str = "s"
    parameters: dict[str, Any] = {}
    sides: dict[str, Side] = {}
    checks: list[Check] = []
    steady_counters: dict[str, Count] = {}
    counted: Counted | None = None
    noise: dict[str, float] = {}
    notes: list[str] = []


class Machine(Struct):
    testbed: str


class Options(Struct, rename=lambda name: f"--pgaio-{name.replace('_', '-')}"):
    accept: dict[str, str] = {}
    build_bound: dict[str, Positive] = {}
    stored_bound: dict[str, Positive] = {}
    size: dict[str, float | list[float]] = {}
    set: dict[str, str] = {}


class Outline(Struct):
    format: Annotated[int, Meta(ge=1, le=FORMAT)]
    started: datetime
    profile: str
    machine: Machine
    subject: BuildInfo
    tool: str = FIRST_RELEASE
    options: Options = field(default_factory=Options)
    servers: dict[str, str] = {}
    comparison: Any = None
    gates: list[Gate] = []


class _UnreadGate(Struct):
    name: str
    counted: dict[str, msgspec.Raw] | None = None


class _UnreadGates(Struct):
    gates: list[_UnreadGate]


def read_outline(path: Path) -> Outline:
    with _naming_the_damage(path):
        outline = msgspec.json.decode(
            read_text(path, LIMIT_MB),
            type=Outline,
            dec_hook=lambda _, value: BuildInfo.model_validate(value),
        )
    if outline.comparison:
        raise PgaioError(
            f"{path} is from `pgaio compare`, and holds no gates; expected one from --pgaio-json"
        )
    return outline


def read_counts(path: Path, name: str) -> Counts:
    """One gate's counts by function. Only the records at the ends of a change are asked."""
    with _naming_the_damage(path):
        gates = msgspec.json.decode(read_text(path, LIMIT_MB), type=_UnreadGates).gates
        counted = {gate.name: gate.counted for gate in gates if gate.counted}
        return Counts.model_validate_json(bytes(counted[name]["subject"]))


@contextmanager
def _naming_the_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        read_record(path)  # The reader of whole records has the better words.
        raise PgaioError(f"{path} is damaged: {' '.join(str(error).split())[:200]}") from None
