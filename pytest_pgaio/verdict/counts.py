"""Judging one count of instructions and system calls against another, and saying what changed."""

from collections.abc import Sequence
from typing import Literal

from ..record.counts import Change, Counted, Counts, Mover
from . import blame

BOUND = 1.02
REPORTED = 0.005
RECORDED = 60
"""The run record keeps so many of a gate's functions."""
SYSTEM_CALL_BOUND = 1.05
SYSTEM_CALL_FLOOR = 8
"""So many more system calls are never a change. A short statement makes only a handful."""


def compare(old: Counts, new: Counts, bound: float | None = BOUND) -> list[Change]:
    """The change in instructions, and that in system calls.

    Nothing is judged without a bound, or across toolchains. A bound that is looser than that of
    the system calls holds for them too.
    """
    instructions = Change(
        measure="instructions", before=old.instructions, after=new.instructions, outcome=None
    )
    system_calls = Change(
        measure="system calls", before=old.system_calls, after=new.system_calls, outcome=None
    )
    if bound and old.toolchain == new.toolchain:
        instructions.outcome = _judge(
            instructions, old.more_instructions, new.more_instructions, bound, 0
        )
        system_calls.outcome = _judge(
            system_calls,
            old.more_system_calls,
            new.more_system_calls,
            max(bound, SYSTEM_CALL_BOUND),
            SYSTEM_CALL_FLOOR,
        )
    if _is_reported(instructions, 0):
        instructions.movers = blame.instruction_movers(old, new)
    if _is_reported(system_calls, SYSTEM_CALL_FLOOR):
        system_calls.movers = blame.system_call_movers(old, new)
    return [instructions, system_calls]


def counted(ours: Counts, theirs: Counts | None, against: str, bound: float | None) -> Counted:
    """The comparison for the run record. It keeps a call graph only where something changed."""
    result = Counted(subject=ours.trimmed(RECORDED), against=against, bound=bound)
    if not theirs:
        return result
    result.other, result.changes = theirs.trimmed(0), compare(theirs, ours, bound)
    if theirs.toolchain == ours.toolchain and any(change.movers for change in result.changes):
        moved = blame.instruction_changes(theirs, ours)
        largest = sorted(moved, key=lambda name: (-abs(moved[name]), name))[:RECORDED]
        result.moved = {name: moved[name] for name in largest}
        if ours.instructions < theirs.instructions and theirs.whole:
            result.other = theirs.trimmed(RECORDED, graph=True)
        else:
            result.subject = ours.trimmed(RECORDED, graph=True)
    return result


def toolchain_gap(old: Counts, new: Counts, against: str) -> str:
    before, after = old.toolchain.split("; "), new.toolchain.split("; ")
    theirs = "; ".join(part for part in before if part not in after)
    ours = "; ".join(part for part in after if part not in before)
    return (
        f"counts are not judged across toolchains, and the {against} counts are from {theirs} "
        f"while these are from {ours}"
    )


def further_movers(changes: Sequence[Change], told: int = 1) -> list[str]:
    """Those that `describe` leaves out."""
    return [f"{c.measure}: {describe_mover(mover)}" for c in changes for mover in c.movers[told:]]


def describe(change: Change, movers: int = 1) -> str:
    """Such as `+6.6% instructions: f +64,659, called from g (800 -> 1,600 calls)`."""
    if change.measure == "instructions":
        size = f"{change.after / change.before - 1:+.1%} instructions".replace("-0.0%", "+0.0%")
    else:
        size = f"{change.before:,} -> {change.after:,} system calls"
    named = "; ".join(map(describe_mover, change.movers[:movers]))
    return f"{size}: {named}" if named else size


def describe_mover(mover: Mover) -> str:
    text = f"{mover.function} {mover.change:+,}"
    if not mover.callers:
        return text
    known = [times for times in (mover.calls_before, mover.calls_after) if times is not None]
    calls = " -> ".join(f"{times:,}" for times in dict.fromkeys(known))
    calls += " call" if calls == "1" else " calls"
    return " under ".join([f"{text}, called from {mover.callers[0]} ({calls})", *mover.callers[1:]])


def _judge(
    change: Change, more_before: int, more_after: int, bound: float, floor: int
) -> Literal["pass", "fail", "inconclusive"]:
    """Where runs differ, the verdict must hold for any run of one side and any of the other."""

    def over(before: int, after: int) -> bool:
        return after > before * bound and after - before > floor

    if over(change.before + more_before, change.after):
        return "fail"
    return "inconclusive" if over(change.before, change.after + more_after) else "pass"


def _is_reported(change: Change, floor: int) -> bool:
    size = abs(change.after - change.before)
    return change.outcome == "fail" or (size >= REPORTED * change.before and size > floor)
