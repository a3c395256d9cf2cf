import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_pgaio.options.table import OPTIONS, Options, parse_options
from pytest_pgaio.record.gate_id import for_gate
from pytest_pgaio.system.errors import PgaioError


def test_methods_and_counts_are_read_as_people_type_them():
    options = parse_options({"io_method": "IO_URING, Sync", "io_workers": "1, 3,3 ,32"})
    assert (options.io_method, options.io_workers) == (("sync", "io_uring"), (1, 3, 32))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("io_method", "iouring", "did you mean 'io_uring'"),
        ("io_method", "", "unknown method"),
        ("io_workers", "0", "from 1 to 32"),
        ("io_workers", "3,33", "got '33'"),
        ("profile", "quik", "did you mean 'quick'"),
        *(("bound", [f"load={bad}"], "above 0") for bad in ("0", "-1", "nan", "inf")),
        ("bound", ["load=1,3"], "write it like 1.25"),
        ("accept", ["scan_counters="], "NAME=VALUE"),
        ("accept", ["instructions[*]=known +3%"], r"such as 'instructions\[\*\]=1.05:known"),
        ("accept", ["scan=0.5:faster"], "1 or more"),
        ("accept", ["scan=1.5: REASON"], "your own reason for scan"),
        ("accept", ["scan=raeds 1.5:meant"], "raeds.*reads"),
        ("accept", ["scan=1.1, reads 1.5:meant"], "expected GATE=RATIO:REASON"),
        ("size", ["scanmb=3"], "did you mean 'scan_mb'"),
        ("size", ["scan_mb=0"], "at least 1"),
        ("storage", "iops=0", "bad storage limit"),
        ("shard", "4/3", "from 1 to 3"),
        ("server", ["a=host=x"], "two or more"),
        ("prune_baselines", True, "needs --update-baselines"),
    ],
)
def test_a_bad_value_names_its_cause(name, value, message):
    with pytest.raises(PgaioError, match=message):
        parse_options({name: value})


@given(
    st.sampled_from([o for o in OPTIONS if o.kind in ("value", "list")]), st.text("a1=,/.-_ x*²")
)
def test_any_text_gives_options_or_a_clear_error(option, text):
    try:
        result = parse_options({option.name: [text] if option.kind == "list" else text})
    except PgaioError as error:
        result = str(error)
    assert isinstance(result, Options) or result.startswith("--")


@pytest.mark.parametrize("text", ["1.05", "1.05x", "5%", "+5 %"])
def test_a_bound_or_an_accepted_ratio_may_be_a_percentage(text):
    options = parse_options({"build_bound": [f"g={text}"], "accept": [f"g={text}: a=b: c"]})
    assert (options.build_bound, options.accept) == ({"g": 1.05}, {"g": (1.05, "a=b: c")})


def test_the_last_matching_pattern_wins_and_brackets_are_plain():
    table = {"load": 1.5, "load[worker-*]": 2}
    names = ("load[sync]", "load[worker-3]", "loads[sync]")
    assert [for_gate(table, name) for name in names] == [1.5, 2, None]


@pytest.mark.parametrize(
    ("arguments", "configuration", "message"),
    [
        (["--io-method=wroker"], "", "did you mean 'worker'"),
        (["--pgaio-bindir=."], "", "holds no postgres program"),
        (["--pgaio-gate=slwo"], "", "did you mean 'slow'"),
        (["--pgaio-set=shared_bufers=1GB"], "", "did you mean 'shared_buffers'"),
        (["--pgaio-set=work_mem=lots"], "", 'invalid value for parameter "work_mem"'),
        (["--pgaio-set=listen_addresses=*"], "", "not open to change"),
        (["--pgaio-reference=HEAD~1"], "", "needs --pgaio-source"),
        ([], "pgaio_bounds = slow=2", "did you mean 'pgaio_bound'"),
        ([], "pgaio_bound = slow[wroker-3]=2", "did you mean 'slow[worker-3]'"),
    ],
)
def test_bad_input_gets_one_line_before_any_gate_runs(gates, arguments, configuration, message):
    gates.configure(configuration)
    result = gates.run(*arguments)
    (line,) = filter(None, result.errlines)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in line
    assert not (gates.path / "run.json").exists()


def test_a_build_that_is_too_old_is_named(gates):
    program = gates.pytester.mkdir("old") / "postgres"
    program.write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 15.4'\n")
    program.chmod(0o755)
    assert "PostgreSQL 15.4; expected 18 or newer" in gates.run("--pgaio-bindir=old").text


def test_settings_stand_in_pyproject_too(gates):
    (gates.path / "tox.ini").unlink()
    gates.pytester.makepyprojecttoml(
        '[tool.pytest.ini_options]\npgaio_io_method = "sync,worker"\npgaio_io_workers = [1, 8]'
    )
    lines = gates.run("--collect-only", "-q", "-k", "fast").outlines
    cells = [line.partition("[")[2] for line in lines if "::" in line]
    assert cells == ["sync]", "worker-1]", "worker-8]"]


def test_a_project_that_does_not_use_the_plugin_does_not_notice_it(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_imports(request):\n"
        "    assert request.config.pluginmanager.has_plugin('pgaio')\n"
        "    assert not {'testgres', 'psycopg', 'rattler', 'pydantic'} & set(sys.modules)\n"
    )
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0
    assert "pgaio" not in done.stdout + done.stderr
