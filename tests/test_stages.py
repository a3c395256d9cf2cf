import pytest
from run_stages import run


@pytest.mark.parametrize(
    ("codes", "result"), [((0, 5), 0), ((5, 0), 0), ((5, 5), 5), ((5, 1), 1), ((1, 0), 1)]
)
def test_tox_finds_no_test_only_if_neither_stage_has_one(codes, result):
    left = iter(codes)
    assert run(["-k", "name"], lambda _: next(left)) == result
