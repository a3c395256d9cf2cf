"""Real timed experiments on simulated costs and a fake clock."""

import math
import random
from pathlib import Path

from helpers import SIZES

from pytest_pgaio import Sample, Workload
from pytest_pgaio.builds.build import Build
from pytest_pgaio.hosts.host import Host, Taken
from pytest_pgaio.record.build import BuildInfo
from pytest_pgaio.record.entry import Entry
from pytest_pgaio.run.answers import Answers
from pytest_pgaio.run.case import GateCase, Terms
from pytest_pgaio.run.gate_task import GateTask
from pytest_pgaio.run.kinds import KINDS
from pytest_pgaio.run.plan import Plan
from pytest_pgaio.run.task import Label, judged
from pytest_pgaio.run.timed.experiment import TimedExperiment
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.verdict.policy import Policy

BUILD = Build(Path(), BuildInfo(digest="a" * 16, version="18.6", origin="source", options=[]))
OTHER_BUILD = BUILD.with_info(digest="b" * 16)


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
        found = [self.cost(variant) for variant in variants]
        samples = [one if isinstance(one, Sample) else Sample(cost=one) for one in found]
        return [Taken(sample, {}, None) for sample in samples]


def noisy(factors, deviation, seed):
    """A machine on which each gate's subject is slower by its factor, with rare stalls."""
    rng = random.Random(seed)

    def cost(variant):
        stall = rng.expovariate(1) if rng.random() < 0.05 else 0
        factor = factors[variant.gate] if variant.name == "subject" else 1
        return factor * math.exp(rng.gauss(0, deviation) + stall)

    return Machine(cost)


def gate_case(
    host, build, workload, *, stored=None, reference=None, counter=None, kind="counter", **plan
):
    plan = Plan(kind, workload.sized(SIZES), plan.pop("setup", Setup.named("worker")), **plan)
    entry = stored and Entry(gate="g", parameters={}, build=build.info.digest, counters=stored)
    terms = Terms(max_pairs=2)
    return GateCase("g", plan, host, build, reference, terms, Answers(), entry, counter=counter)


def run_gate(*arguments, **options):
    """The gate's record after all the rounds that it asks for."""
    case = gate_case(*arguments, **options)
    label = Label("g", "g", case.plan.kind, KINDS[case.plan.kind].exact)
    known = {"parameters": {}, "admit": lambda case: case, "gaps": [], "blocking_gaps": []}
    task = GateTask(label, case, Policy(), **known)
    while task.standing:
        task.advance(1)
    return judged(label, task.evidence(), Policy())


class Gate:
    """A task for the scheduler."""

    def __init__(
        self, machine, name="g", at_most=1.10, reference=None, stored=None, workload=None, **terms
    ):
        control = None if reference and not at_most else Setup("sync")
        plan = Plan("timed", workload or Workload(), Setup("worker", 3), control, at_most)
        case = GateCase(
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
        return self.experiment.evidence().checks[0].outcome
