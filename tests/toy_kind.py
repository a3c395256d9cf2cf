"""A whole kind in one file: it counts the rows of pg_class, which must not grow."""

import pytest

from pytest_pgaio.kinds import register
from pytest_pgaio.kinds.base import Kind
from pytest_pgaio.plugin import gate_fixture
from pytest_pgaio.record.gate import SUBJECT, Evidence, Finding
from pytest_pgaio.run.experiment import Experiment
from pytest_pgaio.run.scheduler import Standing


class CountingRelations(Experiment):
    def __init__(self, case):
        super().__init__(case.host, case.variants(timed=False), case.answers)
        self.stored = case.stored.counters["relations"] if case.stored else None

    def standing(self):
        return None if self.rounds else Standing()

    def step(self):
        self.seen = self.take_round([SUBJECT])[SUBJECT].metrics["relations"]

    def evidence(self):
        outcome = self.stored and ("fail" if self.seen > self.stored else "pass")
        finding = Finding(basis="exact", outcome=outcome, text=f"{self.seen:g} relations")
        return Evidence(sides=self.sides, findings=[finding])


class Toy(Kind):
    name = "toy"
    fixture = "toy_gate"
    exact = True

    def experiment(self, case):
        return CountingRelations(case)

    def store(self, gate, entry, *, absolute):
        return entry.model_copy(update={"counters": gate.sides[SUBJECT].medians("metrics")})


@pytest.fixture
def toy_gate(request, pgaio_setup):
    return gate_fixture(request)


register(Toy())
