"""What is measured is what the user gave: a file's statements, what it reads, and the settings."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from pytest_pgaio import Dataset, PgbenchScript
from pytest_pgaio.builds.build import Build
from pytest_pgaio.builds.select import Choice
from pytest_pgaio.cli import main
from pytest_pgaio.hosts.clusters import Clusters
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.table import Options
from pytest_pgaio.run.comparison.grid import NamedWorkload, cells_of
from pytest_pgaio.run.comparison.plans import differing_plans
from pytest_pgaio.servers import settings
from pytest_pgaio.servers.overheard import Explained
from pytest_pgaio.servers.settings import Setup, for_build, validate
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.workloads.base import Workload
from pytest_pgaio.workloads.sql_file import SqlFile


@pytest.fixture(scope="module")
def hosts(cache, stock):
    with ExitStack() as stack:
        yield Hosts(Options(), cache, stock, stack)


@pytest.fixture(scope="module")
def server(hosts):
    with hosts.local.throwaway(hosts.subject, Setup("sync"), {}) as running:
        yield running


def write(folder, name, text, **how):
    (folder / name).write_text(text, **how)
    return folder / name


def played(server, path, **variables):
    query = SqlFile.read(path, Dataset(), variables)
    return replace(query, statements=tuple(query.play(server)[0].statements))


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("SELECT 'a\n\\t b\n\t\\x';\n\\timing on\n", ["SELECT 'a\n\\t b\n\t\\x';"]),
        ("\\x \\\\ SELECT 1;\nSELECT $$;\n\\a$$", ["SELECT 1;", "SELECT $$;\n\\a$$"]),
        ("\\set n 7\nSELECT :n, :'v', ':v', 1::int;", ["SELECT 7, 'a''b', ':v', 1::int;"]),
        ("VALUES ('SELECT 1'), ('SELECT 2')\\gexec", [..., "SELECT 1", "SELECT 2"]),
        ("SELECT 5 AS n\\gset\n\\if false\nSELECT 1;\n\\endif\nSELECT :n;", [..., "SELECT 5;"]),
        ("SELECT 'é\nLOG:  statement: x';", ["SELECT 'é\nLOG:  statement: x';"]),
    ],
)
def test_statements_are_those_that_psql_sends(server, tmp_path, text, sent):
    path = write(tmp_path, "a.sql", text, encoding="utf-16", newline="\r\n")
    found = played(server, path, v="a'b").statements
    assert len(found) == len(sent)
    assert all(wanted in (..., statement) for wanted, statement in zip(sent, found, strict=True))


def test_many_literals_that_look_like_comments_are_all_sent(server, tmp_path):
    values = ", ".join(f"('/data/{n}/*')" for n in range(20_000))
    query = played(server, write(tmp_path, "a.sql", f"SELECT count(*) FROM (VALUES {values}) v"))
    assert list(query.answer_rows(server)) == ["('20000')"]


def test_a_session_from_a_mail_runs_again_and_its_plans_are_no_answer(server, tmp_path):
    text = (
        "CREATE TEMP TABLE t AS SELECT 1;\nVACUUM t;\n/* why */ EXPLAIN ANALYZE TABLE t;\nTABLE t;"
    )
    query = played(server, write(tmp_path, "a.sql", text))
    samples = [(query.reset(server), query.execute(server))[1] for _ in range(2)]
    assert query.answer(samples[0]) == query.answer(samples[1])
    assert list(query.phases(samples[0]))[1:3] == ["2. VACUUM t", "3. EXPLAIN ANALYZE TABLE t"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT 1;\nSELEC 2;", "a.sql, line 2: syntax error"),
        ("SELECT 1;\n\\c\nSELECT 2;", "one session"),
        ("\\! true\nSELECT 1;", "one session"),
        ("SET log_statement = none;\nSELECT 1;", "sets log_statement"),
        ("\\timing on", "holds no statement"),
    ],
)
def test_a_file_that_cannot_be_timed_as_it_is_written_is_refused(server, tmp_path, text, message):
    with pytest.raises(PgaioError, match=message):
        played(server, write(tmp_path, "a.sql", text))


def test_a_variable_that_the_script_overrules_is_an_error_and_a_default_is_not(tmp_path):
    path = write(tmp_path, "a.sql", "-- \\set width 1\n\\set width 10\nSELECT :width;")
    makers = (
        lambda given: SqlFile.read(path, Dataset(), given),
        lambda given: PgbenchScript(path, Dataset(), variables=given),
        lambda given: Dataset.from_file(path, variables=given),
    )
    for make in makers:
        with pytest.raises(PgaioError, match=r"a\.sql, line 2: the script sets width itself"):
            make({"width": "1"})
    for text in ("\\if :{?width}\n\\else\n\\set width 10\n\\endif", "\\set width :width * 2"):
        path.write_text(f"{text}\nSELECT :width;")
        assert all(make({"width": "1"}) for make in makers)


@pytest.mark.parametrize(
    "reading",
    [
        "COPY t FROM '{}';",
        "copy t (a)\n  from E'{}' with (format csv);",
        "INSERT INTO t SELECT pg_read_file('{}')::int;",
        "CREATE FOREIGN TABLE f (a int) SERVER s OPTIONS (format 'csv', filename '{}');",
    ],
)
def test_data_follows_a_file_that_the_server_reads(tmp_path, reading):
    rows = write(tmp_path, "rows.csv", "1\n")
    script = write(tmp_path, "a.sql", text := f"CREATE TABLE t (a int);\n{reading.format(rows)}")

    def keys():
        return [Dataset.from_file(script).key, Dataset(text).key]

    before = keys()
    assert keys() == before
    assert not Dataset.from_file(script).unfollowed
    rows.write_text("2\n")
    assert not set(keys()) & set(before)


@pytest.mark.parametrize(
    "reading",
    [
        "COPY t FROM PROGRAM 'cat x';",
        "\\copy t from program 'cat x'",
        "COPY t FROM :'file';",
        "\\set a `cat x`",
        "DO $$ BEGIN EXECUTE format('COPY t FROM %L', 'x'); END $$;",
    ],
)
def test_what_cannot_be_followed_is_found(tmp_path, reading):
    script = write(tmp_path, "a.sql", f"COPY t FROM stdin;\nprogram 'x'\n\\.\n{reading}\n")
    assert Dataset.from_file(script).unfollowed == "a.sql, line 4"


def test_data_from_a_program_is_loaded_anew_for_each_run(hosts, scratch):
    rows = write(scratch, "rows", "1\n")
    text = f"CREATE TABLE t (a int CHECK (a = 1)); COPY t FROM PROGRAM 'cat {rows}';"
    data = Dataset.from_file(write(scratch, "program.sql", text))
    Clusters(hosts.cache, hosts.workspace).megabytes(hosts.subject, data)
    rows.write_text("2\n")
    with pytest.raises(PgaioError, match="violates check constraint"):
        Clusters(hosts.cache, hosts.workspace).megabytes(hosts.subject, data)


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("--setup", "\\copy t from data.csv"),
        ("--setup", "\\ir inner.sql"),
        ("--setup", "COPY t FROM '{}/data.csv';"),
        ("--setup", "\\copy t from program 'cat data.csv'"),
        ("--sql", "\\i inner.sql\nSELECT 1;"),
        ("--pgbench", "COPY t FROM '{}/data.csv';"),
        ("--config", "include 'data.csv'"),
    ],
)
def test_an_output_never_replaces_a_file_that_the_run_reads(
    tmp_path, monkeypatch, capsys, option, text
):
    monkeypatch.chdir(tmp_path)
    data = write(tmp_path, "data.csv", "1\n")
    write(tmp_path, "inner.sql", "\\copy t from 'data.csv'")
    write(tmp_path, "q.sql", "SELECT 1")
    write(tmp_path, "a", text.format(tmp_path))
    for command in ("compare", "advise"):
        assert main([command, "--sql", "q.sql", option, "a", "-o", "data.csv"]) == 4
        assert "data.csv clashes with the input" in capsys.readouterr().err
    assert data.read_text() == "1\n"


@pytest.fixture
def sides(stock, monkeypatch):
    """Two real builds, of which the first is made to deny that it has `jit`."""
    base, patch = (stock.with_info(name=name) for name in ("base", "patch"))
    base = Build(stock.bindir.parent / "bin" / ".." / "bin", base.info)
    vars(base)["settings"], ask = stock.settings - {"jit"}, settings.ask

    def denying(bindir, name, *more):
        return ask(bindir, "no_such" if (bindir, name) == (base.bindir, "jit") else name, *more)

    monkeypatch.setattr(settings, "ask", denying)
    return base, patch


def test_a_setting_goes_to_the_builds_that_have_it_and_errors_name_the_build(sides):
    given = {"jit": "on", "work_mem": "1MB", "ignore_system_indexes": "off"}
    validate(sides, given)
    assert [len(for_build(build, given, sides)) for build in sides] == [2, 3]
    with pytest.raises(PgaioError, match="bad server setting jit for patch"):
        validate(sides, {"jit": "maybe"})
    with pytest.raises(PgaioError, match="unknown server setting 'jitt'; did you mean 'jit'"):
        validate(sides, {"jitt": "on"})


def test_varying_a_new_setting_gives_the_base_and_the_patch_at_each_value(sides):
    builds, workloads = [Choice(build) for build in sides], [NamedWorkload("w", Workload())]
    (cell,) = cells_of(workloads, builds, [Setup("sync")], {"jit": ["off", "on"]})
    assert {name: each.settings for name, each in cell.members.items()} == {
        "base": {},
        "patch, off": {"jit": "off"},
        "patch, on": {"jit": "on"},
    }
    off, on = "patch, off", "patch, on"
    assert cell.pairs == [(off, "base"), (on, "base"), (on, off)]
    varied = {"jit": ["off", "on"], "work_mem": ["1MB", "2MB"]}
    cells = cells_of(workloads, builds, [Setup("sync")], varied)
    assert [(c.name, len(c.members)) for c in cells] == [(f"w, work_mem={n}MB", 3) for n in (1, 2)]


def test_plans_differ_by_their_nodes_and_not_by_constants_or_a_versions_wording():
    def differ(*plans):
        found = differing_plans({str(n): [Explained(f"q {n}", p)] for n, p in enumerate(plans)})
        return [list(each.values()) for each in found.values()]

    scan = "Index Scan using i on t\n  Index Cond: (a = {})"
    assert differ(scan.format(1), scan.format(2) + "\n  Disabled: true") == [[], []]
    assert differ("Sort", "Seq Scan on t") == [["Sort\nBuffers: 0"], ["Seq Scan on t\nBuffers: 0"]]
