import json
import re
import shlex
from xml.etree import ElementTree

import pytest
from helpers import SUITE

from pytest_pgaio.system.workspace import machine_lock
from pytest_pgaio.verdict.policy import EXIT_TOO_LITTLE

# A seccomp filter that answers io_uring_setup (425) with EPERM, as Docker's does.
REFUSE_IO_URING = """
import ctypes, struct
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 425), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0
assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
"""


def test_a_subject_that_is_really_slower_fails_says_why_and_can_be_rerun(gates):
    result = gates.run("-k", "slow or fast", "--benchmark-json=bench.json")
    assert result.ret == 1
    assert gates.verdicts == {"fast[worker-3]": "pass", "slow[worker-3]": "fail"}
    assert re.search(
        r"slow\[worker-3\]: [\d.]+x sync \([\d.]+ to [\d.]+\), bound 1.30x", result.text
    )
    assert "waiting on PgSleep" in result.text
    failed = gates.gate("slow")
    exported = json.loads((gates.path / "bench.json").read_text())["benchmarks"][1]["stats"]["data"]
    assert exported == [sample.cost for sample in failed.sides["subject"].samples]

    assert gates.run(*shlex.split(failed.rerun)[1:]).ret == 1
    assert list(gates.verdicts) == ["slow[worker-3]"]
    assert gates.gate("slow").checks[0].alpha == failed.checks[0].alpha == 0.01 / 2


def test_a_bound_can_be_overridden_in_configuration(gates):
    gates.configure("pgaio_bound = slow[worker-*] = 5000")
    result = gates.run("-k", "slow", "--benchmark-disable")
    assert result.ret == 0
    assert gates.gate("slow").checks[0].bound == 5000
    assert "under test: PostgreSQL 18" in result.text


def test_an_undecided_run_is_not_green(gates):
    result = gates.run("-k", "fast", "--pgaio-max-pairs=2", "--junitxml=junit.xml")
    assert (result.ret, gates.verdicts) == (EXIT_TOO_LITTLE, {"fast[worker-3]": "inconclusive"})
    assert re.search(r"about \d+ more pairs would settle it", result.text)
    assert ElementTree.parse(gates.path / "junit.xml").find(".//skipped") is not None
    assert gates.run("-k", "fast", "--pgaio-max-pairs=2", "--pgaio-strict").ret == 1


def test_a_gate_with_nothing_to_judge_shows_its_ratio_and_how_to_record_one(gates):
    result = gates.run("-k", "free")
    assert (result.ret, gates.verdicts) == (EXIT_TOO_LITTLE, {"free[worker-3]": "skipped"})
    assert gates.gate("free").checks[0].ratio.value < 1
    (advice,) = [line for line in result.outlines if "--update-baselines" in line]
    assert "-k free" in advice
    assert gates.run("-k", "counters", "--pgaio-strict").ret == 1


def test_a_gate_that_did_not_measure_what_it_claims_is_an_error(project):
    project.write("""
        def test_forgot(gate):
            pass

        def test_answer(gate):
            gate(Query("SELECT count(*), current_setting('io_method') FROM t", DATA, ["t"]))

        def test_plan(gate):
            gate(Query("SELECT count(*) FROM t", DATA, ["t"], expect_plan="Index Scan"))

        def test_no_reads(gate):
            gate(Query("SELECT 1", DATA, ["t"]))

        def test_syntax(gate):
            gate(Query("SELEC 1", DATA, ["t"]))

        def test_control(gate):
            gate(slow_under("sync"), against="snyc")

        def test_bound(gate):
            gate(slow_under("sync"), at_most=float("nan"))
    """)
    assert project.run().ret == 1
    expected = {
        "forgot": "without calling its gate",
        "answer": "wrong answer",
        "plan": "expected 'Index Scan' in the plan",
        "no_reads": "did not measure I/O",
        "syntax": "syntax error",
        "control": "did you mean 'sync'",
        "bound": "above 0",
    }
    for name, message in expected.items():
        assert project.gate(name).verdict == "error"
        assert message in project.gate(name).message


def test_rare_stalls_are_reported_although_the_gate_passes(project):
    project.write("""
        import dataclasses, itertools
        calls = itertools.count()

        @dataclasses.dataclass(frozen=True)
        class Stalling(Workload):
            def run(self, server):
                worker = server.setting("io_method") == "worker"
                return Sample(cost=100 if worker and next(calls) == 2 else 1)

        def test_stalls(gate):
            gate(Stalling(), at_most=1.3)
    """)
    result = project.run()
    assert result.ret == 0
    assert "it had rare stalls" in result.text


def test_gates_refuse_xdist_and_point_to_sharding(gates):
    result = gates.run("-n", "1", "-k", "fast")
    assert result.ret == 1
    assert "--pgaio-shard" in result.text


def test_an_unavailable_method_is_skipped_under_all_and_an_error_by_name(gates):
    gates.pytester.makeconftest(REFUSE_IO_URING)
    result = gates.run("--io-method=all", "-k", "fast")
    assert (result.ret, gates.verdicts["fast[io_uring]"]) == (0, "skipped")
    assert re.search("io_uring was NOT tested: .*(seccomp|sysctl)", result.text)
    assert gates.run("--io-method=io_uring", "-k", "fast").ret == 1


def test_quick_holds_its_timed_gates_after_the_exact_ones(project):
    result = project.run(*SUITE, "--io-method=all", "--pgaio-profile=quick", "--co", "-q")
    names = [line.partition("::")[2] for line in result.outlines if "::" in line]
    timed = [name for name in names if not re.search("counters|instructions", name)]
    # Those on a disk with latency are there only where such a disk can be made.
    assert len([name for name in timed if "latency" not in name]) == 34
    assert names[-len(timed) :] == timed
    under_worker = ["worker" in name for name in names if "counters" in name]
    assert under_worker == sorted(under_worker, reverse=True)
    for word in ("load", "scan", "maintenance", "tpcb", "read_only", "workers", "threshold"):
        assert any(word in name for name in timed)


def test_a_log_reads_from_top_to_bottom_and_one_cause_gets_one_account(project, never_combining):
    project.write("""
        @pytest.mark.parametrize("kind", ["seq", "tid"])
        def test_reads(counter_gate, kind):
            counter_gate(Scan(kind, megabytes=16))
    """)
    builds = (f"--pgaio-bindir={never_combining}", f"--pgaio-reference={project.bindir}")
    result = project.run(*builds)
    progress, _, failures = result.text.partition("= FAILURES =")
    assert "test_gates.py" not in progress
    assert len(re.findall(r"(?m)^pgaio: fail: reads\[\w+-worker-3\]: reads ", progress)) == 2
    assert failures.partition("= pgaio =")[0].count("why: ") == 1


def test_a_wrong_argument_does_not_wait_for_another_run(gates):
    wrong = ("--pgaio-gate=slwo", "--pgaio-set=work_mem=lots", "--pgaio-reference=nowhere")
    with machine_lock(print):
        for argument in wrong:
            result = gates.run(argument)
            assert (result.ret, "waiting" in result.text) == (pytest.ExitCode.USAGE_ERROR, False)


def test_gates_that_are_left_out_on_purpose_are_named(gates):
    result = gates.run("-k", "fast or slow", "--pgaio-without=slow")
    assert (result.ret, list(gates.verdicts)) == (0, ["fast[worker-3]"])
    assert "slow" in result.text.partition("Not checked")[2]


def test_a_run_that_cannot_fit_is_refused(project):
    result = project.run(*SUITE, "-k", "load", "--pgaio-size=load_scale=99999999")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert re.search("needs about .* MB free", result.text)
