"""Instructions and system calls on each code path that storage patches touch."""

import pytest

from pytest_pgaio import InstructionGate
from pytest_pgaio.workloads.paths import CODE_PATHS, FIRST

METHODS = ("sync", "io_uring")
IN_QUICK = [name for name, path in CODE_PATHS.items() if not path.sources]


# The later paths differ from the first in code that is the same under every method.
@pytest.mark.pgaio(
    smoke=[f"{path}-worker*" for path in FIRST[:8]],
    quick=[
        *(f"{path}-{method}" for path in (*FIRST, "start", "stop") for method in METHODS),
        *(f"{path}-worker*" for path in IN_QUICK),
    ],
)
@pytest.mark.parametrize("path", CODE_PATHS)
def test_instructions(instruction_gate: InstructionGate, path: str) -> None:
    instruction_gate(CODE_PATHS[path])
