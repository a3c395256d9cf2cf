"""How figures and checks are worded, in failure messages and in every report."""

import math

from ..record.gate import REFERENCE, SUBJECT, Check, CounterCheck, Estimate, Evidence
from ..record.sample import Metric
from .precision import Interval

RECORD_WITH = "; record one with: "
"""Stands between a missing baseline and the command for it, which reports give only once."""
MEDIANS_DIFFER = (
    "the ratio compares the sides round by round, so under noise it differs from that of the "
    "medians"
)


def seconds(value: float) -> str:
    if value >= 1:
        return f"{figure(value)} s"
    return f"{figure(value * 1e3)} ms" if value >= 1e-4 else f"{figure(value * 1e6)} us"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def amount(cost: float | None, unit: str) -> str:
    if cost is None:
        return ""
    return seconds(cost) if unit == "s" else f"{figure(1 / cost)} {unit}"


def interval(ratio: Estimate) -> str:
    if ratio.high is None:
        return "too few pairs for an interval"
    return f"{ratio.low:.2f} to {ratio.high:.2f}"


def change(ratio: float, low: float, high: float | None, precision: float = 0.02) -> str:
    """A ratio of costs, such as `24% faster (22 to 26%)`. The ends are rounded outward."""
    if high is None or high == math.inf:
        return "not settled (few rounds)"
    finding = Interval(ratio, low, high).finding(precision)
    if finding == "within":
        return f"within {100 * precision:g}%"
    value, low, high = (round(100 * (end - 1), 9) for end in (ratio, low, high))
    if finding == "unsettled":
        return f"not settled ({math.floor(low):+} to {math.ceil(high):+}%)"
    if finding == "faster":
        value, low, high = -value, -high, -low
    digits = 1 if high < 10 or low < 1 else 0
    scale = 10**digits
    low, high = math.floor(low * scale) / scale, math.ceil(high * scale) / scale
    return f"{value:.{digits}f}% {finding} ({low:.{digits}f} to {high:.{digits}f}%)"


def other_side(gate: Evidence, check: Check) -> str:
    return gate.sides[check.against].label if check.against else "stored time"


def side_name(gate: Evidence, side: str) -> str:
    """`side` may also be a word for what stands in for one, such as `stored`."""
    return gate.sides[side].label if side in gate.sides else side


def headings(gate: Evidence, against: str) -> list[str]:
    """Columns for the subject and another side. They name that in which the two differ."""
    ours = gate.sides[SUBJECT]
    if against == REFERENCE or against not in gate.sides:
        return [ours.build_name or "under test", side_name(gate, against)]
    return [ours.label, side_name(gate, against)]


def check_sentence(gate: Evidence, check: Check) -> str:
    """Such as `1.48x sync (1.39 to 1.57), bound 1.30x`."""
    text = f"{check.ratio.value:.2f}x {other_side(gate, check)} ({interval(check.ratio)})"
    if check.bound:
        text += f", bound {check.bound:.2f}x"
    if check.kind in ("stored", "outdated") and gate.stored_ratio:
        text += f" from the stored {gate.stored_ratio.value:.2f}x"
    return text


def counter(name: str, value: float) -> str:
    if name == Metric.READ_SIZE:
        return f"{figure(value / 1024)} kB"
    return f"{value:.2f}" if name == Metric.WORKER_SHARE else figure(value)


def counter_change(name: str, before: float, after: float) -> str:
    """Such as `reads 1,028 -> 16,394` or `128 kB -> 8 kB a read`."""
    change = f"{counter(name, before)} -> {counter(name, after)}"
    return f"{change} a read" if name == Metric.READ_SIZE else f"{name} {change}"


def counter_sentence(checks: list[CounterCheck], outcome: str) -> str:
    changed = (check for check in checks if check.outcome == outcome)
    return "; ".join(counter_change(check.name, check.expected, check.seen) for check in changed)
