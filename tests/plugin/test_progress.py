"""What a run says while it works, and what it spends no time on."""

from unittest.mock import Mock

from helpers import SUITE
from simulation import BUILD, gate_case

from pytest_pgaio import Dataset, Scan
from pytest_pgaio.options.table import Options
from pytest_pgaio.plugin.progress import Stage
from pytest_pgaio.run.context import Context
from pytest_pgaio.run.run import Run
from pytest_pgaio.run.scheduler import Standing
from pytest_pgaio.run.task import Label


def test_progress_names_the_work_and_goes_by_its_pace():
    def task(name):
        label, case = Label(name, name, "counter", exact=True), gate_case(None, BUILD, Scan())
        return Mock(label=label, case=case, standing=Standing(), experiment=None)

    tasks, now = [task(f"g{number}") for number in range(10)], [0]
    stage, before_timing = (Stage(tasks, lambda: now[0], timing_follows=it) for it in (False, True))
    tasks[0].standing = tasks[1].standing = None
    tasks[2].experiment, now[0] = True, 60
    assert stage.status(2, 10, 30) == "counting: 2 of 10 gates decided, about 2 min left; at g2"
    assert "before timing" not in stage.status(1, 10, 30)
    now[0] = 600
    assert "18 min left before timing" in before_timing.status(2, 15, 30)


def test_the_budgets_clock_stands_still_while_data_is_made(stock, scratch):
    context = Context(Options(bindir=stock.bindir), print)
    with context.stack:
        run, clusters = Run(context, "", []), context.hosts.local.clusters
        data = Dataset(f"SELECT pg_sleep(0.3), '{scratch.name}'", megabytes=0)
        clusters.megabytes(context.subject, data)
        assert clusters.seconds_making > 0.3
        clock = run.clock()
        clusters.seconds_making += 100
        assert run.clock() < clock


def test_gates_that_nothing_can_judge_take_no_sample_and_share_one_line(project):
    options = (*SUITE, "--io-method=all", "--pgaio-profile=quick", "--pgaio-testbed=new")
    result = project.run(*options, "-k", "test_scan and cached and not test_scan_counters")
    gates = [gate for gate in project.record.gates if gate.gaps]
    assert len(gates) > 1
    assert not any(gate.sides for gate in project.record.gates)
    assert result.text.count("no baseline for this testbed") == 1
    assert result.text.count("--update-baselines") == 1
