"""Judging one statement of a test file."""

import pytest

from pytest_pgaio.record.counts import Counts
from pytest_pgaio.verdict.statements import Tally, grown_functions, measures


def tally(old, new, bound=None):
    """In thousands of instructions. Each pass but the first takes call graphs."""
    found = Tally(measures(bound))
    for number, pair in enumerate(zip(old, new, strict=True)):
        counts = [Counts(totals={"instructions": 1000 * total}) for total in pair]
        for pairs in (found.totals, found.graphs) if number else (found.totals,):
            pairs.add(*counts)
    return found


@pytest.mark.parametrize(
    ("old", "new", "suspect", "failed"),
    [
        ([500], [700], True, False),
        ([500] * 2, [700] * 2, True, False),
        ([500] * 3, [700] * 3, True, True),
        ([500] * 3, [540] * 3, False, False),
        ([50] * 3, [65] * 3, False, False),
        ([500, 500], [700, 500], False, False),
        ([500, 300, 400], [700, 900, 800], False, False),
        ([500, 520, 480, 510], [5000, 5100, 4900, 5000], True, True),
    ],
)
def test_a_statement_fails_once_a_loss_past_both_tolerances_has_repeated(old, new, suspect, failed):
    assert (tally(old, new).suspect, tally(old, new).failed) == (suspect, failed)


def test_the_user_s_bound_goes_over_that_for_statements():
    assert tally([5000] * 3, [5200] * 3, 1.02).failed
    assert not tally([500] * 3, [700] * 3, 1.5).failed


def graph(**own):
    parts = {"instructions": own}
    return Counts(
        totals={"instructions": sum(own.values())}, parts=parts, within={"instructions": {}}
    )


def test_a_changed_function_that_costs_several_times_as_much_is_named_unless_work_only_moved():
    old = graph(changed=300, helper=3000, rest=500_000)
    grown = graph(changed=3300, helper=3000, rest=500_000)
    assert list(grown_functions(old, grown, ["changed", "helper"])) == [("changed", 300, 3300)]
    assert not list(grown_functions(old, graph(changed=3300, rest=500_000), ["changed"]))


@pytest.mark.parametrize(
    ("splits", "cost", "failed"), [(1, 110_000, False), (1, 30_000, True), (40, 110_000, True)]
)
def test_a_page_split_that_fell_to_another_statement_is_no_regression(splits, cost, failed):
    old = Counts(totals={"instructions": 775_000})
    call = "_bt_insertonpg _bt_split"
    new = Counts(
        totals={"instructions": 890_000},
        calls={call: splits},
        within={"instructions": {call: cost}},
    )
    found = Tally(measures(None))
    for pairs in (found.totals, found.totals, found.graphs, found.totals, found.graphs):
        pairs.add(old, new)
    assert found.failed == failed
