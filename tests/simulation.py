"""Real timed experiments on simulated costs and a fake clock."""

import math
import random
from pathlib import Path

from pytest_pgaio import Sample, Workload
from pytest_pgaio.builds.build import Build
from pytest_pgaio.kinds.base import Case, Terms
from pytest_pgaio.kinds.timed.experiment import TimedExperiment
from pytest_pgaio.record.build import BuildInfo
from pytest_pgaio.run.answers import Answers
from pytest_pgaio.run.plan import Plan
from pytest_pgaio.servers.host import Host, Taken
from pytest_pgaio.servers.settings import Setup

BUILD = Build(Path(), BuildInfo(digest="a" * 16, version="18.6", origin="source", options=[]))


class Machine(Host):
    """Each sample takes one second, and costs what `cost(variant)` says."""

    def __init__(self, cost):
        self.cost = cost
        self.sampled = []

    def clock(self):
        return len(self.sampled)

    def takes(self, workload):
        return True

    def sample(self, variants):
        self.sampled += variants
        return [Taken(Sample(cost=self.cost(variant)), {}, None) for variant in variants]


def noisy(factors, deviation, seed):
    """A machine on which each gate's subject is slower by its factor, with rare stalls."""
    rng = random.Random(seed)

    def cost(variant):
        stall = rng.expovariate(1) if rng.random() < 0.05 else 0
        factor = factors[variant.gate] if variant.name == "subject" else 1
        return factor * math.exp(rng.gauss(0, deviation) + stall)

    return Machine(cost)


class Gate:
    """A task for the scheduler."""

    def __init__(
        self, machine, name="g", at_most=1.10, reference=None, stored=None, workload=None, **terms
    ):
        plan = Plan("timed", workload or Workload(), Setup("worker", 3), Setup("sync"), at_most)
        case = Case(
            name, plan, machine, BUILD, reference, Terms(**terms), Answers(), stored, "here"
        )
        self.name = name
        self.experiment = TimedExperiment(case)
        self.experiment.rng.seed(name)
        self.standing = self.experiment.standing()

    def advance(self, rounds):
        for _ in range(rounds):
            if self.standing:
                self.experiment.step()
                self.standing = self.experiment.standing()
        return self

    @property
    def outcome(self):
        return self.experiment._trials[0].test.outcome
