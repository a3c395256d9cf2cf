"""Changed code first, and only what can have changed is timed in full."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from simulation import BUILD, OTHER_BUILD, Machine, gate_case

from pytest_pgaio import CODE_PATHS, Scan, Setup
from pytest_pgaio.patch.changes import Changes, Place
from pytest_pgaio.patch.programs import Program
from pytest_pgaio.run.case import Terms
from pytest_pgaio.run.reach import ranks, reached, traps_for
from pytest_pgaio.run.timed.experiment import TimedExperiment


def test_the_gates_that_reach_a_changed_function_go_first(hosts, cache):
    program = Program(cache, hosts.subject.bindir / "postgres")
    (start,) = [one.address for one in program.symbols if one.name == "ExecInitTidRangeScan"]
    changes = Changes("functions", addresses={Place("", "tid"): (("postgres", start),)})
    workloads = {name: CODE_PATHS[name] for name in ("seq-wide-hot", "start", "tid", "tiny-scans")}
    cases = [
        replace(gate_case(hosts.local, hosts.subject, workload, kind="instructions"), name=name)
        for name, workload in workloads.items()
    ]
    cases.insert(0, replace(gate_case(hosts.local, hosts.subject, Scan("tid")), name="counters"))
    found = dict(reached(hosts.local, traps_for(hosts.local, changes), cases))
    assert found == {"seq-wide-hot": False, "tid": True, "tiny-scans": False}
    assert list(ranks(cases, found)) == ["tid", "counters", "start", "seq-wide-hot", "tiny-scans"]


@pytest.mark.parametrize(
    ("fired", "cost", "rounds", "outcome"),
    [
        (set(), 1, [1], "pass"),
        ({"trap"}, 1, range(5, 60), "pass"),
        (set(), 1.5, range(5, 60), "fail"),
    ],
)
def test_a_timed_gate_gets_one_round_unless_a_trap_fires_or_it_looks_bad(
    fired, cost, rounds, outcome
):
    machine = Machine(lambda variant: cost if variant.name == "subject" else 1)
    sides = {"reference": OTHER_BUILD, "against": Setup("sync"), "at_most": 1.3}
    case = gate_case(machine, BUILD, Scan(), kind="timed", **sides)
    traps = SimpleNamespace(env={"TRAPS": "set"}, take=lambda: fired)
    experiment = TimedExperiment(replace(case, terms=Terms(), traps=traps))
    while experiment.standing():
        experiment.step()
    evidence = experiment.evidence()
    assert experiment.rounds in rounds
    assert {check.outcome for check in evidence.checks} == {outcome}
    assert evidence.spared == (not fired)
    assert not evidence.notes
    assert {variant.name for variant in machine.sampled if variant.env} == {"subject", "control"}
    # The round in which a trap fired is thrown away.
    timed = [variant for variant in machine.sampled if variant.name == "subject"]
    assert len(timed) == experiment.rounds + bool(fired)
