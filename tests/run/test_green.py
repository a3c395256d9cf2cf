"""Runs that measured too little, or not what was asked, must not end green."""

import json
from xml.etree import ElementTree

import pytest
from helpers import SUITE, copy_build, patch_program

from pytest_pgaio.verdict.policy import EXIT_TOO_LITTLE


@pytest.fixture
def copy_of_stock(stock, scratch):
    copy_build(stock.bindir, scratch / "pg")
    return scratch / "pg"


def test_a_build_that_cannot_do_what_the_reference_can_is_blamed(project, copy_of_stock, io_uring):
    patch_program(copy_of_stock / "bin" / "postgres", b"\0io_uring\0", b"\0io_urinx\0")
    (copy_of_stock / "lib" / "pg_prewarm.so").unlink()
    project.write("""
        @pytest.mark.pgaio(only=["sync", "io_uring"])
        def test_scan(counter_gate):
            counter_gate(Scan(megabytes=16))

        @pytest.mark.pgaio(only="sync")
        def test_prewarm(counter_gate):
            counter_gate(Maintenance("prewarm", megabytes=16))
    """)
    lame, whole = copy_of_stock / "bin", project.bindir
    result = project.run("--io-method=all", f"--pgaio-bindir={lame}", f"--pgaio-reference={whole}")
    assert result.ret == 1
    assert project.verdicts["scan[sync]"] == "pass"
    for gate in (project.gate("scan[io_uring]"), project.gate("prewarm")):
        assert gate.verdict == "fail"
        assert "cannot do what the reference can" in gate.message
    assert "NOT tested" not in result.text

    result = project.run("--io-method=all", f"--pgaio-reference={lame}")
    assert result.ret == EXIT_TOO_LITTLE
    assert "a comparison was not made for" in result.text


def test_a_named_gate_that_would_not_run_is_a_usage_error(project):
    names = ("scan[seq-cached-worker-8]", "scan_counters[seq-worker-3]")
    arguments = (*SUITE, "--collect-only", *(f"--pgaio-gate={name}" for name in names))
    result = project.run(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "no gate scan[seq-cached-worker-8]; it needs" in result.text
    assert project.run(*arguments, "--io-workers=3,8").ret == 0
    assert project.run(*arguments, "--io-workers=3,8", "--pgaio-exact").ret == 4


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["--benchmark-skip"], EXIT_TOO_LITTLE, "no timed gate was judged"),
        (["--benchmark-skip", "--pgaio-strict"], 1, "not measured"),
        (["--pgaio-max-pairs=3"], EXIT_TOO_LITTLE, "over the bound: slow[worker-3]"),
    ],
)
def test_a_passing_counter_gate_hides_nothing(gates, options, code, cause):
    result = gates.run("-k", "counters or slow", f"--pgaio-reference={gates.bindir}", *options)
    assert (result.ret, gates.verdicts["counters[worker-3]"]) == (code, "pass")
    assert cause in result.text


def test_an_update_lists_what_got_worse_and_a_lost_reference_is_not_green(gates, never_combining):
    selected = ("-k", "counters or fast")
    gates.run("-k", "counters", "--update-baselines")
    result = gates.run(*selected, "--update-baselines", f"--pgaio-bindir={never_combining}")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["WORSE *counters*", "created *fast*", "RECORDED: *"])
    assert "no regression found" not in result.text

    digest = json.loads(gates.baselines.read_text())["builds"][-1]["digest"]
    gates.baselines.write_text(gates.baselines.read_text().replace(digest, "0" * 16))
    beyond_noise = "--pgaio-stored-bound=fast=100"
    result = gates.run(*selected, f"--pgaio-bindir={never_combining}", beyond_noise)
    assert (result.ret, set(gates.verdicts.values())) == (EXIT_TOO_LITTLE, {"pass"})
    assert "is gone from the cache" in result.text


def test_a_gate_fixture_that_is_asked_for_while_running_is_judged_or_refused(project):
    project.write("""
        def test_known(request, pgaio_setup):
            request.getfixturevalue("counter_gate")(Scan(megabytes=16))

        def test_timed(request, pgaio_setup):
            try:
                request.getfixturevalue("gate")(slow_under("worker"), at_most=1.3)
            except BaseException:
                pass

        def test_swallowed(request):
            try:
                request.getfixturevalue("counter_gate")(Scan(megabytes=16))
            except Exception:
                pass
    """)
    result = project.run(f"--pgaio-reference={project.bindir}")
    result.assert_outcomes(passed=1, failed=2)
    expected = {"known[worker-3]": "pass", "timed[worker-3]": "fail", "swallowed": "error"}
    assert project.verdicts == expected
    assert "an argument of the test" in project.gate("swallowed").message


def test_gates_run_past_a_collection_error_and_the_run_is_red(gates):
    gates.pytester.makepyfile(test_broken="def (")
    options = ("-k", "counters", f"--pgaio-reference={gates.bindir}")
    result = gates.run(*options, "--continue-on-collection-errors")
    assert (result.ret, gates.verdicts) == (1, {"counters[worker-3]": "pass"})
    assert "FAIL: a test that is not a gate" in result.text


def test_scheduled_gates_are_ordinary_items_beside_a_users_own(project):
    project.write("""
        calls = []

        @pytest.fixture(scope="module")
        def once():
            calls.append("set up")

        def test_mine(gate, once):
            calls.append("body")
            gate(slow_under("sync"), at_most=1.3)
            assert calls == ["set up", "body"]
    """)
    names = ("mine", "scan[seq-cached-worker-3]", "scan[bitmap-cached-worker-3]", "load")
    options = [*SUITE, "test_gates.py", *(f"--pgaio-gate={name}" for name in names)]
    options += ["--pgaio-size=scan_mb=16", "--pgaio-bound=*=100", "--pgaio-bound=scan[bit*=0.01"]
    result = project.run(*options, "-x", "--junitxml=junit.xml")
    assert result.ret == 1
    assert project.verdicts["mine[worker-3]"] == "pass"
    assert list(project.verdicts.values()).count("fail") == 1
    cases = ElementTree.parse(project.path / "junit.xml").findall(".//testcase")
    assert len(cases) == len(project.verdicts)
    assert cases[-1].get("name") == "test_scan[bitmap-cached-worker-3]"
    assert float(cases[-1].get("time")) >= round(project.gate("scan[bit").seconds, 2) - 0.01

    assert project.run(*options, "--lf").ret == 1
    assert project.verdicts == {"scan[bitmap-cached-worker-3]": "fail"}
