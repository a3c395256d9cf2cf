"""Loading writes and AIO only reads, so this shows a method's overhead."""

from pytest_pgaio import Gate, PgbenchLoad


def test_load(gate: Gate) -> None:
    # An 18 development build loaded 1.48x slower under worker; the release is at 1.0x.
    gate(PgbenchLoad(), against="sync", at_most=1.30)
