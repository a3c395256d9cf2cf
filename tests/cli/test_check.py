"""`pgaio check`, on two real builds of which one reads a block at a time."""

import re
import signal
import subprocess
import sys

import pytest
from helpers import without_settings
from simulation import Gate, noisy

from pytest_pgaio.check.time_limit import TimeLimit
from pytest_pgaio.cli import main
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.verdict.policy import conclude

COUNTERS = "scan_counters[seq-sync]"
SMALL = ("--size=scan_mb=16", "--io-method=sync")


def start(old, new, *arguments):
    command = [sys.executable, "-m", "pytest_pgaio.cli", "check", f"--build={old}"]
    command += [f"--build={new}", "--json=run.json", *SMALL, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_regression_ends_in_a_mail_a_script_and_the_record_of_a_run(
    stock, never_combining, tmp_path
):
    chosen = (f"--gate={COUNTERS}", "--gate=scan[seq-cached-sync]", "--time-limit=0")
    check = start(stock.bindir, never_combining, *chosen, "-o", "repro.sql", "-o", "page.html")
    mail, progress = check.communicate()
    run = read_record(tmp_path / "run.json")
    assert (check.returncode, conclude(run).code, run.finished) == (1, 1, True)
    assert mail.startswith(f"FAIL: {COUNTERS} failed")
    said = " ".join(mail.split())
    assert "SQL: SELECT count(*), sum(b) FROM scanned" in said
    assert "- 1 timed gate: --time-limit left no time" in said
    assert "To reproduce: pgaio check " in said
    assert not [word for word in ("--pgaio-", "--json", "repro.sql", " fsync=") if word in mail]
    assert f"pgaio: fail: {COUNTERS}" in progress
    assert f"--pgaio-accept='{COUNTERS}=" in progress
    assert "FROM scanned" in (tmp_path / "repro.sql").read_text()
    assert "FAIL" in (tmp_path / "page.html").read_text()


def test_the_search_follows_the_gates_and_a_signal_ends_it_with_the_mail(
    stock, never_combining, tmp_path
):
    check = start(stock.bindir, never_combining, "--args=-k 'scan_counters and seq'")
    for line in check.stderr:
        if line.startswith("pgaio: fail: search: "):
            check.send_signal(signal.SIGTERM)
            break
    mail, _ = check.communicate()
    run = read_record(tmp_path / "run.json")
    assert (check.returncode, run.finished) == (2, False)
    assert {gate.name: gate.verdict for gate in run.gates} == {COUNTERS: "fail", "search": "fail"}
    assert run.worst_case.found[0].script.splitlines()[-1] in mail
    assert "the run did not finish" in " ".join(mail.split())


def test_a_setting_that_the_patch_adds_gets_three_columns_and_no_other_is_varied(stock, scratch):
    older = without_settings(stock, scratch / "older", "io_combine_limit")
    chosen = (older, stock.bindir, f"--gate={COUNTERS}")
    mail, _ = (check := start(*chosen, "--vary=io_combine_limit=16,1")).communicate()
    said = " ".join(mail.split())
    assert (check.returncode, "io_combine_limit base patch, 16 patch, 1 " in said) == (0, True)
    assert re.search(rf"reads in {re.escape(COUNTERS)} (1\d\d) \1 2,\d{{3}} ", said)
    assert "--vary=io_combine_limit=16,1" in said
    for varied, cause in [("jit=on", "does not add this setting"), ("io_combine_limit=x", '"x"')]:
        _, error = (check := start(*chosen, f"--vary={varied}")).communicate()
        assert (check.returncode, cause in error) == (4, True)
    timed = ("--gate=scan[seq-cached-sync]", "--vary=io_combine_limit=1")
    _, error = (check := start(older, stock.bindir, *timed)).communicate()
    assert (check.returncode, "use pgaio compare --vary" in error) == (4, True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "a check takes two builds"),
        (["v1.patch"], "a patch file needs --source"),
        (["--source=.", "--build=17", "v1.patch"], "a check takes two builds"),
        (["--source=.", "--time-limit=soon"], "'soon' is not a number"),
        (["--source=.", "v1.patch", "-o", "v1.patch"], "v1.patch"),
        (["--source=.", "-o", "a.txt", "--json=a.txt"], "a.txt"),
        (["--source=.", "--accept=scan=2:REASON"], "your own reason"),
    ],
)
def test_a_wrong_argument_is_named_before_anything_is_built(tmp_path, capsys, arguments, said):
    (tmp_path / "v1.patch").write_text("the user's")
    assert main(["check", *arguments]) == 4
    assert said in capsys.readouterr().err
    assert (tmp_path / "v1.patch").read_text() == "the user's"


def test_the_time_limit_gives_verdicts_one_by_one_and_cuts_even_a_suspect():
    machine = noisy({"quick": 0.5, "unclear": 1.11}, 0.3, seed=1)
    limit = TimeLimit(60, machine.clock)
    gates = [Gate(machine, name) for name in ("quick", "unclear")]
    ended = [(gate.outcome, limit.has_room_for(30)) for gate in limit.run(gates)]
    assert ended == [("pass", False), ("inconclusive", False)]
    names = [variant.gate for variant in machine.sampled]
    assert names == sorted(names)
    assert machine.clock() <= 66
