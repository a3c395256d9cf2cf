"""What a run is doing, and about how long that will take, as one line."""

import math
from collections.abc import Callable, Sequence

from ..probes.jobs import at_once
from ..report.facts import counted
from ..run.gate_task import GateTask
from ..run.kinds import KINDS

PRIOR_SHARE = 0.25
"""The pace starts as if so much of the work had gone as estimated."""


class Stage:
    """The exact gates of a run, or its timed ones."""

    def __init__(
        self, tasks: Sequence[GateTask], clock: Callable[[], float], *, timing_follows: bool = False
    ) -> None:
        self._tasks = tasks
        self._estimates = {task: _estimate(task) for task in tasks}
        self._clock = clock
        self._started = clock()
        self._timing_follows = timing_follows

    def status(self, decided: int, total: int, budget: float) -> str:
        """`budget` is what the run may still spend on timing."""
        waiting = [task for task in self._tasks if task.standing]
        tally = f"{decided} of {total} gates decided"
        if all(task.label.exact for task in self._tasks):
            text = f"counting: {tally}, about {time_left(self._seconds_to_go())}"
            if self._timing_follows:
                text += " before timing"
            ranks = waiting[0].case.counter.ranks if waiting and waiting[0].case.counter else {}
            names = sorted((task.label.name for task in waiting), key=lambda n: ranks.get(n, 0))
            return f"{text}; at {names[0]}" if names else text
        text = f"timing: {tally}" + (f", up to {time_left(budget)}" if budget < math.inf else "")
        standings = [(task.standing, task.label.name) for task in waiting if task.standing]
        worst = max(standings, key=lambda pair: pair[0].suspicion, default=None)
        if worst and worst[0].suspicion > 0:
            text += f", suspect: {worst[1]} ({counted(worst[0].rounds, 'round')})"
        return text

    def _seconds_to_go(self) -> float:
        done = sum(seconds for task, seconds in self._estimates.items() if not task.standing)
        to_go = sum(seconds for task, seconds in self._estimates.items() if task.standing)
        prior = PRIOR_SHARE * (done + to_go)
        seconds = self._clock() - self._started + prior / at_once()
        return seconds * to_go / (done + prior) if to_go else 0


def time_left(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * max(1, math.ceil(seconds / 5))} s left"
    return f"{seconds / 60:.0f} min left" if seconds < 7200 else f"{seconds / 3600:.1f} h left"


def _estimate(task: GateTask) -> float:
    plan = task.case.plan
    return KINDS[plan.kind].seconds(plan, 2 if task.case.reference else 1)
