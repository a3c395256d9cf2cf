"""How figures and checks are worded, in failure messages and in every report."""

import math
from collections.abc import Callable, Sequence

from ..record.counts import Change, Culprit
from ..record.gate import REFERENCE, SUBJECT, Check, Estimate, Evidence, Reason
from ..record.measures import Metric, measure_of
from .precision import Interval

RECORD_WITH = "; record one with: "
"""Stands between a missing baseline and the command for it, which reports give only once."""
MEDIANS_DIFFER = (
    "the ratio compares the sides round by round, so under noise it differs from that of the "
    "medians"
)


_REASONS = {
    "found": "{text}",
    "accepted": "accepted: {text}, because: {detail}",
    "busy": "{text}, but the machine was too busy to be held to {detail}",
    "elsewhere": "{text}, which is twice the worst that is stored for any testbed; "
    "check it with --pgaio-reference, or record this machine's own baselines",
    "recorded": "recorded {text}",
    "unjudged": "{text}, not judged: {detail}",
    "strict": "--pgaio-strict fails it: {text}",
}


def message(reasons: Sequence[Reason]) -> str:
    """The command that records baselines is left to the run's warnings, which give it once."""
    alike: dict[tuple[str, str], dict[str, None]] = {}
    for reason in reasons:
        alike.setdefault((reason.code, reason.detail), {})[reason.text] = None
    texts = (
        _REASONS[code].format(text="; ".join(filter(None, found)), detail=detail)
        for (code, detail), found in alike.items()
    )
    parts = (text.partition(RECORD_WITH)[0].strip(", :") for text in texts)
    return "; ".join(dict.fromkeys(filter(None, parts)))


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


def speed_change(ratio: float, low: float, high: float | None, precision: float = 0.02) -> str:
    """A ratio of costs, as `24% faster (22 to 26%)` or past 2x as a factor. Ends round outward."""
    if high is None or high == math.inf:
        return "not settled (few rounds)"
    finding = Interval(ratio, low, high).finding(precision)
    if finding == "within":
        return f"within {100 * precision:g}%"
    if finding == "unsettled" and high > 2:
        return f"not settled ({_rounded(low, math.floor)} to {_rounded(high, math.ceil)}x the time)"
    if finding != "unsettled" and not 0.5 <= ratio <= 2:
        return _by_a_factor(ratio, low, high)
    middle, low, high = (round(100 * (end - 1), 9) for end in (ratio, low, high))
    if finding == "unsettled":
        return f"not settled ({math.floor(low):+} to {math.ceil(high):+}%)"
    if finding == "faster":
        middle, low, high = -middle, -high, -low
    digits = 1 if high < 10 or low < 1 else 0
    scale = 10**digits
    low, high = math.floor(low * scale) / scale, math.ceil(high * scale) / scale
    return f"{middle:.{digits}f}% {finding} ({low:.{digits}f} to {high:.{digits}f}%)"


def plain_change(ratio: float, low: float, high: float, rounds: int) -> str:
    """Such as `99x faster (92 to 110x in 3 rounds)`."""
    return _by_a_factor(ratio, low, high, f" in {rounds} rounds")


def _by_a_factor(ratio: float, low: float, high: float, basis: str = "") -> str:
    word = "slower" if ratio > 1 else "faster"
    if ratio < 1:
        ratio, low, high = 1 / ratio, 1 / high, 1 / low
    ends = f"{_rounded(low, math.floor)} to {_rounded(high, math.ceil)}x"
    return f"{_rounded(ratio, round)}x {word} ({ends}{basis})"


def _rounded(factor: float, how: Callable[[float], int]) -> str:
    digits = 0 if factor >= 10 else 1 if factor >= 1.1 else 2
    return f"{how(round(factor * 10**digits, 9)) / 10**digits:,.{digits}f}"


def check_change(check: Check, precision: float) -> str:
    """What a comparison says of one of its ratios."""
    ratio = check.ratio
    if check.plain:
        return plain_change(ratio.value, *check.plain, ratio.pairs)
    return speed_change(ratio.value, ratio.low, ratio.high, precision)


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
    if check.measure != Metric.TIME:
        text = f"{label(check.measure)} {text}"
    if check.cleared:
        text += f", cleared {check.cleared:.2f}x as its counts are unchanged"
    elif check.bound:
        text += f", bound {check.bound:.2f}x"
    if check.kind == "stored" and gate.stored_ratio:
        text += f" from the stored {gate.stored_ratio.value:.2f}x"
    return text


def label(measure: str) -> str:
    return measure_of(measure).label


def value(measure: str, number: float) -> str:
    unit = measure_of(measure).unit
    if unit == "bytes":
        return _size(number)
    if unit == "milliseconds":
        return seconds(number / 1e3)
    return f"{number:.2f}" if unit == "share" else figure(number)


def before_and_after(measure: str, before: float, after: float) -> str:
    """Such as `reads 1,028 -> 16,394`, `128 kB -> 8 kB a read` or `+6.6% instructions`."""
    if measure == Metric.INSTRUCTIONS and before:
        return f"{after / before - 1:+.1%} instructions".replace("-0.0%", "+0.0%")
    both = f"{value(measure, before)} -> {value(measure, after)}"
    if measure.startswith("bytes a "):
        return f"{both} {measure.removeprefix('bytes ')}"
    return f"{label(measure)} {both}"


def change_sentence(change: Change, culprits: int = 1) -> str:
    """Such as `+6.6% instructions: f +64,659, called from g (800 -> 1,600 calls)`."""
    after = change.after if change.worst is None else change.worst
    text = before_and_after(change.measure, change.before, after)
    if change.bad_runs:
        bad, runs = change.bad_runs
        text += f" in {bad} run{'s' if bad > 1 else ''} of {runs}"
    elif change.worst is not None:
        text += " in some runs"
    if change.other_bad_runs:
        text += f", and in {change.other_bad_runs} of the other side's"
    if named := [culprit_sentence(change.measure, one) for one in change.movers[:culprits]]:
        text += f": {'; '.join(named)}"
    return f"{text}; of the changed lines, most at {change.line}" if change.line else text


def brief_change(change: Change) -> str:
    """Without the callers, such as `system calls 411 -> 496: kill +85`."""
    movers = [culprit.model_copy(update={"callers": []}) for culprit in change.movers]
    return change_sentence(change.model_copy(update={"movers": movers}))


def culprit_sentence(measure: str, culprit: Culprit) -> str:
    sign = "+" if culprit.change > 0 else "-"
    text = f"{culprit.function} {sign}{value(measure, abs(culprit.change))}"
    if not culprit.callers:
        return text
    known = [times for times in (culprit.calls_before, culprit.calls_after) if times is not None]
    calls = " -> ".join(f"{times:,}" for times in dict.fromkeys(known))
    calls += " call" if calls == "1" else " calls"
    first, *further = culprit.callers
    return " under ".join([f"{text}, called from {first} ({calls})", *further])


def toolchain_gap(old: str, new: str, against: str) -> str:
    before, after = old.split("; "), new.split("; ")
    theirs = "; ".join(part for part in before if part not in after) or old
    ours = "; ".join(part for part in after if part not in before)
    return (
        f"counts are not judged across toolchains; the {against} counts are from {theirs} "
        f"while these are from {ours}"
    )


def _size(count: float) -> str:
    for unit, size in (("MB", 2**20), ("kB", 2**10)):
        if count >= size:
            return f"{figure(count / size)} {unit}"
    return f"{figure(count)} B"
