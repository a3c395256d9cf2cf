"""What one gate is given in one run: its plan, its builds and its bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..builds.build import Build
from ..hosts.host import Host, Variant
from ..patch.coverage import Coverage
from ..patch.traps import Traps
from ..probes.base import Steps
from ..probes.counter import Counter
from ..record.entry import Entry
from ..record.gate import CONTROL, REFERENCE, SUBJECT
from ..regress.assignment import Assignment
from ..servers.settings import Setup
from ..workloads.base import Workload
from .answers import Answers
from .experiment import like_for_like
from .plan import Plan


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
    counts_unchanged: bool = False
    """The exact gates of the workload's code found no change, so a wider bound may be cleared."""
    runs_changed_code: bool = False


@dataclass(frozen=True)
class GateCase:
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
    counter: Counter | None = None
    """None on a server that we do not start."""
    coverage: Coverage | None = None
    """None without a reference build."""
    traps: Traps | None = None
    """For a timed gate that needs only one round if none of these fires."""
    steps: dict[str, Steps] = field(default_factory=dict)
    """By side, those of its latest count under callgrind."""
    trying: Mapping[str, str] = field(default_factory=dict)
    """Settings for the build under test alone."""
    assignment: Assignment | None = None
    """Only for one of PostgreSQL's test files."""

    def variants(self, *, timed: bool) -> list[Variant]:
        """The subject, then the control and the reference where there are any."""
        plan, subject, reference = self.plan, self.subject, self.reference
        defaults = like_for_like([subject, reference or subject])

        def variant(
            name: str,
            label: str,
            build: Build = subject,
            setup: Setup = plan.setup,
            workload: Workload = plan.workload,
        ) -> Variant:
            own = {**defaults, **self.trying} if build is subject else defaults
            return Variant(name, label, build, setup, workload, self.name, own, timed)

        made = [variant(SUBJECT, plan.workload.label or str(plan.setup))]
        if isinstance(plan.against, Workload):
            made.append(variant(CONTROL, plan.against.label or CONTROL, workload=plan.against))
        elif plan.against and plan.has_control:
            made.append(variant(CONTROL, str(plan.against), setup=plan.against))
        if reference:
            made.append(variant(REFERENCE, reference.info.name or REFERENCE, build=reference))
        return made
