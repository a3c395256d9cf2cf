"""Reading, judging and blaming counts. No server runs here."""

import shutil
import subprocess
import textwrap
from xml.etree import ElementTree

import pytest
from pydantic import ValidationError
from pytest_pgaio.kinds.instructions import Instructions

from pytest_pgaio.probes.callgrind.reader import mend, read_counts, source_name
from pytest_pgaio.probes.callgrind.valgrind import find_valgrind
from pytest_pgaio.record.counts import Counts
from pytest_pgaio.record.entry import Entry
from pytest_pgaio.record.gate import GateRecord
from pytest_pgaio.report.flame import COLOURS, flame_graph
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.verdict.blame import instruction_changes
from pytest_pgaio.verdict.counts import compare, counted, describe


def totals(instructions=100_000, system_calls=1000, toolchain="gcc", **more):
    return Counts(toolchain=toolchain, instructions=instructions, system_calls=system_calls, **more)


def profile(*calls, **functions):
    """Each call is "caller callee times instructions"."""
    calls = [f"{call} 0" for call in calls]
    return totals(sum(functions.values()), functions=functions, calls=calls)


@pytest.mark.parametrize(
    ("new", "bound", "outcomes"),
    [
        (totals(102_000, 1050), 1.02, ["pass", "pass"]),
        (totals(102_001, 1000), 1.02, ["fail", "pass"]),
        (totals(50_000, 1051), 1.02, ["pass", "fail"]),
        (totals(109_000, 1090), 1.10, ["pass", "pass"]),
        (totals(100_600, 1040), 1.005, ["fail", "pass"]),
        (totals(101_000, more_instructions=2000), 1.02, ["inconclusive", "pass"]),
        (totals(103_000, more_instructions=9000), 1.02, ["fail", "pass"]),
        (totals(200_000, 2000, "clang"), 1.02, [None, None]),
        (totals(200_000, 2000), None, [None, None]),
    ],
)
def test_counts_are_held_to_their_bounds_within_one_toolchain(new, bound, outcomes):
    assert [change.outcome for change in compare(totals(), new, bound)] == outcomes


@pytest.mark.parametrize(("after", "outcome"), [(11, "pass"), (12, "fail")])
def test_a_few_more_system_calls_are_no_change(after, outcome):
    assert compare(totals(system_calls=3), totals(system_calls=after))[1].outcome == outcome


def test_a_varying_reference_cannot_fail_the_subject():
    old = totals(more_instructions=5000)
    assert compare(old, totals(104_000))[0].outcome == "inconclusive"


@pytest.mark.parametrize(("scan", "named"), [(1004, 0), (1005, 1), (996, 0), (995, 1)])
def test_changes_either_way_are_reported_from_half_a_percent(scan, named):
    assert len(compare(profile(scan=1000), profile(scan=scan))[0].movers) == named


ONCE = profile("scan look 800 5000", "look hash 800 4000", scan=95_000, look=1000, hash=4000)
TWICE = profile("scan look 1600 10000", "look hash 1600 8000", scan=95_000, look=2000, hash=8000)


def test_blame_leads_to_where_the_extra_calls_begin():
    assert describe(compare(ONCE, TWICE)[0]) == (
        "+5.0% instructions: hash +4,000, called from look (800 -> 1,600 calls) under scan"
    )
    assert describe(compare(TWICE, ONCE)[0]).startswith("-4.8% instructions: hash -4,000, called")


def test_trimmed_counts_blame_the_same_function_and_invent_no_figure():
    assert "hash +4,000, called from look (800 -> 1,600" in describe(
        compare(ONCE.trimmed(2), TWICE)[0]
    )
    new = profile("scan slip 7 9000", scan=95_000, look=1000, hash=4000, slip=9000)
    assert describe(compare(ONCE.trimmed(2), new)[0]).endswith(
        "slip +5,000, called from scan (7 calls)"
    )


@pytest.mark.parametrize(
    "moved",
    [
        profile("top slow 1 400", top=9100, slow=400),
        profile(
            "top renamed 1 9000",
            "renamed in 1 5000",
            top=100,
            renamed=4000,
            slow=400,
            **{"in": 5000},
        ),
        profile(
            "top a 1 9000", "a b 1 5000", "b c 1 4000", top=100, a=4000, b=1000, c=4000, slow=400
        ),
    ],
    ids=["inlined twice over", "renamed", "split"],
)
def test_work_that_only_moves_is_not_blamed(moved):
    old = profile("top a 1 9000", "a b 1 5000", top=100, a=4000, b=5000, slow=100)
    changes = instruction_changes(old, moved)
    assert {name: change for name, change in changes.items() if change} == {"slow": 300}


@pytest.mark.parametrize(
    "symbol", ["f", "f.isra.0", "f.constprop.0.isra.0", "f.part.3", "f.cold", "f@@GLIBC_2.4", "f'2"]
)
def test_a_symbol_goes_by_its_name_in_the_source(symbol):
    assert source_name(symbol) == "f"


PROGRAM = """
#include <unistd.h>
volatile long sink;
static HOW void big(long *unused, int n) { for (int i = 0; i < n; i++) sink += i; }
__attribute__((noinline)) void small(void) { for (int i = 0; i < 20; i++) sink += i; }
__attribute__((noinline)) void WaitLatch(void) { for (int i = 0; i < 50 * N; i++) getuid(); }
int main(void) {
    for (int i = 0; i < 1000; i++) {
        big(0, 1000);
        for (int j = 0; j < N; j++) { small(); if (i < 100) getppid(); }
    }
    WaitLatch();
}
"""


@pytest.fixture
def count_program(hosts, scratch):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    valgrind = find_valgrind(hosts.cache, hosts.workspace)

    def count(name, *flags):
        (folder := scratch / name).mkdir()
        compiler = ["cc", "-O2", *flags, "-x", "c", "-o", scratch / f"{name}.exe", "-"]
        subprocess.run(compiler, input=PROGRAM, text=True, check=True)
        subprocess.run([*valgrind.command(folder), scratch / f"{name}.exe"], check=True)
        return read_counts([mend(path.read_text()) for path in folder.iterdir()], "cc")

    return count


def test_a_real_compilers_inlining_and_clones_do_not_mislead(count_program):
    old = count_program("old", "-DN=1", "-DHOW=__attribute__((noinline))")
    new = count_program("new", "-DN=3", "-DHOW=inline __attribute__((always_inline))")
    assert old.functions["big"] > 0.8 * old.instructions
    assert "big" not in new.functions
    instructions, system_calls = compare(old, new)
    assert instructions.outcome == system_calls.outcome == "fail"
    assert "instructions: small +" in describe(instructions)
    assert "called from main (1,000 -> 3,000 calls)" in describe(instructions)
    # The 100 more calls of getuid are made while waiting.
    assert system_calls.after - system_calls.before == 200
    assert "getppid +200, called from main (100 -> 300 calls)" in describe(system_calls)


def test_a_stripped_program_is_counted_and_no_address_is_blamed(count_program):
    flags = ("-DN=1", "-DHOW=__attribute__((noinline))", "-rdynamic")
    named, stripped = count_program("named", *flags), count_program("stripped", *flags, "-s")
    assert stripped.instructions == pytest.approx(named.instructions, rel=0.001)
    assert stripped.functions["main"] == named.functions["main"] + named.functions["big"]
    assert not [name for name in stripped.functions if name.startswith("0x")]


FILE = f"""events: Ir sysCount sysTime
fn=(1) loop
0 400
cfn=(2) work
calls=3 0
0 {2**64 - 400} {2**64 - 1}
fn=(2)
0 600 5
totals: 1000 6 0
"""


def test_a_call_that_a_mark_interrupted_is_mended():
    assert read_counts([mend(FILE)], "").calls == [("loop", "work", 3, 600, 5)]


def test_system_calls_of_waits_do_not_count_even_if_carried_over_from_an_earlier_file():
    backend = """
        fn=(1) load
        0 50
        cfn=(2) read
        calls=19 0
        0 133 19
        fn=(3) drain
        cfn=(2)
        calls=257 0
        0 0 257
        fn=(2)
        0 133 741
    """
    assert read_counts([textwrap.dedent(backend)], "").system_calls_in == {"read": 19}


def test_a_file_that_is_cut_short_is_an_error():
    with pytest.raises(PgaioError, match="cut short"):
        mend(FILE.partition("totals")[0])


@pytest.mark.parametrize("call", ["a b 1 2", "a b 1 -2 3", "a b one 2 3", 7])
def test_a_damaged_stored_call_is_refused(call):
    with pytest.raises(ValidationError):
        totals(calls=[call])


def boxes_of(chart):
    groups = ElementTree.fromstring(chart.svg).iter("g")
    return {box.findtext("text"): box.find("rect").get("fill") for box in groups}


def test_the_flame_graph_colours_what_grew_and_what_shrank():
    worse, better = counted(TWICE, ONCE, "reference", 1.02), counted(ONCE, TWICE, "reference", 1.02)
    assert boxes_of(flame_graph(worse)) == {
        "scan": f"rgb{COLOURS[2]}",
        "look": f"rgb{COLOURS[3]}",
        "hash": f"rgb{COLOURS[4]}",
    }
    assert boxes_of(flame_graph(better))["hash"] == f"rgb{COLOURS[0]}"
    assert flame_graph(counted(ONCE, ONCE, "reference", 1.02)) is None


def test_names_in_the_flame_graph_stay_text():
    name = "<script>&"
    new = profile(f"scan {name} 1 9000", scan=95_000, **{name: 9000})
    assert name in boxes_of(flame_graph(counted(new, profile(scan=95_000), "reference", 1.02)))


def test_stored_counts_stay_until_they_move_and_are_kept_by_toolchain():
    def store(entry, counts):
        evidence = counted(counts, None, "", 1.02)
        gate = GateRecord(id="g", name="g", kind="instructions", verdict="pass", counted=evidence)
        stored = Instructions().store(gate, entry, absolute=False)
        return Entry.model_validate_json(stored.model_dump_json())

    first = store(Entry(gate="g", parameters={}, build="0" * 16), ONCE)
    assert store(first, ONCE.model_copy(update={"instructions": 100_050})) == first
    assert Instructions().got_worse(first, store(first, TWICE), "")
    both = store(first, totals(toolchain="clang"))
    assert [counts.toolchain for counts in both.counts] == ["gcc", "clang"]
    assert not Instructions().got_worse(first, both, "")
    assert "hash +4,000, called from look" in describe(compare(both.counts[0], TWICE)[0])
