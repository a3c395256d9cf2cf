"""What a run of gates does with its patch."""

import subprocess
from types import SimpleNamespace

import pytest
from helpers import copy_build, without_settings

from pytest_pgaio.run.patch import joins
from pytest_pgaio.servers.settings import Setup

GIN = ("src/backend/access/gin/*",)


@pytest.mark.parametrize(
    ("sources", "method", "file", "joined"),
    [
        (GIN, "worker", "src/backend/access/gin/ginget.c", True),
        (GIN, "worker", "ginget.c", True),
        (GIN, "worker", "gistget.c", False),
        (GIN, "sync", "src/backend/access/gin/ginget.c", False),
        ((), "io_uring", "src/backend/storage/aio/method_io_uring.c", True),
        ((), "sync", "src/backend/storage/aio/method_io_uring.c", False),
    ],
)
def test_a_cell_joins_a_run_whose_patch_changes_its_files(sources, method, file, joined):
    plan = SimpleNamespace(workload=SimpleNamespace(sources=sources), setup=Setup(method))
    assert joins(plan, [file], "worker") == joined


def test_a_stripped_build_does_not_pass(gates, broken_tid_scans, scratch):
    prefix = scratch / "stripped"
    copy_build(broken_tid_scans, prefix)
    (prefix / "bin" / "postgres").unlink()
    subprocess.run(
        ["strip", "-o", prefix / "bin/postgres", broken_tid_scans / "postgres"], check=True
    )
    builds = f"--pgaio-bindir={prefix / 'bin'}", f"--pgaio-reference={gates.bindir}"
    result = gates.run(*builds, "-k", "counters")
    assert (result.ret, set(gates.verdicts.values())) == (10, {"pass"})
    assert "what the patch changes is unknown" in result.text


def test_a_new_setting_is_tried_beside_the_verdict(project, broken_tid_scans, stock, scratch):
    older = without_settings(stock, scratch / "older", "log_executor_stats", "geqo_seed")
    project.write("def test_scan(instruction_gate): instruction_gate(CODE_PATHS['seq-wide-hot'])\n")
    builds = f"--pgaio-bindir={broken_tid_scans}", f"--pgaio-reference={older}"
    result = project.run(*builds, "--io-method=sync")
    assert set(project.verdicts.values()) == {"pass"}
    number, switch = project.record.patch.settings
    assert (number.name, number.type, number.tried) == ("geqo_seed", "real", [])
    assert (switch.name, switch.default, switch.values) == (
        "log_executor_stats",
        "off",
        ["off", "on"],
    )
    (trial,) = switch.tried
    assert (trial.value, list(trial.changes)) == ("on", ["scan[sync]"])
    text = " ".join(result.text.split())
    assert "--vary geqo_seed=VALUE" in text
    assert "log_executor_stats base patch, off patch, on" in text
    assert "with log_executor_stats=on, not judged" in text


def test_a_run_in_which_no_changed_storage_code_ran_is_not_green(project, broken_tid_scans, stock):
    project.write(
        "from pytest_pgaio import CODE_PATHS\n"
        "def test_other_code(instruction_gate): instruction_gate(CODE_PATHS['seq-wide-hot'])\n"
    )
    builds = f"--pgaio-bindir={broken_tid_scans}", f"--pgaio-reference={stock.bindir}"
    result = project.run(*builds, "--io-method=sync")
    assert (result.ret, set(project.verdicts.values())) == (10, {"pass"})
    assert "ran 0 of 1 changed functions; not run: ExecInitTidRangeScan" in result.text
