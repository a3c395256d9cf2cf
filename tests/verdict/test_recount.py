from hypothesis import given
from hypothesis import strategies as st

from pytest_pgaio.record.counts import Counts
from pytest_pgaio.record.measures import MEASURES
from pytest_pgaio.verdict.counts import compare
from pytest_pgaio.verdict.recount import ON_ORDINARY_SERVERS, UNDER_CALLGRIND, counts_needed

measures = st.sampled_from([name for name, row in MEASURES.items() if row.exact and row.judged])
rules = st.sampled_from([UNDER_CALLGRIND, ON_ORDINARY_SERVERS])
totals = st.integers(0, 10**9)
sequences = st.lists(st.integers(10**6, 13 * 10**5), min_size=7, max_size=7)


def counted(measure, old, new, repeats):
    """The changes at which the rule stops, and how many counts it took."""
    for taken in range(1, len(old) + 1):
        sides = [[Counts(totals={measure: n}) for n in side[:taken]] for side in (old, new)]
        changes = compare(*sides)
        if counts_needed(changes, sides, repeats) <= taken:
            return changes[0], taken
    raise AssertionError("it never stopped")


@given(measures, totals, rules)
def test_equal_counts_are_taken_once(measure, total, repeats):
    change, taken = counted(measure, [total] * 7, [total] * 7, repeats)
    assert (change.outcome, taken) == ("pass", 1)


@given(measures, sequences, sequences, rules)
def test_it_always_stops_and_reports_nothing_that_has_not_repeated(measure, old, new, repeats):
    change, taken = counted(measure, old, new, repeats)
    assert taken <= repeats.most
    if change.reported:
        assert taken >= repeats.confirming
    if change.outcome == "inconclusive":
        assert taken == repeats.most


@given(measures, totals, totals, rules)
def test_a_steady_loss_fails_as_soon_as_it_is_confirmed(measure, before, after, repeats):
    row = MEASURES[measure]
    change, taken = counted(measure, [before] * 7, [after] * 7, repeats)
    assert (change.outcome == "fail") == row.is_worse(before, after)
    if change.reported:
        assert taken == (repeats.most if row.raced else repeats.confirming)


@given(measures, totals, totals, rules)
def test_one_stray_count_never_fails(measure, usual, stray, repeats):
    change, _ = counted(measure, [usual] * 7, [stray] + [usual] * 6, repeats)
    assert change.outcome != "fail"
