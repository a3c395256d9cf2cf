"""Checks the time budgets: the profiles, where a run's time goes, start-up and reports.

python benchmarks/budgets.py [import] [smoke] [quick]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_pgaio.cli.common import suite_command
from pytest_pgaio.record.run_record import RunRecord, read_record
from pytest_pgaio.report.render import render

missed = []


def check(name: str, value: float, limit: float, unit: str) -> None:
    print(f"{name:42}{value:8.1f} {unit:3} at most {limit:g}", flush=True)
    if value > limit:
        missed.append(name)


def import_cost() -> None:
    code = (
        "import time, pytest; started = time.perf_counter(); import pytest_pgaio.plugin;"
        "print(time.perf_counter() - started)"
    )
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(11)]
    check("importing the plugin", statistics.median(times) * 1e3, 20, "ms")


def run_profile(profile: str, limit: float) -> RunRecord:
    with tempfile.TemporaryDirectory() as folder:
        command = suite_command({"profile": profile, "json": "run.json"})
        started = time.monotonic()
        code = subprocess.run(command, cwd=folder, stdout=sys.stderr).returncode
        seconds = time.monotonic() - started
        run = read_record(Path(folder) / "run.json")
    timed = [gate for gate in run.gates if not gate.exact and gate.verdict != "skipped"]
    unclear = sum(gate.verdict == "inconclusive" for gate in timed)
    check(f"{profile}: exit code", code, 0, "")
    check(f"{profile}: time", seconds, limit, "s")
    if profile == "quick":
        sampling = sum(gate.sampling_seconds for gate in run.gates)
        check("quick: timed gates that were inconclusive", 100 * unclear / len(timed), 10, "%")
        check("quick: time outside samples and restarts", 100 - 100 * sampling / seconds, 25, "%")
        check("quick: first sample after", run.first_sample_seconds, 5, "s")
    return run


def report_scaling(run: RunRecord) -> None:
    def seconds(record: RunRecord) -> float:
        started = time.monotonic()
        for kind in ("html", "markdown", "text", "csv"):
            render(record, kind)
        return time.monotonic() - started

    copies = [g.model_copy(update={"name": f"n{n}_{g.name}"}) for n in range(10) for g in run.gates]
    seconds(run)  # Imports and fonts.
    once = seconds(run)
    tenfold = seconds(run.model_copy(update={"gates": copies}))
    check(f"reports of ten times the gates (one: {once:.1f} s)", tenfold / once, 12, "x")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["import", "smoke", "quick"]
    if "import" in parts:
        import_cost()
    if "smoke" in parts:
        run_profile("smoke", 60)
    if "quick" in parts:
        report_scaling(run_profile("quick", 300))
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
