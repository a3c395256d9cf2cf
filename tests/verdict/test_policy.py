import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_pgaio.record.gate import STEAL, Acceptance, Evidence, Fault, Finding, GateRecord, Side
from pytest_pgaio.record.gate_id import GateId
from pytest_pgaio.record.patch import Patch
from pytest_pgaio.record.run_record import Shard
from pytest_pgaio.report.facts import not_checked
from pytest_pgaio.report.verdict import verdict_line
from pytest_pgaio.verdict.policy import Policy, conclude, decide
from pytest_pgaio.verdict.wording import message

BUSY = {"noise": {STEAL: 0.5}}
STRICT, RECORDING, ACCEPTED = (
    Policy(strict=True),
    Policy(recording=True),
    Policy(acceptance=Acceptance(ratio=1.05, reason="meant")),
)


def found(basis, outcome, **more):
    more["needs_free_cores"] = basis in ("stored", "time")
    return Finding(basis=basis, outcome=outcome, text=f"{basis} {outcome}", **more)


def fault(kind):
    return {"fault": Fault(kind=kind, text=kind)}


@pytest.mark.parametrize(
    ("findings", "more", "policy", "verdict", "codes"),
    [
        ([("fixed", "pass"), ("build", "pass")], {}, Policy(), "pass", "found found"),
        ([("fixed", "pass"), ("build", "inconclusive")], {}, Policy(), "inconclusive", "found"),
        ([("fixed", "fail"), ("build", "inconclusive")], {}, Policy(), "fail", "found"),
        ([("stored", None)], {}, Policy(), "skipped", "unjudged"),
        ([("stored", None)], {}, RECORDING, "pass", "recorded"),
        ([("fixed", "fail")], {}, RECORDING, "fail", "found"),
        ([("stored", "fail")], {}, Policy(), "fail", "found"),
        ([("stored", "fail")], BUSY, Policy(), "inconclusive", "busy"),
        ([("time", "fail")], BUSY, Policy(noise_counts=False), "fail", "found"),
        ([("build", "fail")], BUSY, Policy(), "fail", "found"),
        ([("exact", "fail")], BUSY, Policy(), "fail", "found"),
        ([("elsewhere", "fail"), ("fixed", "pass")], {}, Policy(), "inconclusive", "elsewhere"),
        ([("build", "fail")], {}, ACCEPTED, "fail", "found"),
        ([("build", "inconclusive")], {}, STRICT, "fail", "found strict"),
        ([("fixed", "pass")], {"gaps": ["no baseline"]}, STRICT, "fail", "found strict"),
        ([("fixed", "pass")], {}, STRICT, "pass", "found"),
        ([], fault("moot"), STRICT, "skipped", "found"),
        ([], fault("skipped"), Policy(), "skipped", "found"),
        ([], fault("incapable"), Policy(), "fail", "found"),
        ([], fault("error"), STRICT, "error", "found"),
        ([("build", "pass")], fault("undecided"), Policy(), "inconclusive", "found"),
        ([("build", "fail")], fault("undecided"), Policy(), "fail", "found found"),
        ([], {}, RECORDING, "skipped", ""),
    ],
)
def test_the_verdict_follows_from_the_evidence(findings, more, policy, verdict, codes):
    decision = decide(Evidence(findings=[found(*each) for each in findings], **more), policy)
    assert decision.verdict == verdict
    assert [reason.code for reason in decision.reasons] == codes.split()


@pytest.mark.parametrize(
    ("times_worse", "verdict", "text"),
    [
        (1.05, "pass", "accepted: exact fail, because: meant"),
        (3.27, "fail", "exact fail, which is past the accepted 1.05x"),
    ],
)
def test_an_acceptance_excuses_a_change_up_to_its_ratio(times_worse, verdict, text):
    evidence = Evidence(findings=[found("exact", "fail", times_worse=times_worse)])
    decision = decide(evidence, ACCEPTED)
    assert (decision.verdict, message(decision.reasons)) == (verdict, text)


OUTCOMES = ("pass", "inconclusive", "fail")
BASES = st.sampled_from(["fixed", "build", "stored", "time", "elsewhere", "exact"])
POLICIES = st.sampled_from([Policy(), STRICT, RECORDING, ACCEPTED])


@given(
    st.lists(st.tuples(BASES, st.integers(0, 2), st.integers(0, 2), st.floats(1, 1.1)), min_size=1),
    POLICIES,
    st.booleans(),
)
def test_worse_evidence_never_gives_a_better_verdict(rows, policy, busy):
    def verdict(worse):
        findings = [
            found(basis, OUTCOMES[max(a, b * worse)], times_worse=ratio + worse * (ratio - 1))
            for basis, a, b, ratio in rows
        ]
        return decide(Evidence(findings=findings, **(BUSY if busy else {})), policy).verdict

    assert OUTCOMES.index(verdict(worse=True)) >= OUTCOMES.index(verdict(worse=False))


def gate(verdict, **more):
    return GateRecord(id="", name="g[sync]", kind="timed", verdict=verdict, **more)


COUNTED = gate("pass", exact=True)
PASS, UNCLEAR = gate("pass"), gate("inconclusive")
OVER = gate("inconclusive", findings=[found("build", "inconclusive", over_bound=True)])


@pytest.mark.parametrize(
    ("gates", "code", "cause"),
    [
        ([PASS, gate("fail"), gate("error")], 1, "failed"),
        ([PASS, gate("error")], 1, "errored"),
        ([], 10, "nothing decided"),
        ([gate("skipped")], 10, "nothing decided"),
        ([COUNTED], 0, "passed"),
        ([COUNTED, gate("skipped")], 10, "nothing timed"),
        ([COUNTED, UNCLEAR], 10, "nothing timed"),
        ([COUNTED, gate("skipped", **fault("moot"))], 0, "passed"),
        ([COUNTED, gate("skipped", gaps=["no reference"], **fault("moot"))], 10, "nothing timed"),
        ([PASS] * 29 + [OVER], 10, "over bound"),
        ([PASS, gate("pass", blocking_gaps=["the reference is gone"])], 10, "blocking gaps"),
        ([PASS] * 9 + [UNCLEAR] * 3, 0, "passed"),
        ([PASS] * 8 + [UNCLEAR] * 3 + [COUNTED] * 50, 10, "many inconclusive"),
        ([PASS] * 50 + [gate("inconclusive", exact=True)] * 3, 10, "many inconclusive"),
        ([PASS, UNCLEAR, UNCLEAR], 0, "passed"),
    ],
)
def test_the_exit_code_follows_from_the_verdicts(recorded, gates, code, cause):
    run = recorded.model_copy(update={"gates": gates, "reference_requested": False})
    assert (conclude(run).code, conclude(run).cause) == (code, cause)
    assert verdict_line(run).startswith({0: "PASS", 1: "FAIL", 10: "UNDECIDED"}[code])


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"reference_requested": False}, 0),
        ({"reference_requested": True}, 10),
        ({"reference_requested": False, "patch": Patch(unit="lines", changed=5)}, 0),
        ({"reference_requested": False, "patch": Patch(unit="lines", storage_changed=5)}, 10),
        ({"finished": False}, 2),
        ({"other_failures": 1}, 1),
    ],
)
def test_passing_gates_are_not_all_that_a_green_run_needs(recorded, changes, code):
    assert conclude(recorded.model_copy(update={"gates": [PASS], **changes})).code == code


@pytest.mark.parametrize(
    ("gates", "code", "word"),
    [([PASS], 0, "PASS"), ([PASS] + [UNCLEAR] * 3, 0, "SHARD"), ([gate("fail")], 1, "FAIL")],
)
def test_a_shard_that_learned_too_little_claims_no_pass(recorded, gates, code, word):
    recorded.gates, recorded.reference_requested = gates, False
    recorded.shard = Shard(index=1, count=2, all_gates=[])
    assert conclude(recorded).code == code
    assert verdict_line(recorded).startswith(f"{word}: ")


def test_a_green_run_ends_with_what_it_did_not_check(recorded):
    sides = {"reference": Side(label="reference", setup="sync")}
    no_tool = gate("skipped", fault=Fault(kind="skipped", text="valgrind cannot run here"))
    recorded.gates = [gate("pass", sides=sides), UNCLEAR, no_tool, gate("skipped"), gate("skipped")]
    recorded.unavailable = {"io_uring": "seccomp"}
    listed = "\n".join(not_checked(recorded))
    for part in ("io_uring", "inconclusive", "valgrind cannot run here", "nothing to judge it by"):
        assert part in listed


@pytest.mark.parametrize(
    ("name", "label", "parts"),
    [
        ("scan[seq-cold-worker-3]", "", ("scan", "seq-cold", "worker-3")),
        ("load[sync]", "", ("load", "", "sync")),
        ("odd[async]", "", ("odd", "async", "")),
        ("tpcb[2-my-server]", "my-server", ("tpcb", "2", "my-server")),
        ("plain", "", ("plain", "", "")),
    ],
)
def test_a_gates_name_comes_apart_and_back_together(name, label, parts):
    assert GateId.parse(name, label) == GateId(*parts)
    assert str(GateId(*parts)) == name


def test_a_record_is_read_without_the_database_driver():
    code = "import sys, pytest_pgaio.record.run_record; sys.exit('psycopg' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
