"""What a kind is, and what it is given for one gate."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ..builds.build import Build
from ..record.entry import Entry
from ..record.gate import CONTROL, REFERENCE, SUBJECT, GateRecord
from ..run.answers import Answers
from ..run.experiment import Experiment
from ..run.plan import Plan
from ..servers.host import Host, Variant
from ..servers.settings import Setup
from ..workloads.base import Workload

# 18 raised these defaults from 1 and 10, which alone would pass for a gain from AIO.
ACROSS_MAJORS = {"effective_io_concurrency": "16", "maintenance_io_concurrency": "16"}
RESTART_SECONDS = 0.1


@dataclass(frozen=True)
class Terms:
    """What one gate is held to. A bound that is None was not overridden."""

    alpha: float = 0.002
    bound: float | None = None
    build_bound: float | None = None
    stored_bound: float | None = None
    min_pairs: int = 0
    max_pairs: int = 120
    recording: bool = False
    absolute: bool = False
    accepted: bool = False
    """Whether --pgaio-accept names the gate."""


@dataclass(frozen=True)
class Case:
    """One gate in one run."""

    name: str
    plan: Plan
    host: Host
    subject: Build
    reference: Build | None
    terms: Terms
    answers: Answers
    stored: Entry | None = None
    testbed: str = ""
    no_baseline: str = "no baseline"
    """What to say if a baseline is needed and there is none."""

    def variants(self, *, timed: bool) -> list[Variant]:
        """The subject, then the control and the reference where there are any."""
        plan, subject, reference = self.plan, self.subject, self.reference
        defaults = ACROSS_MAJORS if reference and reference.info.major != subject.info.major else {}

        def variant(
            name: str,
            label: str,
            build: Build = subject,
            setup: Setup = plan.setup,
            workload: Workload = plan.workload,
        ) -> Variant:
            return Variant(name, label, build, setup, workload, self.name, defaults, timed)

        made = [variant(SUBJECT, plan.workload.label or str(plan.setup))]
        if isinstance(plan.against, Workload):
            made.append(variant(CONTROL, plan.against.label or CONTROL, workload=plan.against))
        elif plan.against and plan.has_control:
            made.append(variant(CONTROL, str(plan.against), setup=plan.against))
        if reference:
            made.append(variant(REFERENCE, reference.info.name or REFERENCE, build=reference))
        return made


class Row(NamedTuple):
    """A line of the summary table."""

    gate: str
    subject: str = ""
    against: str = ""
    ratio: str = ""
    bound: str = ""
    pairs: str = ""
    verdict: str = ""


@dataclass(frozen=True)
class Explanation:
    lead: str
    """The largest difference, in one sentence."""
    rows: list[list[str]]
    """A heading row, then each figure for the subject and for the other side."""
    remarks: list[str]


class Kind:
    """Subclass this, write `experiment`, and register it in `kinds/__init__.py`."""

    name: ClassVar[str]
    fixture: ClassVar[str]
    """The fixture that makes a test a gate of this kind."""
    exact: ClassVar[bool] = False
    """A busy machine does not move it. Such gates run first, side by side in threads."""
    compares_builds: ClassVar[bool] = True

    def seconds(self, plan: Plan, *, reference: bool) -> float:
        """A rough time for the whole gate, for the estimate and for sharding."""
        return plan.workload.seconds()

    def expect(self, case: Case) -> None:
        """Called for each gate before it starts, and for the suite's gates before any starts."""

    def experiment(self, case: Case) -> Experiment:
        raise NotImplementedError

    def store(self, gate: GateRecord, entry: Entry, *, absolute: bool) -> Entry | None:
        """The gate's baseline entry after this run, or None to store nothing.

        `entry` is the old one, or a blank. Values that have not moved beyond noise should stay.
        """
        return None

    def stored_figures(self, entry: Entry, testbed: str) -> str:
        return ""

    def got_worse(self, old: Entry, new: Entry, testbed: str) -> bool:
        return False

    def rows(self, gate: GateRecord) -> list[Row]:
        figures = gate.findings[0].text if gate.findings else ""
        return [Row(gate.name, figures, verdict=gate.verdict)]

    def details(self, gate: GateRecord) -> list[str]:
        """Figures that are reported and not judged."""
        return []

    def explain(self, gate: GateRecord) -> Explanation | None:
        """Why a measured gate failed or stayed undecided."""
        return None
