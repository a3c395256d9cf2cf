"""Files that earlier releases wrote open whole, and damaged ones are refused in words."""

import json
from contextlib import suppress
from functools import partial

import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from records import COMPARISON, DATA, FORMAT_1, FORMAT_2, FORMAT_3

from pytest_pgaio.history.baselines import read_baselines
from pytest_pgaio.history.readings import readings
from pytest_pgaio.record.gate import Acceptance
from pytest_pgaio.record.run_record import RunRecord, read_figures, read_record
from pytest_pgaio.record.upgrade import upgrade_baselines, upgrade_record
from pytest_pgaio.report.explain import failure
from pytest_pgaio.report.render import FORMATS, render
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.verdict.policy import Policy, decide

RECORDS = [FORMAT_1, FORMAT_2, FORMAT_3, COMPARISON]
BASELINES = sorted(DATA.glob("baselines-*.json"))
# Keys that format 3 holds in another place or form. The tests below follow each of them.
MOVED = {"format", "steady_counters", "calls", "system_calls_in", "prefaulted", "acceptable"}
MOVED |= {"more_instructions", "more_system_calls", "accepted", "testbeds", "testbed", "diagnosis"}
MOVED |= {"toolchain"}
MOVED_IN_4 = {"format", "toolchain"}
RENAMED = {"missed": "blocking_gaps"}


def name(path):
    return path.name


def holds(new, old, moved=MOVED):
    if isinstance(old, dict):
        kept = {RENAMED.get(key, key): value for key, value in old.items() if key not in moved}
        return all(holds(new.get(key), value, moved) for key, value in kept.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(partial(holds, moved=moved), new, old))
    return new == old


def holds_counts(new, old):
    calls = [line.rsplit(" ", 3) for line in old.get("calls", [])]
    assert new.toolchain.startswith(old["toolchain"])
    return new.parts["system calls"] == old.get("system_calls_in", {}) and all(
        (new.calls[call], new.within["instructions"][call]) == (int(times), int(cost))
        and new.within["system calls"].get(call, 0) == int(system_calls)
        for call, times, cost, system_calls in calls
    )


@pytest.mark.parametrize("path", RECORDS, ids=name)
def test_a_released_record_opens_whole_and_gives_every_report(tmp_path, path):
    old, run = json.loads(path.read_text()), read_record(path)
    assert holds(run.model_dump(mode="json"), old, MOVED if old["format"] < 3 else MOVED_IN_4)
    for gate, was in zip(run.gates, old["gates"], strict=True) if old["format"] < 3 else ():
        assert gate.testbed.startswith(was.get("testbed", ""))
        if was.get("steady_counters"):
            assert gate.counted.subject.steady().totals == was["steady_counters"]
        if was.get("counted"):
            assert holds_counts(gate.counted.subject, was["counted"]["subject"])
        for side, told in zip(gate.sides.values(), was["sides"].values(), strict=True):
            if diagnosis := told.get("diagnosis"):
                kept = {"counters": side.counts} if run.comparison else side.diagnosis.model_dump()
                assert {
                    key: value for key, value in diagnosis.items() if value
                }.items() <= kept.items()
    run.write(tmp_path / "again.json")
    assert read_record(tmp_path / "again.json") == run
    assert all(render(run, kind) for kind in FORMATS if kind != "annotations")


@pytest.mark.parametrize("path", [*BASELINES, *ROOT.glob("baselines/*.json")], ids=name)
def test_released_baselines_open_whole(tmp_path, path):
    old, baselines = json.loads(path.read_text()), read_baselines(path)
    assert holds(baselines.model_dump(mode="json"), old)
    for entry, was in zip(baselines.gates, old["gates"], strict=True):
        assert old["format"] > 2 or all(map(holds_counts, entry.counts, was.get("counts", [])))
        timings = zip(entry.testbeds.items(), was.get("testbeds", {}).items(), strict=True)
        for (testbed, timing), (old_testbed, old_timing) in timings:
            assert holds(timing.model_dump(), old_timing)
            assert (testbed == old_testbed) == old_timing.get("prefaulted", old["format"] > 2)
    baselines.write(tmp_path / "again.json")
    assert read_baselines(tmp_path / "again.json").model_dump() == baselines.model_dump()


@pytest.mark.parametrize(
    ("workload", "more", "comparable"),
    [
        ("Query", {}, True),
        ("Statement", {}, False),
        ("Query", {"totals": {"WAL writes": 3}}, False),
        ("Query", {"functions": {"_int_malloc": 20}}, False),
    ],
)
def test_old_counts_are_set_apart_only_where_todays_would_differ(workload, more, comparable):
    counts = {"toolchain": "gcc", "instructions": 1000, **more}
    gates = [{"parameters": {"workload": workload}, "counts": [counts]}]
    upgrade_baselines({"format": 3, "gates": gates})
    assert counts["toolchain"].startswith("gcc")
    assert (counts["toolchain"] == "gcc") == comparable


def test_an_old_acceptance_has_no_ratio_and_an_old_failure_can_be_accepted():
    accepted, failed, _ = read_record(FORMAT_2).gates
    assert accepted.accepted
    assert accepted.acceptance == Acceptance(once=True, reason="smaller reads are meant")
    assert failed.acceptance is None
    limits = "instructions 1.30, system calls 9.96"
    assert f"--pgaio-accept='{failed.name}={limits}:REASON'" in failure(failed)


@pytest.mark.parametrize("path", [FORMAT_1, FORMAT_2, FORMAT_3], ids=name)
def test_the_quick_reader_gives_the_same_figures(path):
    whole, brief = (
        [list(readings(run, gate)) for gate in run.gates]
        for run in (read_record(path), read_figures(path))
    )
    assert whole == brief
    assert all(whole)


MEASURE = st.sampled_from(["instructions", "system calls", "lock acquisitions", "flushes"])


@settings(max_examples=40)
@given(
    st.dictionaries(MEASURE, st.floats(1.2, 50), min_size=1),
    st.none() | st.floats(1, 60),
    st.lists(st.text(min_size=1), max_size=2),
)
def test_a_failure_of_format_3_keeps_its_measures_its_gaps_and_its_acceptance(grown, ratio, gaps):
    data = json.loads(FORMAT_3.read_text())
    was = next(gate for gate in data["gates"] if gate["kind"] == "instructions")
    was["counted"]["changes"] = [
        {"measure": measure, "before": 1000, "after": 1000 * times, "outcome": "fail"}
        for measure, times in grown.items()
    ]
    was["findings"] = [was["findings"][0] | {"times_worse": times} for times in grown.values()]
    was |= {"missed": gaps, "acceptance": {"ratio": ratio, "reason": "meant"}}
    run = RunRecord.model_validate(upgrade_record(data | {"gates": [was]}))
    (gate,) = run.gates
    assert {one.measure: one.times_worse for one in gate.findings} == pytest.approx(grown)
    assert gate.blocking_gaps == gaps
    covered = ratio is None or ratio >= max(one.times_worse for one in gate.findings)
    assert (decide(gate, Policy(acceptance=gate.acceptance)).verdict == "pass") == covered
    assert RunRecord.model_validate(upgrade_record(json.loads(run.model_dump_json()))) == run


def places(value):
    """Each dictionary or list in it, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(2, len(value))):
            yield value, key
            yield from places(value[key])


JUNK = st.sampled_from([None, 0, -1, 1e300, "", "a b", [], [[]], {}, {"a": None}, True])


@settings(max_examples=250)
@given(st.sampled_from(RECORDS + BASELINES), st.randoms(), st.lists(JUNK, max_size=2))
def test_a_damaged_old_file_opens_or_is_refused_in_words(tmp_path_factory, source, rng, junk):
    data = json.loads(source.read_text())
    holder, key = rng.choice(list(places(data)))
    del holder[key]
    for value in junk:
        holder, key = rng.choice(list(places(data)))
        holder[key] = value
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(data))
    for read in [read_baselines] if source in BASELINES else [read_record, read_figures]:
        with suppress(PgaioError):
            assert read(path).format >= 3
