"""What `pgaio advise` measures: first the method and workers, then the depth under the best."""

from collections.abc import Sequence

from ..options.table import Options
from ..options.values import METHODS
from ..report.advice import advised_setup
from ..servers.settings import Setup
from ..workloads.tpcb import Tpcb
from .contest import Contest, Goal
from .entrants import Entrant
from .lineup import line_up
from .tasks import Task

GOAL = Goal(precision=0.03, seconds=60)
SCANS = (("seq", "cached"), ("bitmap", "cold"))
PROFILE = "smoke"
"""Its small data gives the most rounds in the time."""
WORKERS = (3, 8)
DEPTH = "effective_io_concurrency"
DEPTHS = ("4", "16", "64")
FIRST_SHARE = 0.75
"""Of the time, for the methods. They have more pairs to tell apart than the depths have."""


def measure_for_advice(
    contest: Contest, entrant: Entrant, tasks: Sequence[Task], options: Options
) -> None:
    """Advice needs a winner that beats all others, so every two variants are compared."""
    seconds = contest.comparison.time_limit
    default = contest.comparison.default_setup
    wanted = [Setup.named(default)]
    for method in options.io_method or METHODS:
        if method == "worker":
            wanted += [Setup(method, n) for n in options.io_workers or WORKERS if n != "auto"]
        else:
            wanted.append(Setup(method))
    by_name = bool(options.io_method) and not options.every_method
    setups = contest.available(list(dict.fromkeys(wanted)), required=by_name)
    if len(setups) > 1:
        lineup = line_up([entrant], setups, {}).all_against_all()
        contest.measure(tasks, lineup, FIRST_SHARE * seconds, instructions=False)

    contest.check({DEPTH: DEPTHS})
    depths = tuple(dict.fromkeys([contest.comparison.defaults[DEPTH], *DEPTHS]))
    setup = Setup.named(advised_setup(contest.record) or default)
    lineup = line_up([entrant], [setup], {DEPTH: depths})
    # Short transactions never look ahead, and the depth matters most where reads have to wait.
    reading = [task for task in tasks if not isinstance(task.workload, Tpcb)]
    cold = [task for task in reading if getattr(task.workload, "cache", None) == "cold"]
    streaming = [Task(f"{task.name} by depth", task.workload) for task in cold or reading]
    if streaming:
        left = (1 - FIRST_SHARE) * seconds
        contest.measure(streaming, lineup.all_against_all(), left, instructions=False)
