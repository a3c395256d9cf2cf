"""What a run's reports say at a glance, and how they fit a terminal and a mail."""

import re
import shlex
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from records import FORMAT_2

from pytest_pgaio.options.table import parse_options
from pytest_pgaio.record.counts import Counted, Counts
from pytest_pgaio.record.gate import Acceptance, Estimate, Evidence, Fault
from pytest_pgaio.record.patch import DiffLine, NotRun, Patch
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.report import facts, flame, text
from pytest_pgaio.report.document import Items, Paragraph, Row, Table
from pytest_pgaio.report.explain import cause, failure
from pytest_pgaio.report.html import RatioAxis
from pytest_pgaio.report.render import render
from pytest_pgaio.report.terminal import summary
from pytest_pgaio.report.verdict import verdict_line
from pytest_pgaio.run.task import Label, judged
from pytest_pgaio.servers.settings import COMMON, FIXED
from pytest_pgaio.verdict import counts
from pytest_pgaio.verdict.policy import Policy

FORMS = ["terminal", "text", "markdown", "html"]
NOT_RUN = [NotRun(file="bufmgr.c", function=f, lines=n) for f, n in (("BufferSync", 88), ("g", 47))]
PATCH = Patch(
    unit="lines", changed=297, ran=162, storage_changed=297, storage_ran=162, not_run=NOT_RUN
)


@pytest.fixture
def red():
    """An accepted counter gate, a failed instruction gate and a failed timed gate."""
    return read_record(FORMAT_2)


@pytest.fixture
def green(red):
    red.gates = [
        gate.model_copy(update={"name": f"n{n}_{gate.name}", "verdict": "pass", "reasons": []})
        for n in range(70)
        for gate in red.gates
    ]
    red.command = "pytest --io-method=all --pgaio-source=."
    return red


def shown(run, form):
    """With each line's end as a space."""
    lines = (line for line, _ in summary(run)) if form == "terminal" else [render(run, form)]
    return " ".join(" ".join(lines).replace("\\", "").split())


@pytest.mark.parametrize("width", [80, 100, 140])
@pytest.mark.parametrize("verbose", [False, True])
def test_the_summary_fits_the_terminal_and_splits_no_figure(red, width, verbose):
    for gate in red.gates:
        gate.sides["reference"].label = "/home/someone/builds/postgresql-master/install/bin"
    lines = [line for line, _ in summary(red, verbose=verbose, width=width)]
    too_long = [line for line in lines if len(line) > width and "--pgaio-accept=" not in line]
    assert too_long in ([], [verdict_line(red)])
    assert any(re.search(r"reference .*1.76x \(1.42 to 2.10\).* 1.10x", line) for line in lines)
    assert not any(re.search(r"^\s*(kB|ms|->|to \d)|(->|\d to)$", line) for line in lines)


WORDS = st.lists(st.sampled_from(["::error::x", "12 ms", "word", "x" * 90, "\n", " "]), max_size=40)


@given(WORDS.map(" ".join), st.integers(40, 100))
def test_no_line_is_too_long_or_starts_a_command_of_a_ci_runner(words, width):
    table = Table(["a", "b", "c"], [Row([words, words, "12 ms"])])
    lines = text.plain_lines([Paragraph(words), Items([words], words), table], width)
    assert not any(line.lstrip().startswith("::") for line in lines)
    assert "::" in words or max(map(len, lines)) <= width


def test_a_passing_report_is_one_screen(green):
    green.patch = PATCH
    settings = {"io_method": "sync", **COMMON, **FIXED}
    for side in (side for gate in green.gates for side in gate.sides.values()):
        side.settings = settings
    assert len(render(green, "text").splitlines()) <= 40
    green.notes = ["a warning that takes a line"] * 3
    for gate in green.gates[2:20:3]:
        gate.verdict, gate.findings = "inconclusive", []
    assert len(render(green, "text").splitlines()) <= 40


@pytest.mark.parametrize("form", FORMS)
def test_all_that_was_not_checked_follows_the_verdict_of_a_red_run_too(red, form):
    red.left_out = {"the latency gates": "no delayed disk can be made"}
    red.unavailable = {"io_uring": "a sysctl forbids it"}
    skipped = {"verdict": "skipped", "fault": Fault(kind="skipped", text="needs contrib")}
    red.gates += [
        red.gates[0].model_copy(update={"name": "amcheck", **skipped}),
        red.gates[2].model_copy(update={"name": "unclear", "verdict": "inconclusive"}),
    ]
    red.gates[0].gaps = ["buffers were not counted"]
    after = shown(red, form).partition("FAIL: ")[2].partition("Not checked")[2]
    for said in (
        "io_uring was NOT tested: a sysctl forbids it",
        "the latency gates: no delayed disk can be made",
        "amcheck: skipped: needs contrib",
        "unclear: inconclusive",
        ": buffers were not counted",
    ):
        assert said in after[:450]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({}, "; ran 162 of 297 changed lines; not run: BufferSync (88), g (47)"),
        ({"storage_changed": 0}, "; no storage code changed; ran 162 of 297 changed lines"),
        ({"unknown": "it is stripped"}, "cannot be known: it is stripped"),
    ],
)
def test_the_verdict_says_which_changed_lines_ran(green, changes, said):
    green.patch = PATCH.model_copy(update=changes)
    assert verdict_line(green).startswith("PASS")
    assert verdict_line(green).endswith(said)


@pytest.mark.parametrize("form", FORMS)
def test_an_undecided_run_says_what_to_do_or_what_was_missed(green, form):
    green.gates, green.patch = green.gates[:1], PATCH.model_copy(update={"storage_ran": 0})
    assert re.search("UNDECIDED: .* a gate of your own .*pgaio search", shown(green, form))
    green.gates[0].blocking_gaps = ["valgrind cannot run here"]
    assert re.search("UNDECIDED: a comparison .*: valgrind cannot run here", shown(green, form))


def test_the_page_marks_each_changed_line_with_its_instructions(green):
    lines = [
        DiffLine(number=7, text="if (a < b)", state="ran", instructions=12_345),
        DiffLine(number=8, text="<script>", state="not run"),
    ]
    green.gates, green.patch = green.gates[:1], PATCH.model_copy(update={"diff": {"a.c": lines}})
    cells = re.findall("<td[^>]*>(.*?)</td>", render(green, "html"))
    assert "7|ran|12,345|+ if (a &lt; b)|8|not run||+ &lt;script&gt;" in "|".join(cells)


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_failures_with_one_cause_share_one_account_and_each_can_be_accepted(red, form):
    failed = red.gates[1]
    red.gates = [failed.model_copy(update={"name": f"g{number}"}) for number in range(5)]
    assert cause(failed) == "errstart"
    assert shown(red, form).count("also system calls: pread") == 1
    assert re.findall(r"(g\d)=instructions 1.30, system calls 9.96:REASON", shown(red, form)) == [
        g.name for g in red.gates
    ]


def exact_gate(gate, locks, instructions, atomics=1000, accept=()):
    def side(*totals):
        names = ("lock acquisitions", "instructions", "atomic operations")
        return [Counts(totals=dict(zip(names, totals, strict=True)))]

    compared = counts.counted(side(locks, instructions, atomics), side(100, 10**6, 1000), "stored")
    evidence = Evidence(counted=compared, findings=counts.findings("exact", compared.changes))
    given = parse_options({"accept": accept}).accept.get(gate)
    label = Label(gate, gate, "instructions", exact=True)
    return judged(label, evidence, Policy(acceptance=Acceptance.of(*given) if given else None))


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        ((1300, 1_290_000), "pass"),
        ((1300, 1_320_000), "fail"),
        ((1330, 1_290_000), "fail"),
        ((1300, 1_290_000, 1100), "fail"),
    ],
)
def test_the_printed_acceptance_holds_each_measure_to_its_own_size(red, later, verdict):
    red.gates = [exact_gate("g", 1300, 1_290_000)]
    (line,) = (shlex.split(line)[0] for line, _ in summary(red) if "--pgaio-accept" in line)
    pasted = line.removeprefix("--pgaio-accept=").replace("REASON", "meant")
    assert exact_gate("g", *later, accept=[pasted]).verdict == verdict
    assert exact_gate("g", *later, accept=["g=14:a bare ratio is for all"]).verdict == "pass"


def test_an_acceptance_is_named_in_its_row_and_when_it_is_no_longer_needed(red):
    red.gates = [
        exact_gate("moved", 100, 1_068_000, accept=["moved=1.1:of a family"]),
        exact_gate("sibling", 100, 10**6, accept=["sibling=1.1:of a family"]),
        exact_gate("still", 100, 10**6, accept=["still=1.1:long ago"]),
    ]
    assert re.search(r"moved .*1.068x instructions 1.02x accepted", shown(red, "terminal"))
    assert verdict_line(red).endswith("; accepted: moved; acceptance no longer needed: still")


def test_the_header_shows_each_moved_bound(red):
    red.options = {"--pgaio-build-bound": {"instructions": 5}, "--pgaio-bound": {"scan": 1.5}}
    assert facts.header(red)[-2:] == [
        "moved fixed bound: scan to 1.5x (+50.0%)",
        "moved bound against the reference: instructions to 5x (+400.0%)",
    ]


@pytest.mark.parametrize("form", FORMS)
def test_the_wider_bound_that_a_gate_cleared_is_shown(red, form):
    (gate,) = red.gates = red.gates[2:]
    gate.verdict, gate.checks[-1].outcome, gate.checks[-1].cleared = "pass", "pass", 1.25
    assert "1.25x" in shown(red, form)


@pytest.mark.parametrize(
    ("ends", "said"),
    [((0.75, 2.08), "still wide"), ((0, None), "still wide"), ((1.06, 1.11), "so near its bound")],
)
def test_the_advice_on_an_inconclusive_gate_fits_its_interval(red, ends, said):
    gate, check = red.gates[2], red.gates[2].checks[-1]
    gate.verdict = check.outcome = "inconclusive"
    check.more_pairs, check.ratio = None, Estimate(value=1.08, low=ends[0], high=ends[1], pairs=10)
    assert said in " ".join(failure(gate))


def test_the_axis_of_ratios_keeps_a_small_ratio_apart_from_its_bound():
    ratio = Estimate(value=0.09, low=0.08, high=0.1, pairs=9)
    axis = RatioAxis.covering(Table(["gate"], [Row(["g"], ratio=ratio, bound=0.33)]))
    assert 0 < axis.place(0.09) < axis.place(0.33) - 30 < axis.place(1) < 100


@pytest.mark.parametrize(("change", "colour"), [(9000, -1), (-9000, 0)])
def test_the_flame_graph_colours_what_changed_and_keeps_names_as_text(change, colour):
    name = "<script>&"
    counts = Counts(
        totals={"instructions": 100_000},
        parts={"instructions": {"scan": 50_000, name: 50_000}},
        within={"instructions": {f"scan {name}": 50_000, f"{name} scan2": 1}},
    )
    (figure,) = flame.flame_graph(Counted(subject=counts, other=Counts(), moved={name: change}))
    boxes = {
        box.findtext("text"): (box.find("rect").get("fill"), float(box.find("rect").get("width")))
        for box in ElementTree.fromstring(figure.svg()).iter("g")
    }
    assert boxes == {"scan": (flame.COLOURS[2], 1199), name: (flame.COLOURS[colour], 599)}
