import re
import subprocess

import pytest

from pytest_pgaio.cli import main

GATE = """
def test_slow(gate):
    gate(slow_under("worker", 0.05), against="sync", at_most=1.30)

def test_counted(counter_gate):
    counter_gate(slow_under("none"))
"""


def shell(line):
    done = subprocess.run(line, shell=True, capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.alone  # It prunes the cache that others add to.
def test_a_failed_gate_is_kept_with_its_settings_and_repeated_options_are_pointed_out(
    project, cache, capsys
):
    project.write(GATE)
    (project.path / "my.conf").write_text("port = 1\nwork_mem = 5MB\ncursor_tuple_fraction = 0.3")
    twice = ["--pgaio-set=work_mem=6MB", "--pgaio-set", "WORK_MEM=7MB"]
    twice += ["--pgaio-reference=17", "--pgaio-reference=none"]
    result = project.run("--pgaio-keep", "--pgaio-config=my.conf", *twice)
    assert result.ret == 1
    assert "pgaio compare --vary work_mem=6MB,7MB" in result.text
    assert "pgaio compare --build 17 --build none" in result.text
    assert project.record.notes.count("left out of my.conf: port (we must own these)") == 1
    assert project.gate("counted").kept == []

    kept = project.gate("slow").kept
    assert "\n".join(kept) in result.text
    start, psql, stop = kept[-3:]
    entry = next(path for path in cache.entries() if str(path.path) in kept[0]).path
    shell(start)
    try:
        names = "io_method", "work_mem", "cursor_tuple_fraction"
        shown = shell(" ".join([psql, "-At", *(f"-c 'SHOW {name}'" for name in names)]))
        assert shown.split() == ["sync", "7MB", "0.3"]
        assert shell(f"{psql} -Atf {entry}/control/workload.sql") == "20000|"
        assert main(["cache"]) == 0
        assert "its server is running" in capsys.readouterr().out
        others = {other.path.name for other in cache.entries()} - {entry.name}
        assert cache.prune(0, others, kept=True) == []
    finally:
        shell(stop)
    assert cache.prune(0, others) == []
    assert [removed.path for removed in cache.prune(0, others, kept=True)] == [entry]


def test_the_lines_of_a_failed_instruction_gate_reproduce_its_count(project, never_combining):
    project.write(
        "def test_mixed(instruction_gate): instruction_gate(CODE_PATHS['seq-wide-mixed'])"
    )
    builds = (f"--pgaio-bindir={never_combining}", f"--pgaio-reference={project.bindir}")
    assert project.run("--io-method=sync", "--pgaio-keep", *builds).ret == 1
    gate = project.gate("mixed")
    subject, _ = [line for line in gate.kept if "count.sh" in line]
    again = int(re.search(r"instructions: (.*)", shell(subject))[1].replace(",", ""))
    assert again == pytest.approx(gate.counted.subject.totals["instructions"], rel=0.005)
