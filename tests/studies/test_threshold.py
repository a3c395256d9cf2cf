import math
import re

import pytest
from helpers import SUITE
from hypothesis import given
from hypothesis import strategies as st

from pytest_pgaio.cli import main
from pytest_pgaio.studies import grid_file, threshold
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.verdict.policy import conclude

# From Andres Freund's fio results on many cores (pgsql-hackers, April 2026).
PUBLISHED = """nblocks\tiod\tasync\tbw_gib_s\tlat_usec
1\t1\t0\t4.2075\t1.5802
1\t1\t1\t1.0462\t6.9652
1\t2\t0\t4.1362\t3.4533
1\t2\t1\t1.9284\t7.6040
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "grid.tsv").write_text(text, encoding=encoding, newline="")
    return grid_file.read_tsv(tmp_path / "grid.tsv")


def test_the_cost_is_inline_bandwidth_over_async_bandwidth(tmp_path):
    cost = threshold.costs(read(tmp_path, PUBLISHED))
    assert cost == pytest.approx({(1, 1): 4.02, (1, 2): 2.14}, abs=0.01)
    assert threshold.suggestion(cost) == (math.inf, math.inf)


def test_crossovers_worst_cells_and_the_suggestion():
    cost = {(1, 1): 2.4, (1, 4): 1.2, (1, 8): 0.9, (8, 1): 1.3, (8, 4): 0.8, (8, 8): 0.5}
    assert threshold.crossovers(cost) == {1: 8, 8: 4}
    assert threshold.worst(cost, threshold.RULES["18"]) == (0.9, 1, 8)
    assert threshold.worst(cost, threshold.RULES["19"]) == (1.3, 8, 1)
    assert threshold.suggestion(cost) == (8, math.inf)


@pytest.mark.parametrize(
    ("resave", "encoding"),
    [
        (lambda text: text.replace("\n", "\r\n") + "\t\t\t\t\r\n", "utf-16"),
        (lambda text: "My results\n\n" + text.replace("\t", ";").replace(".", ","), "utf-8-sig"),
        (lambda text: text.replace("\t", "   ").upper(), "utf-8"),
        (lambda text: text.replace("\t", ", "), "utf-8"),
    ],
)
def test_a_resaved_file_reads_the_same(tmp_path, resave, encoding):
    assert read(tmp_path, resave(PUBLISHED), encoding) == read(tmp_path, PUBLISHED)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("4.2075", "0", "line 2: bw_gib_s is '0'"),
        ("4.2075", "nan", "line 2: bw_gib_s"),
        ("\t6.9652", "", "line 3: lat_usec"),
        ("1\t2\t1", "1\t4\t1", "lacks nblocks 1, iod 2 with async 1"),
        ("1\t2\t1", "1\t2\t0", "line 5 repeats"),
        ("iod", "depth", "column iod"),
    ],
)
def test_a_damaged_file_names_the_line(tmp_path, old, new, cause):
    with pytest.raises(PgaioError, match=cause):
        read(tmp_path, PUBLISHED.replace(old, new))


@pytest.mark.parametrize(
    ("bandwidth", "latency", "value"),
    [
        ("4.2", "1,234", 1234),
        ("4,2", "1,234", 1.234),
        ("4,2", "1.234", 1234),
        ("4,2", "1\xa0234,5", 1234.5),
        ("4", "1,234.5", 1234.5),
        ("4.2", "0,234", 0.234),
    ],
)
def test_the_bandwidths_say_which_mark_is_the_decimal_one(tmp_path, bandwidth, latency, value):
    rows = "".join(f"1;1;{forced};{bandwidth};{latency}\n" for forced in (0, 1))
    assert read(tmp_path, f"{';'.join(grid_file.COLUMNS)}\n{rows}")[1, 1, 0].latency == value


@given(st.dictionaries(st.tuples(*[st.integers(1, 5)] * 2), st.floats(0.2, 1.3), min_size=1))
def test_no_rule_within_the_bound_is_better_than_the_suggested_one(cost):
    def sent(depth, blocks):
        return [ratio for (b, d), ratio in cost.items() if d >= depth or b >= blocks]

    rules = [sent(depth, blocks) for depth in range(1, 7) for blocks in range(1, 7)]
    best = min(math.prod(rule) for rule in rules if max(rule, default=1) <= threshold.BOUND)
    suggested = sent(*threshold.suggestion(cost))
    assert max(suggested, default=1) <= threshold.BOUND
    assert math.prod(suggested) == pytest.approx(best)


def test_a_grid_of_128_by_128_is_analyzed_and_never_exported_over_itself(tmp_path, capsys):
    grid = {
        (blocks, depth, forced): grid_file.FioResult(1 if forced else 2 if depth < 9 else 0.5, 1)
        for blocks in range(1, 129)
        for depth in range(1, 129)
        for forced in (0, 1)
    }
    (path := tmp_path / "grid.tsv").write_text(grid_file.to_tsv(grid))
    assert main(["fio", str(path)]) == 0
    assert capsys.readouterr().out.endswith("go async from depth 9\n")
    assert main(["fio", str(path), f"--export={path}"]) == 4


figures = st.integers(1, 10**8).map(lambda n: n / 10**4)


@given(st.sets(st.tuples(st.integers(1, 128), st.integers(1, 32)), min_size=1), figures, figures)
def test_an_exported_grid_reads_back(tmp_path_factory, cells, bandwidth, latency):
    grid = {(*cell, n): grid_file.FioResult(bandwidth, latency) for cell in cells for n in (0, 1)}
    assert read(tmp_path_factory.getbasetemp(), grid_file.to_tsv(grid)) == grid


def test_builds_are_compared_although_the_sides_do_not_straddle_the_threshold(
    project, io_uring, never_combining
):
    project.write("""
        def test_moved(gate):
            sleep = "CASE current_setting('io_combine_limit') WHEN '8kB' THEN 0.1 ELSE 0 END"
            def side(goes_async):
                sql = f"SELECT count(*), pg_sleep({sleep}) FROM t"
                inline = {"effective_io_concurrency": "1"}
                return Query(sql, DATA, ["t"], settings=inline, goes_async=goes_async)
            gate(side(True), against=side(False), at_most=1.10)
    """)
    builds = (never_combining, project.bindir)
    for (subject, reference), verdict in ((builds, "fail"), (builds[::-1], "inconclusive")):
        options = (f"--pgaio-bindir={subject}", f"--pgaio-reference={reference}")
        project.run("--io-method=io_uring", *options)
        gate = project.gate("moved")
        assert (gate.verdict, [check.kind for check in gate.checks]) == (verdict, ["build"])
        assert "stayed inline" in gate.message


def test_a_real_grid_is_exported_and_analyzed_offline(project, io_uring, capsys):
    options = ("--io-method=io_uring", "--pgaio-gate=threshold_fio[one-core-*")
    sizes = ("--pgaio-size=fio_blocks=16", "--pgaio-size=fio_depth=1,16", "--pgaio-max-pairs=1")
    assert "worst under 18's rule" in project.run(*SUITE, *options, *sizes).text
    assert set(project.verdicts.values()) == {"skipped"}
    capsys.readouterr()
    assert main(["fio", "run.json", "--one-core", "--export=grid.tsv"]) == 0
    assert main(["fio", "grid.tsv"]) == 0
    assert len(re.findall("18's rule: .* at 16 blocks, depth 16", capsys.readouterr().out)) == 2

    project.run(*SUITE, *options, *sizes, f"--pgaio-reference={project.bindir}")
    assert all("fio measures the kernel" in gate.message for gate in project.record.gates)
    assert conclude(project.record).code != 0
