"""Checkpoints write in the same way under every method, so only builds are compared."""

import pytest

from pytest_pgaio import CODE_PATHS, Checkpoint, CounterGate, Gate

pytestmark = pytest.mark.pgaio(only="worker", smoke=[])


@pytest.mark.parametrize("kind", ["dense", "scattered", "bgwriter"])
def test_checkpoint_counters(counter_gate: CounterGate, kind: str) -> None:
    counter_gate(CODE_PATHS[f"checkpoint-{kind}"])


@pytest.mark.pgaio(quick=["dense-*"])
@pytest.mark.parametrize("kind", ["dense", "scattered"])
def test_checkpoint(gate: Gate, kind: str) -> None:
    gate(Checkpoint(kind), against=None)
