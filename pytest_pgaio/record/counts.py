"""What callgrind counted in one run of a workload, and how two such counts differ."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PlainSerializer

from ..system.files import Model

Count = Annotated[int, Field(ge=0, le=10**18)]


class Call(NamedTuple):
    """All calls from one function to another. The costs include those of further calls."""

    caller: str
    callee: str
    times: Count
    instructions: Count
    system_calls: Count


def _words(value: Any) -> Any:
    return value.split(" ") if isinstance(value, str) else value


# One line of a baseline file for each, where a list would take seven.
StoredCall = Annotated[
    Call, BeforeValidator(_words), PlainSerializer(lambda call: " ".join(map(str, call)))
]


class Counts(Model):
    toolchain: str
    """Counts can be compared only where this is the same."""
    instructions: Annotated[Count, Field(gt=0)]
    system_calls: Count
    """Those that do work, as opposed to waiting or reading the clock."""
    more_instructions: Count = 0
    more_system_calls: Count = 0
    """What the dearest of several runs took beyond the cheapest, which is the one described."""
    functions: dict[str, Count] = {}
    """The instructions of each function itself."""
    system_calls_in: dict[str, Count] = {}
    calls: list[StoredCall] = []
    whole: bool = True
    """False once the smaller functions and calls have been left out."""

    def trimmed(self, functions: int, *, graph: bool = False) -> "Counts":
        """The dearest functions with their main callers, and with `graph` all that can be drawn."""
        dearest = sorted(self.functions, key=lambda name: -self.functions[name])[:functions]
        by_cost = sorted(self.calls, key=lambda call: call.instructions)
        main = {call.callee: call for call in by_cost}
        kept = {main[name] for name in (*dearest, *self.system_calls_in) if name in main}
        if graph:
            kept |= {call for call in self.calls if call.instructions >= self.instructions / 500}
        changes = {
            "functions": {name: self.functions[name] for name in dearest},
            "calls": sorted(kept),
            "whole": False,
        }
        return self.model_copy(update=changes)


class Mover(Model):
    """A function whose own count changed."""

    function: str
    change: int
    callers: list[str] = []
    """The caller that accounts for most of it, and on upwards to where the change began."""
    calls_before: Count | None = None
    """From the first of `callers`. None where the other side did not keep that figure."""
    calls_after: Count | None = None


class Change(Model):
    """One measure on two sides."""

    measure: Literal["instructions", "system calls"]
    before: Count
    after: Count
    outcome: Literal["pass", "fail", "inconclusive"] | None
    """None where it is only shown."""
    movers: list[Mover] = []
    """The largest first. Empty where the change is too small to report."""


class Counted(Model):
    """An instruction gate's evidence, or a closer look at a timed gate."""

    subject: Counts
    other: Counts | None = None
    against: str = ""
    """What reports call the other side."""
    bound: float | None = None
    accepted: bool = False
    """Whether --pgaio-accept named the gate, whatever it found."""
    changes: list[Change] = []
    moved: dict[str, int] = {}
    """Where something changed, the functions whose own instructions changed most."""
