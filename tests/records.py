"""Run records with chosen figures, for the tests of what reads many of them."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

from helpers import ROOT

from pytest_pgaio.record.run_record import read_record

DATA = ROOT / "tests" / "data"
FORMAT_1, FORMAT_2 = DATA / "run-format-1.json", DATA / "run-format-2.json"
FORMAT_3, COMPARISON = DATA / "run-format-3.json", DATA / "compare-format-2.json"
COUNTED, COUNTERS, TIMED = (
    "instructions[seq-sync]",
    "scan_counters[seq-worker-3]",
    "scan[seq-cached-worker-3]",
)
DAY_ONE = datetime(2027, 1, 1, tzinfo=UTC)
_REAL = read_record(FORMAT_1).model_dump(mode="json")


def commit(number):
    return hashlib.sha1(str(number).encode()).hexdigest()


def short(number):
    return commit(number)[:10]


def counted(toolchain="gcc 12", system_calls=100, bound=1.02, **grown):
    """An instruction gate of a million instructions, with some functions grown by so many %."""
    functions = {"ExecScan": 1_000_000} | {name: round(p * 10_000) for name, p in grown.items()}
    counts = {"toolchain": toolchain, "instructions": sum(functions.values())}
    counts |= {"functions": functions, "system_calls": system_calls}
    counts |= {"parts": {"system calls": {"lseek": system_calls}}}
    gate = {"id": COUNTED, "name": COUNTED, "kind": "instructions", "exact": True}
    return gate | {"verdict": "skipped", "counted": {"subject": counts, "bound": bound}}


def counters(**changed):
    steady = {"reads": 100, "bytes a read": 131072, "worker share": 1}
    steady |= {name.replace("_", " "): value for name, value in changed.items()}
    gate = {"id": COUNTERS, "name": COUNTERS, "kind": "counter", "exact": True}
    return gate | {"verdict": "pass", "observed": {"subject": {"totals": steady}}}


def accepting(gate, ratio=None, reason="it saves a lock"):
    return gate | {"acceptance": {"ratio": ratio, "once": not ratio, "reason": reason}}


def errored(gate, text="it crashed"):
    known = {key: gate[key] for key in ("id", "name", "kind", "exact")}
    return known | {"verdict": "error", "message": text, "fault": {"kind": "error", "text": text}}


def timed(ratio=1.0, seconds=0.1, width=1.05, **fields):
    sides = {
        "subject": {"label": "worker-3", "setup": "worker-3", "samples": [{"cost": seconds}]},
        "control": {"label": "sync", "setup": "sync", "samples": [{"cost": seconds / ratio}]},
    }
    estimate = {"value": ratio, "low": ratio / width, "high": ratio * width, "pairs": 20}
    check = {"kind": "stored", "against": "control", "bound": None, "outcome": None}
    gate = {"id": TIMED, "name": TIMED, "kind": "timed", "verdict": "pass", "sides": sides}
    return gate | {"checks": [check | {"ratio": estimate, "alpha": 0.002}], **fields}


def write(folder, number, *gates, testbed="a VM", subject=None, **fields):
    """The record of commit `number`, made on day `number`, in a file whose name hides that."""
    started = DAY_ONE + timedelta(days=number)
    place = {"commit": commit(number), "commit_time": int(started.timestamp()), "depth": number + 1}
    run = _REAL | {"tool": "0.3.0", "started": started.isoformat(), "gates": list(gates)}
    run |= {"subject": run["subject"] | place | (subject or {}), "profile": "quick"}
    run |= {"machine": run["machine"] | {"testbed": testbed}, **fields}
    path = folder / f"{commit(number)[-8:]}.json"
    path.write_text(json.dumps(run))
    return path


def write_format_1(folder, number, *, reads=1, **gate_fields):
    """A real record of the first release, with its reads multiplied."""
    run = json.loads(FORMAT_1.read_text())
    run["started"] = (DAY_ONE + timedelta(days=number)).isoformat()
    run["subject"]["commit"] = commit(number)
    run["gates"][0]["steady_counters"]["reads"] *= reads
    run["gates"][0] |= gate_fields
    path = folder / f"{commit(number)[-8:]}.json"
    path.write_text(json.dumps(run))
    return path
