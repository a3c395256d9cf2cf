import csv
import io
import shlex
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from pytest_pgaio import Sample
from pytest_pgaio.cli import main
from pytest_pgaio.report import advice, markdown
from pytest_pgaio.report.explain import failure
from pytest_pgaio.report.render import render

RELEASED = Path(__file__).parents[1] / "data" / "run-format-1.json"
NASTY = "=1+1 <img src=x onerror=alert(1)> | $x^$ ``` [a](b) %0A\n::error::owned"


@pytest.fixture
def hostile(recorded):
    recorded.subject.branch = recorded.command = NASTY
    for gate in recorded.gates:
        gate.name = gate.message = gate.rerun = NASTY
        for side in gate.sides.values():
            side.label = NASTY
    return recorded


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.parametrize(
    ("run", "width", "scheme"), [("recorded", 1280, "light"), ("hostile", 380, "dark")]
)
def test_the_html_works_offline_and_fits_the_screen(request, browser, tmp_path, run, width, scheme):
    record = request.getfixturevalue(run)
    (tmp_path / "report.html").write_text(render(record, "html"), encoding="utf-8")
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    events = []
    for event in ("console", "pageerror", "dialog", "request"):
        page.on(event, lambda thing: events.append(getattr(thing, "url", thing)))
    page.goto((tmp_path / "report.html").as_uri())
    assert events == [page.url]
    assert page.inner_text("h1").startswith("FAIL")
    assert page.locator("svg").count() >= (1 if run == "hostile" else 2)
    assert page.locator("img, script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert run != "hostile" or "<img src=x onerror=alert(1)>" in page.inner_text("body")


def test_text_stays_text_in_markdown_annotations_and_csv(hostile):
    prose = "".join(render(hostile, "markdown").split("\n````")[::2])
    assert "<img" not in prose
    assert "[a](b)" not in prose
    lines = render(hostile, "annotations").splitlines()
    assert all(line.startswith(("::error title=", "::warning title=")) for line in lines)
    assert "%250A%0A" in lines[-1]
    rows = list(csv.DictReader(io.StringIO(render(hostile, "csv"))))
    assert {row["gate"] for row in rows} == {"'" + NASTY}
    assert len(rows) == sum(len(s.samples) for g in hostile.gates for s in g.sides.values())


def test_markdown_puts_failures_first_and_stays_within_the_limit(recorded):
    failed = next(gate for gate in recorded.gates if gate.verdict == "fail")
    recorded.gates = [failed.model_copy(update={"verdict": "skipped", "name": "x" * 500})] * 3000
    recorded.gates.append(failed)
    text = render(recorded, "markdown")
    assert len(text.encode()) <= 2**20
    assert text.endswith(markdown.CUT)
    assert markdown.escape(failed.message) in text[:3000]


def test_plain_text_has_72_columns_and_a_command_that_can_be_pasted(recorded):
    recorded.command = shlex.join(
        ["pytest", "--pgaio-source=/" + "long path/" * 20, "-k", "a or b"]
    )
    text = render(recorded, "text")
    assert max(map(len, text.splitlines())) <= 72
    pasted = text[text.rindex("\npytest") :].replace("\\\n", "")
    assert shlex.split(pasted) == shlex.split(recorded.command)


def test_the_explanation_leads_with_the_size_of_reads(recorded):
    leads = {gate.kind: failure(gate)[1] for gate in recorded.gates if gate.verdict == "fail"}
    assert leads.keys() == {"timed", "counter"}
    assert all("kB -> 8 kB a read" in lead for lead in leads.values())


def test_a_noisy_machine_is_named(recorded):
    gate = next(gate for gate in recorded.gates if gate.verdict == "fail" and gate.checks)
    gate.noise["CPU steal"] = 0.2
    assert any(line.startswith("the machine was noisy") for line in failure(gate))


@pytest.mark.parametrize(
    ("ratios", "last_line"),
    [
        ([0.5, 1.0], "Leave postgresql.conf as it is"),
        ([2.0, 1.0], "io_method = sync"),
        ([1.0, 1.0], "Leave postgresql.conf as it is"),
        ([0.5, 2.0], "Leave postgresql.conf as it is"),
    ],
)
def test_advice_ends_in_settings_only_where_the_evidence_carries_them(recorded, ratios, last_line):
    model = next(gate for gate in recorded.gates if gate.name.endswith("worker-3]") and gate.checks)
    recorded.gates = [model.model_copy(deep=True) for _ in ratios]
    for number, (gate, ratio) in enumerate(zip(recorded.gates, ratios, strict=True)):
        gate.name, gate.verdict = f"workload{number}[worker-3]", "pass"
        gate.parameters["number"] = number
        gate.sides["subject"].samples = [Sample(cost=ratio, round=n) for n in range(1, 21)]
        gate.sides["control"].samples = [Sample(cost=1, round=n) for n in range(1, 21)]
    assert last_line in advice.advice(recorded)[-1]


def test_prices_give_throughput_per_dollar(recorded):
    gate = next(gate for gate in recorded.gates if "control" in gate.sides)
    gate.sides["control"].samples = [Sample(cost=0.001)]
    recorded.gates, recorded.storage = [gate], "gp3"
    assert "gp3 sync 2.5 " in advice.per_dollar([recorded], {"gp3": 400})[0]


def test_the_command_makes_each_report_from_the_record_alone(tmp_path, capsys):
    assert main(["report", str(RELEASED), "-o", str(tmp_path / "summary.md")]) == 0
    assert (tmp_path / "summary.md").read_text().startswith("## FAIL")
    assert main(["advise", str(RELEASED)]) == 0
    assert "postgresql.conf" in capsys.readouterr().out
    assert main(["report", str(tmp_path / "summary.md")]) == 4
    assert "summary.md is not valid JSON" in capsys.readouterr().err
