"""Advice from records whose costs are made up, so that the right answer is known."""

import random
import re

import pytest

from pytest_pgaio.record.comparison import Comparison, NamedBuild, VariantInfo
from pytest_pgaio.record.gate import OTHERS, Check, Estimate, GateRecord, Side
from pytest_pgaio.record.sample import Sample
from pytest_pgaio.report import charts
from pytest_pgaio.report.advice import advice
from pytest_pgaio.report.text import write

DEFAULT = "worker-3"


def side(setup, cost, rng):
    samples = [Sample(cost=cost * rng.lognormvariate(0, 0.03), round=n) for n in range(1, 41)]
    return Side(label=setup, setup=setup, samples=samples)


def gate(name, sides, ratio=1, **fields):
    theirs, ours, *_ = sides
    estimate = Estimate(value=ratio, low=0.9 * ratio, high=1.1 * ratio, pairs=40)
    check = Check(
        kind="fixed",
        variant=ours,
        against=theirs,
        bound=None,
        outcome=None,
        ratio=estimate,
        alpha=1,
    )
    return GateRecord(
        id=name, name=name, kind="timed", verdict="pass", sides=sides, checks=[check], **fields
    )


@pytest.fixture
def compared(recorded):
    def make(*workloads, settings=None, **fields):
        rng = random.Random(18)
        gates = [
            gate(f"q{n}.sql", {k: side(k, cost, rng) for k, cost in costs.items()}, **fields)
            for n, costs in enumerate(workloads)
        ]
        comparison = Comparison(
            precision=0.02,
            error=0.05,
            time_limit=60,
            builds=[NamedBuild(name="18", info=recorded.subject)],
            contenders={
                name: VariantInfo(build="18", setup=DEFAULT, settings={settings: name})
                if settings
                else VariantInfo(build="18", setup=name)
                for name in workloads[0]
            },
            defaults={settings: "16"} if settings else {},
        )
        return "\n".join(
            advice(recorded.model_copy(update={"gates": gates, "comparison": comparison}))
        )

    return make


@pytest.fixture
def gated(recorded):
    """A gate run: each setup meets only its control."""

    def make(**costs):
        rng = random.Random(18)
        costs = {name.replace("worker", "worker-"): cost for name, cost in costs.items()}
        gates = []
        for setup in costs.keys() - {"sync"}:
            family, control = ("workers_scan", DEFAULT) if setup == "worker-8" else ("scan", "sync")
            sides = {"control": side(control, costs[control], rng)}
            sides["subject"] = side(setup, costs[setup], rng)
            parameters = {"workload": "Scan", "megabytes": 128, "against": control}
            ratio = costs[setup] / costs[control]
            gates.append(gate(f"{family}[cold-{setup}]", sides, ratio, parameters=parameters))
        return recorded.model_copy(update={"gates": sorted(gates, key=lambda gate: gate.name)})

    return make


def test_a_winner_beats_the_runner_up_and_the_default(compared):
    text = compared(
        {DEFAULT: 1, "sync": 0.9, "worker-8": 0.7}, {DEFAULT: 1, "sync": 1, "worker-8": 1}
    )
    assert "worker-8 beats worker-3 and the runner-up, sync: 2" in text
    assert text.endswith("For postgresql.conf:\nio_method = worker\nio_workers = 8")


@pytest.mark.parametrize(
    ("workloads", "cause"),
    [
        ([{DEFAULT: 1, "sync": 0.5}, {DEFAULT: 1, "sync": 1.2}], "without losing elsewhere"),
        ([{DEFAULT: 1, "sync": 0.99}], "No winner"),
        ([{DEFAULT: 1, "sync": 1.3}], "worker-3 beats every other"),
    ],
)
def test_without_a_winner_the_default_stays(compared, workloads, cause):
    text = compared(*workloads)
    assert cause in text
    assert text.splitlines()[-1].startswith("Leave postgresql.conf as it is")


def test_a_beaten_default_gives_way_to_the_nearest_of_those_that_tie(compared):
    text = compared({DEFAULT: 1.4, "sync": 1, "io_uring": 0.995, "worker-8": 1.005})
    assert re.search(r"worker-3 loses to .*\. worker-8 is the nearest to it", text)
    assert text.endswith("io_method = worker\nio_workers = 8")
    depths = {"16": 1.4, "256": 0.995, "32": 1.005, "24": 1.2}
    assert compared(depths, settings="effective_io_concurrency").endswith("concurrency = 32")


def test_the_default_stays_only_with_a_word_on_each_workload_that_it_loses(compared):
    said = compared({DEFAULT: 1.8, "sync": 1}, {DEFAULT: 1, "sync": 1.5})
    assert re.search(r"\nq0.sql +sync +0.5\dx +4\d% faster .*\nq1.sql +sync +1.[45]\dx", said)
    assert re.search(r"as it is, unless your work is like q0.sql, where worker-3 took 1.[78]", said)
    assert "q1.sql" not in said.splitlines()[-1]
    assert compared({DEFAULT: 1, "sync": 1.3}).endswith("as it is.")


def test_advice_is_withheld_under_noise(compared):
    text = compared({DEFAULT: 1, "sync": 0.5}, noise={OTHERS: 0.6})
    assert "No advice: other programs and guests took up to 60% of the CPU" in text
    assert "postgresql.conf" not in text


def test_advice_needs_the_default_among_those_compared(compared):
    assert "worker-3, was not among those compared" in compared({"io_uring": 1, "sync": 0.5})


def test_a_varied_setting_is_advised_by_name(compared):
    text = compared({"4": 1.5, "16": 1, "64": 0.8}, settings="effective_io_concurrency")
    assert text.endswith("For postgresql.conf:\neffective_io_concurrency = 64")


def test_advice_states_what_it_rests_on(gated):
    text = "\n".join(advice(gated(sync=0.04, worker3=0.06)))
    assert "Scope: this rests on one workload, scan[cold] (128 MB, 40" in text
    assert text.endswith("io_method = sync")


def test_setups_that_met_only_their_controls_are_ranked_through_them(gated):
    close = gated(sync=1, worker3=1.5, io_uring=1.01, worker8=1.2)
    assert advice(close)[-1] == "io_method = sync"
    clear = gated(sync=1, worker3=1.5, io_uring=1.01, worker8=0.7)
    assert advice(clear)[-1] == "io_workers = 8"


def test_the_table_of_worker_counts_shows_the_judged_ratios(gated):
    shown = write(charts.sections(gated(sync=1, worker3=1.5, worker8=0.75)))
    assert "worker-8 against worker-3  0.50x (0.45 to 0.55)" in shown
