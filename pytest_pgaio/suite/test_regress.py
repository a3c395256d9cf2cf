"""PostgreSQL's own tests. Those that run changed code which no other gate ran become gates."""

from pytest_pgaio import InstructionGate, Workload


def test_regress(regress_gate: InstructionGate, sql_test: Workload) -> None:
    regress_gate(sql_test)
