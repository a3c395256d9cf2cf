"""Counting gates again beside a run, to explain it. No verdict comes of that."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace

from ..record.counts import Change
from ..record.gate import REFERENCE, GateRecord
from ..verdict.policy import Policy
from .answers import Answers
from .case import GateCase
from .gate_task import GateTask
from .run import Run
from .scheduler import Scheduler
from .task import Label


@dataclass(frozen=True)
class Recount:
    run: Run

    def __call__(self, cases: Mapping[str, GateCase], occasion: str) -> dict[str, GateRecord]:
        """Both go by the ids of gates. `occasion` keeps the logs apart from the gates' own."""
        answers, tasks = Answers(), []
        for key, case in cases.items():
            name = f"{case.name}-{occasion}"
            task = GateTask(
                Label(key, name, case.plan.kind, exact=True),
                replace(case, name=name, answers=answers, stored=None),
                Policy(),
                parameters={},
                admit=lambda case: case,
                gaps=[],
                blocking_gaps=[],
            )
            tasks.append(task)
        # The plain loop: a run of gates would first look for those that run changed code.
        with closing(Run.decided(self.run, tasks, Scheduler(0, 0))) as order:
            records = {task.label.id: task.finish() for task in order}
        return {key: records[key] for key in cases}


def moved(gate: GateRecord) -> list[Change]:
    """The counts of an exact gate that differ from the reference's, and did so again."""
    counted = gate.counted
    if not (gate.exact and counted and counted.against == REFERENCE):
        return []
    return [c for c in counted.changes if c.reported and c.outcome in ("pass", "fail")]
