import re
import shutil

from pytest_pgaio.cli import doctor, main
from pytest_pgaio.cli.doctor import smallest_caught
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.reaper import processes_in
from pytest_pgaio.system.workspace import machine_lock


def test_doctor_says_what_this_machine_can_do(hosts, capsys, monkeypatch):
    def findings(*options):
        assert main(["doctor", f"--bindir={hosts.subject.bindir}", *options]) == 0
        lines = re.findall(r"(?m)^(ok|NO)  (.{14}) (.*)", capsys.readouterr().out)
        return {name.strip(): (word, text) for word, name, text in lines}

    found = findings("--pairs=2")
    expected = dict.fromkeys(("build", "sync", "worker", "cold reads", "data disk", "cache"), True)
    expected["io_uring"] = not hosts.local.unavailable(hosts.subject, "io_uring")
    expected["sysbench"] = bool(shutil.which("sysbench"))
    assert {name: found[name][0] == "ok" for name in expected} == expected
    assert found.keys() >= {"cgroups", "latency"}
    assert "quick catches" in found["noise, scan"][1]

    monkeypatch.setenv("CC", "no-such-compiler")
    word, text = findings("--pairs=0", "--time-limit=1e6")["source builds"]
    assert (word, "needs no-such-compiler" in text, "apt-get install" in text) == ("NO", True, True)


def test_doctor_does_not_wait_for_another_run(stock, capsys):
    with machine_lock(print):
        assert main(["doctor", f"--bindir={stock.bindir}", "--time-limit=1e6"]) == 0
    said = capsys.readouterr().out
    assert re.search(r"\nok  sync .*\n(.*\n)*\?   latency +not checked: another run is", said)


def test_a_check_that_outlasts_the_limit_is_ended_and_named(stock, capsys, monkeypatch):
    def endless(hosts, method):
        with hosts.local.throwaway(hosts.subject, Setup("sync"), {}) as server:
            folders.append(hosts.workspace.path)
            server.sql("SELECT pg_sleep(1000)")

    folders = []
    monkeypatch.setattr(doctor, "_method", endless)
    assert main(["doctor", f"--bindir={stock.bindir}", "--time-limit=1"]) == 10
    assert re.search(r"\?   sync +not checked: the 1 s are up", capsys.readouterr().out)
    assert not any(folder.exists() or processes_in(folder) for folder in folders)


def test_more_noise_hides_larger_slowdowns():
    assert 1.1 < smallest_caught([0.02, 0.05]) < smallest_caught([0.2, 0.5])
