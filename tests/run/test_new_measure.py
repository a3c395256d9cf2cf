"""The test of the layout: a new measure is one row and one probe."""

import re
import shutil
import subprocess
import sys

from helpers import ROOT

GATE = """
    import dataclasses, os

    @dataclasses.dataclass(frozen=True)
    class Sorting(Workload):
        def run(self, server):
            server.sql("SELECT set_config('work_mem', %s, false)", [os.environ["SORT_MEMORY"]])
            return Sample(cost=1)

    def test_sorting(counter_gate):
        counter_gate(Sorting())
"""
CHANGE = "sort memory 4 MB -> 8 MB"


def pgaio(project, *arguments):
    code = "import sys, conftest, pytest_pgaio.cli as cli; sys.exit(cli.main())"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
    return done.returncode, " ".join(done.stdout.split())


def test_it_is_judged_stored_accepted_followed_and_compared(project, monkeypatch):
    shutil.copy(ROOT / "tests" / "toy_measure.py", project.path / "conftest.py")
    project.write(GATE)
    monkeypatch.setenv("SORT_MEMORY", "4MB")
    assert project.run("--update-baselines", "--pgaio-json=old.json").ret == 0
    assert '"sort memory": 4194304' in project.baselines.read_text()

    monkeypatch.setenv("SORT_MEMORY", "8MB")
    result = project.run()
    assert (result.ret, project.gate("sorting").message) == (1, CHANGE)
    assert "Sorts may take more memory" in result.text
    for command in ("diff", "history"):
        code, text = pgaio(project, command, "old.json", "run.json")
        assert (code, CHANGE in text) == (1, True)

    line = re.search(r"--pgaio-accept='(.*)'", result.text)[1].replace("REASON", "meant")
    assert project.run(f"--pgaio-accept={line}").ret == 0
    assert project.run("--pgaio-accept=sorting=1.5:too little").ret == 1

    (project.path / "one.sql").write_text("SELECT count(*) FROM pgbench_branches")
    options = ("--vary=work_mem=4MB,8MB", "--sql=one.sql", "--size=pgbench_scale=1")
    _, text = pgaio(project, "compare", f"--build={project.bindir}", *options, "--time-limit=1")
    assert CHANGE in text
