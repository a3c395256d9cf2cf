"""What the reports say: names, figures that agree, nothing twice, and every chart."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pytest_pgaio import Sample
from pytest_pgaio.builds.select import reference_build, subject_build
from pytest_pgaio.cli import main
from pytest_pgaio.options.table import Options
from pytest_pgaio.record.gate import Reason
from pytest_pgaio.report import charts, gate_table
from pytest_pgaio.report.explain import failure
from pytest_pgaio.report.render import render
from pytest_pgaio.report.terminal import summary
from pytest_pgaio.report.text import write
from pytest_pgaio.verdict import wording

RELEASED = Path(__file__).parents[1] / "data" / "run-format-1.json"


@pytest.fixture
def timed(recorded):
    """A failed gate with a control and a reference."""
    return next(gate for gate in recorded.gates if gate.verdict == "fail" and gate.checks)


def samples(*costs):
    return [Sample(cost=cost, round=number) for number, cost in enumerate(costs, 1)]


def test_builds_are_named_as_they_were_given(cache, stock, never_combining, monkeypatch):
    monkeypatch.chdir(never_combining.parents[1])
    options = Options(bindir=never_combining, reference="18")
    subject = subject_build(cache, options)
    assert "(never-combining, installed;" in str(subject.info)
    assert reference_build(cache, options, subject).info.name == stock.info.version


def test_columns_name_the_builds_where_the_builds_are_compared(recorded):
    for gate in (gate for gate in recorded.gates if gate.verdict == "fail"):
        gate.sides["subject"].build_name, gate.sides["reference"].label = "my-patch", "master"
        gate.checks = [check for check in gate.checks if check.kind == "build"]
        assert failure(gate)[2].split() == ["my-patch", "master"]


def test_a_row_shows_the_rounds_that_its_ratio_is_from_or_says_why_they_differ(timed):
    timed.checks = [next(check for check in timed.checks if check.against == "control")]
    timed.sides["subject"].samples = samples(2, 2, 9, 9, 9)
    timed.sides["control"].samples = samples(1, 1)
    timed.checks[0].ratio.value = 2
    shown = write(gate_table.table([timed]), 120)
    assert ("1 s -> 2 s" in shown, "*" in shown) == (True, False)
    assert re.search(r"\nresult +2 s +1 s\n", "\n".join(failure(timed)))
    timed.checks[0].ratio.value = 1.8
    assert f"* {wording.MEDIANS_DIFFER}" in write(gate_table.table([timed]), 120)
    assert wording.MEDIANS_DIFFER in failure(timed)


@pytest.mark.parametrize("form", ["terminal", "text", "markdown", "html"])
def test_the_command_that_records_baselines_is_given_once(recorded, form):
    for number, gate in enumerate(recorded.gates):
        gate.gaps = [f"lack {number}{wording.RECORD_WITH}pytest --update-baselines"]
        gate.reasons = [Reason(code="unjudged", text="1.2x", detail=gate.gaps[0])]
        gate.verdict, gate.message = "skipped", wording.message(gate.reasons)
    lines = (line for line, _ in summary(recorded, verbose=True))
    text = "\n".join(lines) if form == "terminal" else render(recorded, form)
    assert text.count("--update-baselines") == 1


def test_a_section_with_nothing_in_it_has_no_heading(recorded):
    recorded.gates = [gate for gate in recorded.gates if gate.exact]
    recorded.gates[0].notes = []
    assert re.findall("<h2.*>(.*)</h2>", render(recorded, "html")) == [
        "What did not pass, and why",
        "This run",
    ]
    recorded.gates = []
    assert "###" not in render(recorded, "markdown")


def test_advice_says_why_its_intervals_are_not_the_gates(recorded):
    assert "differ from the gates" in render(recorded, "html")


def test_every_chart_is_drawn_with_its_figures(recorded, timed):
    def gate(name, **parameters):
        return timed.model_copy(update={"name": name, "parameters": parameters}, deep=True)

    sustained = gate("sustained[worker-3]")
    sustained.kind = "sustained"
    sustained.sides["subject"].samples = [Sample(cost=1, series=[900, 800, 9], interval=20)]
    recorded.gates = [
        sustained,
        *(gate(f"tpcb[{n}-worker-3]", clients=n) for n in (2, 77)),
        *(gate(f"range[{n}-worker-3]", selectivity=n) for n in (0.01, 55)),
        *(gate(f"fio[{n}]", workload="FioRead", blocks=128, depth=n) for n in (1, 16)),
    ]
    cost = timed.sides["subject"].cost / timed.sides["control"].cost
    sections = {part.title: part.figures for part in charts.sections(recorded)}
    sections["Samples"] = charts.samples(timed)
    texts = {
        title: " ".join(" ".join(ElementTree.fromstring(each[0].svg()).itertext()).split())
        for title, each in sections.items()
    }
    expected = {
        "Methods by client count": "77 clients",
        "Throughput over time": "60 time (s)",
        "Selectivity": "55 rows that match",
        "When io_uring should go asynchronous": f"{cost:.2f} {cost:.2f}",
        "Samples": "worker-3 sync reference",
    }
    assert texts.keys() == expected.keys()
    for title, words in expected.items():
        assert words in texts[title]
    assert "<h2>Selectivity</h2>" in render(recorded, "html")


def test_a_report_goes_to_standard_output_and_never_over_its_record(tmp_path, capsys):
    assert main(["report", str(RELEASED), "--format=markdown", "-o", "-"]) == 0
    assert capsys.readouterr().out.startswith("## FAIL")
    (record := tmp_path / "run.json").write_bytes(RELEASED.read_bytes())
    assert main(["report", str(record), "-o", str(record)]) == 4
    assert record.read_bytes() == RELEASED.read_bytes()
