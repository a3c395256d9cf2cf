import re
import shutil

from pytest_pgaio.cli import main
from pytest_pgaio.cli.doctor import smallest_caught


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
    word, text = findings("--pairs=0")["source builds"]
    assert (word, "needs no-such-compiler" in text, "apt-get install" in text) == ("NO", True, True)


def test_more_noise_hides_larger_slowdowns():
    assert 1.1 < smallest_caught([0.02, 0.05]) < smallest_caught([0.2, 0.5])
