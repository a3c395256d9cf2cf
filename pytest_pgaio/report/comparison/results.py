"""What both layouts of a comparison say about a cell, a variant and a ratio."""

from collections.abc import Iterator
from typing import NamedTuple

from ...record.comparison import DATA_MB, CellInfo, Comparison, listed
from ...record.gate import Check, GateRecord
from ...record.measures import Metric
from ...verdict import wording
from ...verdict.precision import Finding, Interval
from ..document import Style
from ..facts import counted

CACHE_STATES = {
    "hot": "in shared buffers",
    "mixed": "half in shared buffers",
    "cached": "in the page cache",
    "cold": "cold",
}
_STYLES: dict[Finding, Style] = {"faster": "good", "slower": "bad"}


class Result(NamedTuple):
    """One ratio of a cell."""

    gate: GateRecord
    check: Check
    comparison: Comparison

    @property
    def ours(self) -> str:
        return label(self.gate, self.comparison, self.check.variant)

    @property
    def theirs(self) -> str:
        return label(self.gate, self.comparison, self.check.against or "")

    @property
    def pair(self) -> str:
        return f"{self.ours} against {self.theirs}"

    @property
    def finding(self) -> Finding:
        ratio = self.check.ratio
        if self.check.plain:
            return "slower" if ratio.value > 1 else "faster"
        ends = Interval(ratio.value, ratio.low, ratio.high or float("inf"))
        return ends.finding(self.comparison.precision)

    @property
    def style(self) -> Style:
        return _STYLES.get(self.finding, "")

    @property
    def text(self) -> str:
        return wording.check_change(self.check, self.comparison.precision)

    def beside(self, base: str) -> str:
        """For a column that is headed `against BASE`."""
        return self.text if self.theirs == base else f"against {self.theirs}: {self.text}"


def results(gate: GateRecord, comparison: Comparison, measure: str = Metric.TIME) -> list[Result]:
    return [Result(gate, check, comparison) for check in gate.checks if check.measure == measure]


def other_measures(gate: GateRecord) -> list[str]:
    """Those that have an interval beside the time."""
    return list(dict.fromkeys(c.measure for c in gate.checks if c.measure != Metric.TIME))


def cell_of(gate: GateRecord, comparison: Comparison) -> CellInfo:
    return comparison.cells.get(gate.name) or CellInfo(workload=gate.name)


def label(gate: GateRecord, comparison: Comparison, name: str) -> str:
    """A variant goes by its build where nothing else tells it from the others of its cell."""
    alike = len({comparison.contenders[side].cell for side in gate.sides}) == 1
    member = comparison.contenders[name]
    return ", ".join(filter(None, [member.build, listed(member.own)])) if alike else name


def compared(gate: GateRecord, comparison: Comparison) -> str:
    """What the variants of a cell differ in, such as `method, work_mem`."""
    members = [comparison.contenders[name] for name in gate.sides]
    if len(comparison.builds) > 1:
        return ", ".join(["build", *dict.fromkeys(name for each in members for name in each.own)])
    methods = ["method"] if len({member.setup for member in members}) > 1 else []
    return ", ".join([*methods, *members[0].settings])


def cost_name(gate: GateRecord) -> str:
    if gate.parameters.get("rate"):
        return "latency"
    return "time" if gate.unit == "s" else "throughput"


def size_of(ratio: float, digits: int = 0) -> str:
    """Such as `+12%`, or past 2x `16x`."""
    if ratio > 2:
        return f"{ratio:.2g}x" if ratio < 10 else f"{ratio:,.0f}x"
    return f"{round(100 * (ratio - 1), digits) or 0:+.{digits}f}%"


def title(name: str, gates: list[GateRecord]) -> str:
    """With all that these cells have in common."""
    first, *others = (list(_traits(gate)) for gate in gates)
    traits = [trait for trait in first if all(trait in theirs for theirs in others)]
    if rounds := [check.ratio.pairs for gate in gates for check in gate.checks]:
        most = counted(max(rounds), "round")
        traits.append(most if min(rounds) == max(rounds) else f"{min(rounds)} to {most}")
    return f"{name}: {', '.join(traits)}" if traits else name


def _traits(gate: GateRecord) -> Iterator[str]:
    parameters = gate.parameters
    if megabytes := parameters.get(DATA_MB):
        yield f"{megabytes:,} MB"
    if cache := parameters.get("cache"):
        yield CACHE_STATES.get(cache, cache)
    if clients := parameters.get("clients"):
        yield counted(clients, "client")
    if rate := parameters.get("rate"):
        yield f"at {rate:,.12g} tps"
    if mode := parameters.get("mode"):
        yield mode
    if (seconds := parameters.get("duration")) and not parameters.get("transactions"):
        yield f"{seconds} s a sample"
