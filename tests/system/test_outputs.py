import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pytest_pgaio.cli import main
from pytest_pgaio.record.run_record import Shard, read_record
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.system.outputs import check_outputs, write_outputs


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("afile").write_text("kept")
    Path("afolder").mkdir()
    Path("here").symlink_to(".")
    Path("alink").symlink_to("afile")
    Path("loop").symlink_to("loop")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["afile/x.html"], "cannot write in .*afile: Not a directory"),
        (["loop/x.html"], "cannot write in .*loop"),
        (["/proc/x.html"], "cannot write in /proc"),
        (["afolder"], "is a folder"),
        (["x" * 300], "File name too long"),
        (["x", "x"], "clashes with -0"),
        (["x", "here/afolder/../x"], "clashes with -0"),
        (["x", "x/y"], "clashes with -0"),
        (["x/y", "x"], "clashes with -0"),
        (["afile"], "clashes with the input alink"),
        (["here/alink"], "clashes with the input alink"),
    ],
)
def test_an_output_that_would_fail_or_destroy_something_is_refused(files, cause):
    with pytest.raises(PgaioError, match=cause):
        check_outputs({f"-{n}": Path(p) for n, p in enumerate(files)}, inputs=[Path("alink")])


@pytest.mark.parametrize("logs", ["afile", "x", "x/logs"])
def test_a_folder_cannot_be_where_a_file_is_or_will_be(logs):
    with pytest.raises(PgaioError, match=r"^--logs: "):
        check_outputs({"--json": Path("x")}, folders={"--logs": Path(logs)})


def test_checking_creates_nothing():
    before = sorted(os.listdir())
    files = {"a": Path("new/a"), "b": Path("-"), "c": Path(os.devnull), "d": Path(os.devnull)}
    check_outputs(files | {"e": None}, folders={"logs": Path("new")})
    assert sorted(os.listdir()) == before


def test_a_failed_output_costs_no_other():
    outputs = [(Path("afile/a"), str), (Path("b"), lambda: 1 / 0), (Path("c" * 255), lambda: "c")]
    with pytest.raises(PgaioError, match=r"afile/a.*\n.*b: ZeroDivisionError"):
        write_outputs(outputs)
    assert Path("c" * 255).read_text() == "c"


def test_a_pipe_is_written_to_and_stays_a_pipe():
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(Path("pipe").read_text)
        write_outputs([(Path("pipe"), lambda: "text")])
    assert (reader.result(), Path("pipe").is_fifo()) == ("text", True)


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1", "out"])
def test_standard_output_is_added_to_even_where_it_is_a_file(capfd, name):
    Path("out").symlink_to("/dev/stdout")
    print("before")
    write_outputs([(Path(name), lambda: "text")])
    assert (capfd.readouterr().out, Path("out").is_symlink()) == ("before\ntext", True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_acts_only_once_the_files_are_written(number):
    program = f"""if True:
        import pathlib, signal
        from pytest_pgaio.system.outputs import write_outputs
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def make():
            signal.raise_signal({int(number)})
            return "text"
        write_outputs([(pathlib.Path(name), make) for name in "ab"])
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == -number
    assert [Path(name).read_text() for name in "ab"] == ["text", "text"]


@pytest.fixture
def shard(recorded):
    """The only shard of a run that recorded baselines, saved as 1.json."""
    for gate in recorded.gates:
        gate.verdict = "pass"
    recorded.shard = Shard(index=1, count=1, all_gates=[gate.name for gate in recorded.gates])
    recorded.updating = True
    recorded.write(Path("1.json"))
    return recorded


@pytest.mark.parametrize(
    "options", [["--json=1.json"], ["--json=x", "--html=x"], ["--baselines=afile"]]
)
def test_merge_refuses_bad_outputs_before_it_writes_any(shard, options):
    before = sorted(os.listdir())
    assert main(["merge", "1.json", "--update-baselines", *options]) == 4
    assert (sorted(os.listdir()), read_record(Path("1.json"))) == (before, shard)


def test_damaged_baselines_do_not_cost_the_joined_record(shard, capsys):
    Path(f"pg18-{shard.profile}.json").write_text("{")
    assert main(["merge", "1.json", "--update-baselines", "--baselines=.", "--json=all"]) == 4
    assert read_record(Path("all")).gates == shard.gates
    assert "is not valid JSON" in capsys.readouterr().err
