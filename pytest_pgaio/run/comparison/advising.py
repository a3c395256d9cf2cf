"""What `pgaio advise` measures: first the method and workers, then the depth under the best."""

from collections.abc import Sequence
from dataclasses import replace

from ...options.values import METHODS
from ...report.advice import best_setup
from ...servers.settings import Setup
from ...workloads.tpcb import Tpcb
from .comparison_run import ComparisonRun
from .grid import Axes, NamedWorkload, cells_of
from .settings import usual_values

PRECISION = 0.03
SECONDS = 60
SCANS = (("seq", "cached"), ("bitmap", "cold"))
PROFILE = "smoke"
"""Its small data gives the most rounds in the time."""
WORKERS = (3, 8)
DEPTH = "effective_io_concurrency"
DEPTHS = ("4", "16", "64")
FIRST_SHARE = 0.75
"""Of the time, for the methods. They have more pairs to tell apart than the depths have."""


def measure_for_advice(run: ComparisonRun, workloads: Sequence[NamedWorkload]) -> None:
    comparison = run.comparison
    if len(setups := _candidates(run)) > 1:
        _stage(run, workloads, setups, {}, FIRST_SHARE)

    comparison.defaults |= usual_values(run.context, {DEPTH: DEPTHS})
    depths = tuple(dict.fromkeys([comparison.defaults[DEPTH], *DEPTHS]))
    setup = Setup.named(best_setup(run.record) or comparison.default_setup)
    # Short transactions never look ahead, and the depth matters most where reads have to wait.
    reading = [named for named in workloads if not isinstance(named.workload, Tpcb)]
    cold = [named for named in reading if getattr(named.workload, "cache", None) == "cold"]
    if streaming := [replace(named, name=f"{named.name} by depth") for named in cold or reading]:
        _stage(run, streaming, [setup], {DEPTH: depths}, 1 - FIRST_SHARE)


def _candidates(run: ComparisonRun) -> list[Setup]:
    options = run.context.options
    wanted = [Setup.named(run.comparison.default_setup)]
    for method in options.io_method or METHODS:
        if method == "worker":
            wanted += [Setup(method, n) for n in options.io_workers or WORKERS if n != "auto"]
        else:
            wanted.append(Setup(method))
    by_name = bool(options.io_method) and not options.every_method
    return run.available(list(dict.fromkeys(wanted)), required=by_name)


def _stage(
    run: ComparisonRun,
    workloads: Sequence[NamedWorkload],
    setups: Sequence[Setup],
    varied: Axes,
    share: float,
) -> None:
    """Advice needs a winner that beats all others, so every two variants are compared."""
    cells = [cell.all_against_all() for cell in cells_of(workloads, run.builds, setups, varied)]
    run.measure(cells, share * run.comparison.time_limit)
