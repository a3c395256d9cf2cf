"""What probes counted in a workload, and how two such counts differ."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from ..system.files import Model
from .measures import Metric, measure_of

Count = Annotated[int, Field(ge=0, le=10**18)]
Amount = Count | Annotated[float, Field(ge=0, le=1e18)]
Call = Annotated[str, Field(pattern=r"^\S+ \S+$")]
"""A caller, a space and a callee."""
Outcome = Literal["pass", "fail", "inconclusive"]

_DOCUMENTED_KEYS = {
    "instructions": ("totals", Metric.INSTRUCTIONS),
    "system_calls": ("totals", Metric.SYSTEM_CALLS),
    "functions": ("parts", Metric.INSTRUCTIONS),
}
"""Users' scripts read these keys, so in files they stand outside the tables that they belong to."""


class Counts(Model):
    """Every table goes by the name of a measure."""

    toolchain: str = ""
    """Counts can be compared only where this is the same. Empty if it does not matter."""
    totals: dict[str, Amount] = {}
    ranges: dict[str, tuple[Amount, Amount]] = {}
    """The lowest and the highest total, where several runs differed."""
    parts: dict[str, dict[str, Count]] = {}
    """What each function itself, or each allocation, adds to a total."""
    calls: dict[Call, Count] = {}
    """How often each call was made."""
    within: dict[str, dict[Call, Count]] = {}
    """What each call cost, with all further calls."""
    whole: bool = True
    """False once the smaller parts and calls have been left out."""

    @model_validator(mode="before")
    @classmethod
    def _from_file(cls, data: Any) -> Any:
        for key, (table, name) in reversed(_DOCUMENTED_KEYS.items()):
            if isinstance(data, dict) and key in data and isinstance(data.get(table, {}), dict):
                data = dict(data)
                data[table] = {name: data.pop(key), **data.get(table, {})}
        return data

    @model_serializer(mode="wrap")
    def _to_file(self, dump: SerializerFunctionWrapHandler) -> Any:
        data = dump(self)
        for key, (table, name) in _DOCUMENTED_KEYS.items():
            if name in data.get(table, {}):
                data[key] = data[table].pop(name)
        return data

    def repeated(self, name: str) -> bool:
        return name not in self.ranges or measure_of(name).repeats(*self.ranges[name])

    def calls_of(self, function: str) -> tuple[int, int]:
        """How often it was called, and how many instructions that took in all."""
        calls = [call for call in self.calls if call.endswith(f" {function}")]
        costs = self.within.get(Metric.INSTRUCTIONS, {})
        return sum(self.calls[call] for call in calls), sum(costs.get(call, 0) for call in calls)

    def steady(self) -> "Counts":
        """Only the measures that repeated, which are all that may be stored or followed."""
        totals = {name: total for name, total in self.totals.items() if self.repeated(name)}
        parts = {name: table for name, table in self.parts.items() if name in totals}
        return self.model_copy(update={"totals": totals, "parts": parts, "ranges": {}})

    def trimmed(self, most: int, *, graph: bool = False) -> "Counts":
        """The largest parts with their main callers, and with `graph` all that can be drawn."""
        parts = {name: _largest(table, most) for name, table in self.parts.items()}
        costs = self.within.get(Metric.INSTRUCTIONS, {})
        main = {call.split()[1]: call for call in sorted(costs, key=costs.__getitem__)}
        kept = {main[part] for table in parts.values() for part in table if part in main}
        if graph:
            least = self.totals.get(Metric.INSTRUCTIONS, 0) / 500
            kept |= {call for call, cost in costs.items() if cost >= least}

        def only_kept(table: Mapping[str, int]) -> dict[str, int]:
            return {call: table[call] for call in sorted(kept) if table.get(call)}

        within = {name: only_kept(table) for name, table in self.within.items()}
        changes = {"parts": parts, "calls": only_kept(self.calls), "within": within}
        return self.model_copy(update={**changes, "whole": self.whole and not parts})


def _largest(table: Mapping[str, int], most: int) -> dict[str, int]:
    return dict(sorted(table.items(), key=lambda item: -item[1])[:most])


class Culprit(Model):
    """A function, or an allocation, whose own part of a total changed."""

    function: str
    change: int
    callers: list[str] = []
    """The caller that accounts for most of it, and on upwards to where the change began."""
    calls_before: Count | None = None
    """From the first of `callers`. None where the other side did not keep that figure."""
    calls_after: Count | None = None


class Change(Model):
    """One exact measure on two sides."""

    measure: str
    before: Amount
    after: Amount
    outcome: Outcome | None
    """None where it is only shown, and inconclusive where it did not repeat."""
    reported: bool = False
    """Whether it is large enough to speak of."""
    gain: bool = False
    over_bound: bool = False
    """It failed, or its typical run is over the bound."""
    worst: Amount | None = None
    """Its worst run, where that is over the bound and the typical one is not."""
    bad_runs: tuple[int, int] | None = None
    """So many runs of so many, where only some were over the bound."""
    other_bad_runs: int = 0
    """How many of the other side's own runs were, too."""
    movers: list[Culprit] = []
    """The largest first. Empty unless it is reported."""
    line: str = ""
    """The changed line that added the most, as `file.c:123`."""


class Counted(Model):
    """The counts of a gate's subject, and how they differ from another side's."""

    subject: Counts
    other: Counts | None = None
    against: str = ""
    """The other side's name, or `stored`."""
    bound: float | None = None
    """The bound on instructions."""
    changes: list[Change] = []
    moved: dict[str, int] = {}
    """Where something changed, the functions whose own instructions changed most."""
