"""How a run ends: its outputs, what it shows, and what other plugins may do to it."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import is_running, wait_until

from pytest_pgaio.history.baselines import read_baselines, shipped_folder
from pytest_pgaio.report.terminal import summary
from pytest_pgaio.run.stored import StoredBaselines

REPLAYED = """
    import dataclasses

    @dataclasses.dataclass(frozen=True)
    class Replayed(Workload):
        cost: float = 1

        def run(self, server):
            return Sample(cost=self.cost, metrics={"latency p99, ms": 7})
"""
COUNTED = "def test_counters(counter_gate): counter_gate(Scan(megabytes=16))"


def last_word(result):
    return [line for line in result.outlines if line and not line.startswith("=")][-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--pgaio-html=afile/x.html"], "--pgaio-html: cannot write in"),
        (["--pgaio-logs=afile"], "--pgaio-logs: cannot write in"),
        (["--update-baselines", "--pgaio-baselines=/proc/sys"], "--pgaio-baselines: cannot write"),
        (["--pgaio-html=run.json"], "clashes with --pgaio-json"),
        (["--pgaio-html=x", "--junitxml=x"], "clashes with --pgaio-html"),
    ],
)
def test_a_bad_output_is_refused_before_anything_is_measured(gates, options, cause):
    (gates.path / "afile").touch()
    result = gates.run(*options)
    assert (result.ret, cause in result.text, "under test" in result.text) == (4, True, False)


def test_an_output_that_fails_late_costs_no_other_and_has_the_last_word(project):
    project.write(COUNTED)
    project.pytester.makeconftest("""
        import os, shutil

        def pytest_runtest_call():
            shutil.rmtree("late")
            os.mknod("late")
    """)
    os.mkfifo(pipe := project.path / "pipe")
    options = ("--pgaio-json=late/run.json", "--pgaio-html=report.html", "--pgaio-markdown=pipe")
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(pipe.read_text)
        result = project.run(*options, "--pgaio-logs=late/logs", "--update-baselines")
        os.close(os.open(pipe, os.O_RDWR))  # Frees the reader, should nothing have been written.
    assert result.ret == 1
    assert re.fullmatch(r"ERROR: cannot write .*run\.json: .*", last_word(result))
    assert result.text.count("warning: not all logs are kept in") == 1
    assert reader.result().startswith("## RECORDED")
    assert (project.path / "report.html").exists()
    assert len(read_baselines(project.baselines).gates) == 1


def test_signals_wait_for_the_outputs(project):
    project.write(COUNTED)
    project.pytester.makeconftest(f"""
        import signal
        from pytest_pgaio.report import render

        def interrupted(*arguments, real=render.render):
            signal.raise_signal({int(signal.SIGTERM)})
            signal.raise_signal({int(signal.SIGINT)})
            return real(*arguments)

        render.render = interrupted
    """)
    result = project.run("--update-baselines", "--pgaio-markdown=summary.md")
    assert (result.ret, project.record.finished) == (0, True)
    assert last_word(result).startswith("RECORDED")
    assert (project.path / "summary.md").read_text().startswith("## RECORDED")


def test_text_stays_text_and_a_rerun_changes_nothing(project, monkeypatch):
    monkeypatch.setenv("CI", "1")  # pytest then repeats whole messages in its short summary.
    project.write(
        REPLAYED
        + """
    OWNED = "x\\n::error::owned"

    def test_label(gate):
        gate(Replayed(9, label=OWNED), against=Replayed(1), at_most=1.3)

    def test_sql(counter_gate):
        counter_gate(Query(f"SELECT '{OWNED}'::text::int FROM t", DATA, ["t"]))

    def test_skipped(gate):
        pytest.skip(OWNED)

    def test_plain(pgaio_connection):
        raise RuntimeError(OWNED)
    """
    )
    result = project.run("--reruns=1", "-ra", "--benchmark-json=bench.json")
    assert "owned" in result.text
    assert not re.search(r"(?m)^\s*::", result.text)
    assert sorted(gate.verdict for gate in project.record.gates) == ["error", "fail", "skipped"]
    assert "9.00x control" in result.text.partition("= pgaio =")[0]
    assert len(json.loads((project.path / "bench.json").read_text())["benchmarks"]) == 1


def test_the_details_and_the_benchmark_table_are_left_to_v(project):
    project.write(
        f"{REPLAYED}\n    def test(gate): gate(Replayed(), against=Replayed(9), at_most=2)"
    )
    for options, shown in (((), False), (("-v",), True)):
        text = project.run(*options).text
        assert ("benchmark 'pgaio'" in text, "latency p99 7 ms" in text) == (shown, shown)


def test_a_green_ending_fits_a_screen_and_shows_the_nearest_miss(recorded):
    recorded.gates = [
        gate.model_copy(update={"name": f"n{n}_{gate.name}", "verdict": "pass"}, deep=True)
        for n in range(40)
        for gate in recorded.gates
    ]
    for gate in recorded.gates:
        gate.notes = [f"a note of {gate.name}"]
    nearest = recorded.gates[-1]
    nearest.checks[0].ratio.value = 99
    lines = [line for line, _ in summary(recorded, width=120)]
    assert len(lines) <= 20
    assert len(list(summary(recorded, width=80))) <= 24
    assert any(line.startswith(f"{nearest.name} ") for line in lines)
    assert lines[-1].startswith("PASS")
    verbose = "\n".join(line for line, _ in summary(recorded, verbose=True, width=120))
    assert all(f"\n{gate.name} " in verbose for gate in recorded.gates)


def test_shipped_baselines_serve_only_a_run_that_they_cover(cache, recorded, tmp_path):
    def shelf(gate):
        where = {"root": tmp_path, "folder": None, "recording": False}
        return StoredBaselines(cache, recorded.subject, "smoke", gates=[gate], **where)

    shipped = read_baselines(shipped_folder() / "pg18-smoke.json").gates[0].gate
    assert "shipped" in shelf(shipped).origin
    assert shelf(shipped).reference_for(None).gap
    assert shelf("revenue[worker-3]").reference_for(None) == (None, None, False)


def test_a_run_goes_on_when_standard_output_is_full(project, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    project.write(COUNTED)
    command = [sys.executable, "-m", "pytest", *project.arguments("--update-baselines")]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "ERROR: cannot write standard output: No space left on device\n"
    assert (done.returncode, project.record.finished) == (1, True)


def test_a_signal_ends_a_count_that_is_under_way_and_blames_no_gate(project, scratch):
    endless = 'Query("SELECT pg_sleep(1000) FROM t", DATA, ["t"])'
    project.write(f"def test_endless(instruction_gate): instruction_gate({endless})")
    with project.start(f"--pgaio-datadir={scratch}", "--update-baselines") as run:
        try:
            wait_until(lambda: run.poll() is not None or is_running(scratch, "callgrind"), 600)
        finally:
            run.terminate()
        run.communicate(timeout=60)
    assert (run.returncode, project.verdicts, list(scratch.iterdir())) == (2, {}, [])
