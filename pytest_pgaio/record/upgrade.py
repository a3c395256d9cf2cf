"""Bringing files of earlier formats up to today's, before they are validated.

No other module knows of an earlier format. A damaged file is passed on as far as it got, and
validation then names the damage.
"""

import re
import shlex
from contextlib import suppress
from typing import Any

from .gate_id import for_gate
from .measures import ALLOCATOR, MEASURES, discounts, measure_of

Data = dict[str, Any]
DAMAGE = (AttributeError, IndexError, KeyError, TypeError, ValueError)
_FIRST_RELEASE = "0.1.0"
_PAGE_FAULTS = ", timed with page faults"
"""Format 1 also timed the first use of each shared buffer, which makes it another testbed."""
_WHOLE_SEARCHES = "; long hash searches counted in full"
"""Such a count stays as it was taken, and cannot be compared with today's."""
_OLD_COUNTER = "; the counter of 0.3 or earlier"
_PATHS = (
    *("Statement", "Writing", "Read", "Write", "CreateDatabase", "Connect", "TwoSessions"),
    *("OnlyWideCached", "Checkpoint", "DirtyEviction", "Recovery", "Standby"),
)
_ACCEPTED = re.compile(r"accepted: .*?, because: (.*)", re.DOTALL)
_OUTCOMES = {"same": "pass", "better": "pass", "worse": "fail", "unsteady": "inconclusive"}


def upgrade_record(data: Data) -> Data:
    if data["format"] not in (1, 2, 3):
        return data
    with suppress(*DAMAGE):
        for step in (_record_to_2, _record_to_3, _record_to_4)[data["format"] - 1 :]:
            step(data)
    return data | {"format": 4}


def upgrade_baselines(data: Data) -> Data:
    """Format 2 only added keys to format 1."""
    if data["format"] not in (1, 2, 3):
        return data
    with suppress(*DAMAGE):
        if data["format"] < 3:
            _baselines_to_3(data)
        for entry in data.get("gates", []):
            for counts in entry.get("counts", []):
                _counts_to_4(counts, entry)
    return data | {"format": 4}


def _baselines_to_3(data: Data) -> None:
    for build in data.get("builds", []):
        build["programs_only"] = build["origin"] != "conda-forge"
    for entry in data.get("gates", []):
        entry["counters"] = entry.get("counters") or {}
        for counts in entry.get("counts", []):
            _counts_to_3(counts)
        entry["testbeds"] = {
            name if timing.pop("prefaulted", False) else name + _PAGE_FAULTS: timing
            for name, timing in entry.get("testbeds", {}).items()
        }


def _record_to_2(data: Data) -> None:
    data["tool"] = _FIRST_RELEASE
    data["options"] = _options_in(str(data["command"]))
    for gate in data.get("gates", []):
        gate.setdefault("verdict", "error")
        gate["exact"] = gate.setdefault("kind", "timed") == "counter"
        for side in gate.get("sides", {}).values():
            for number, sample in enumerate(side.get("samples", []), 1):
                sample["round"] = number
        gate["findings"] = [
            {
                "basis": check["kind"],
                "outcome": check["outcome"],
                "text": gate.get("message", ""),
                "over_bound": check["ratio"]["value"] > check["bound"],
            }
            for check in gate.get("checks", [])
            if check["outcome"]
        ]
        for match in filter(None, map(_ACCEPTED.fullmatch, gate.get("notes", []))):
            gate["acceptance"] = {"ratio": None, "reason": match[1]}


def _options_in(command: str) -> Data:
    """Format 1 kept settings and sizes only as words of the command."""
    options: Data = {}
    with suppress(ValueError):
        for word in shlex.split(command):
            flag, _, pair = word.partition("=")
            if flag in ("--pgaio-set", "--pgaio-size"):
                name, _, value = pair.partition("=")
                options.setdefault(flag, {})[name] = value
    return options


def _record_to_3(data: Data) -> None:
    reasons = data.get("options", {}).get("--pgaio-accept", {})
    for gate in data.get("gates", []):
        if reason := for_gate(reasons, gate["name"]):
            gate["acceptance"] = {"ratio": None, "reason": reason}
        if data.get("tool") == _FIRST_RELEASE and not gate.get("exact"):
            gate["testbed"] = (gate.get("testbed") or data["machine"]["testbed"]) + _PAGE_FAULTS
        if gate.get("counted"):
            _counted_to_3(gate["counted"])
        _counters_to_3(gate)
        _outdated_to_3(gate)
        for finding in gate.get("findings", []):
            if finding.pop("acceptable", False) and finding["outcome"] != "pass":
                finding["times_worse"] = max(_unmet(gate).values(), default=1)
        for side in gate.get("sides", {}).values() if data.get("comparison") else ():
            side["counts"] = (side.pop("diagnosis", None) or {}).get("counters", {})


def _record_to_4(data: Data) -> None:
    for gate in data.get("gates", []):
        gate["blocking_gaps"] = gate.pop("missed", [])
        counted = gate.get("counted") or {}
        for counts in filter(None, (counted.get("subject"), counted.get("other"))):
            _counts_to_4(counts, gate)
        if (acceptance := gate.get("acceptance")) and not acceptance["ratio"]:
            acceptance["once"] = True
        findings = gate.get("findings", [])
        unmet = [one for one in findings if one.get("times_worse") and one["outcome"] != "pass"]
        if len(unmet) == len(measures := _unmet(gate)):
            for finding, (name, times) in zip(unmet, measures.items(), strict=True):
                finding |= {"measure": name, "times_worse": times}


def _counts_to_4(counts: Data, gate: Data) -> None:
    """Paths are now rehearsed, writes logged as for a replica, and malloc charged by the call."""
    if "instructions" not in counts:
        return
    own = counts.get("functions", {})
    allocating = sum(cost for name, cost in own.items() if ALLOCATOR.fullmatch(name))
    is_path = gate.get("parameters", {}).get("workload") in _PATHS
    wrote = counts.get("totals", {}).get("WAL writes")
    if is_path or wrote or allocating > counts["instructions"] / 200:
        counts["toolchain"] = counts.get("toolchain", "") + _OLD_COUNTER


def _unmet(gate: Data) -> dict[str, float]:
    """How many times worse each measure is that did not pass, in the order of the findings."""
    if not gate.get("exact"):
        failed = (check for check in gate.get("checks", []) if check["outcome"] == "fail")
        return {check.get("measure", "time"): check["ratio"]["value"] for check in failed}
    found = {}
    for change in (gate.get("observed") or gate.get("counted") or {}).get("changes", []):
        measure, ends = measure_of(change["measure"]), (change["before"], change["after"])
        if change["outcome"] == "fail" or (
            change["outcome"] == "inconclusive" and measure.is_worse(*ends)
        ):
            found[change["measure"]] = measure.times_worse(*ends)
    return found


def _counted_to_3(counted: Data) -> None:
    counted.pop("accepted", None)
    for counts in filter(None, (counted["subject"], counted.get("other"))):
        _counts_to_3(counts)
    for change in counted.get("changes", []):
        change["reported"] = bool(change.get("movers"))
        fell = change["after"] < change["before"]
        change["gain"] = change["reported"] and fell and change["outcome"] == "pass"


def _counts_to_3(counts: Data) -> None:
    if discounts(counts.get("functions", {})):
        counts["toolchain"] += _WHOLE_SEARCHES
    counts["parts"] = {"system calls": counts.pop("system_calls_in", {})}
    counts["ranges"] = {
        key.replace("_", " "): (counts[key], counts[key] + more)
        for key in ("instructions", "system_calls")
        if (more := counts.pop(f"more_{key}", 0))
    }
    rows = [line.rsplit(" ", 3) for line in counts.get("calls", [])]
    counts["calls"] = {row[0]: int(row[1]) for row in rows}
    counts["within"] = {
        "instructions": {row[0]: int(row[2]) for row in rows},
        "system calls": {row[0]: int(row[3]) for row in rows if row[3] != "0"},
    }


def _counters_to_3(gate: Data) -> None:
    steady, checks = gate.pop("steady_counters", {}), gate.pop("counters", [])
    if gate.get("kind") != "counter":
        return
    seen = {check["name"]: check["seen"] for check in checks}
    # Of a counter that did not repeat, only the samples say how far it ranged.
    samples = gate.get("sides", {}).get("subject", {}).get("samples", [])
    runs = [sample.get("metrics", {}) for sample in samples]
    ranges = {}
    for name in (name for name in MEASURES if MEASURES[name].exact and name not in steady):
        values = [run[name] for run in [*runs, seen] if name in run]
        if values:
            ranges[name] = (min(values), max(values))
            seen.setdefault(name, min(values))
    if not (steady or seen):
        return
    expected = {check["name"]: check["expected"] for check in checks}
    gate["observed"] = {
        "subject": {"totals": seen | steady, "ranges": ranges},
        "other": {"totals": expected} if expected else None,
        "against": "reference" if "reference" in gate.get("sides", {}) else "stored",
        "changes": [
            {
                "measure": check["name"],
                "before": check["expected"],
                "after": check["seen"],
                "outcome": _OUTCOMES[check["outcome"]],
                "reported": check["outcome"] in ("better", "worse"),
                "gain": check["outcome"] == "better",
            }
            for check in checks
        ],
    }


def _outdated_to_3(gate: Data) -> None:
    """Format 2 had words of its own for a ratio from a baseline of format 1."""
    for items, key in (("checks", "kind"), ("findings", "basis")):
        for item in gate.get(items, []):
            if item[key] == "outdated":
                item[key] = "elsewhere"
    for reason in gate.get("reasons", []):
        if reason["code"] == "outdated":
            reason |= {"code": "unjudged", "detail": f"its baseline was{_PAGE_FAULTS[1:]}"}
