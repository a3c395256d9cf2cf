"""When io_uring should go asynchronous: analysis of a fio grid of read size by depth."""

import math
from collections.abc import Callable, Mapping

from ..record.gate import CONTROL, SUBJECT
from ..record.measures import Metric
from ..record.run_record import RunRecord
from .grid_file import FioResult, Grid

BOUND = 1.10

Rule = Callable[[int, int], bool]
RULES: dict[str, Rule] = {
    "18": lambda blocks, depth: depth > 4,
    "19": lambda blocks, depth: depth > 4 or blocks >= 4,
}

Costs = Mapping[tuple[int, int], float]


def costs(grid: Grid) -> dict[tuple[int, int], float]:
    """The cost of going asynchronous: inline bandwidth over asynchronous bandwidth."""
    return {
        (blocks, depth): grid[blocks, depth, 0].bandwidth / grid[blocks, depth, 1].bandwidth
        for blocks, depth, forced in sorted(grid)
        if forced
    }


def crossovers(cost: Costs) -> dict[int, int | None]:
    """For each size, the first depth at which asynchronous wins."""
    first: dict[int, int | None] = {}
    for (size, depth), ratio in sorted(cost.items()):
        if first.get(size) is None:
            first[size] = depth if ratio < 1 else None
    return first


def worst(cost: Costs, rule: Rule) -> tuple[float, int, int] | None:
    """The highest cost among the cells that a rule sends asynchronous, with its cell."""
    return max(((ratio, *cell) for cell, ratio in cost.items() if rule(*cell)), default=None)


def suggestion(cost: Costs) -> tuple[float, float]:
    """The (depth, blocks) from which to go asynchronous; either may be infinite.

    It is the rule with the best geometric mean among those that keep every cell within the bound.
    """
    too_dear = [cell for cell, ratio in cost.items() if ratio > BOUND]
    largest, deepest = (max((cell[axis] for cell in too_dear), default=0) for axis in (0, 1))
    sizes, depths = ([*sorted({cell[axis] for cell in cost}), math.inf] for axis in (0, 1))
    logs: dict[tuple[float, float], float] = {cell: math.log(r) for cell, r in cost.items()}
    # A rule keeps a corner of the grid inline, and the best rule's corner has the largest sum.
    shallower = dict.fromkeys(sizes, 0.0)
    options = []
    for depth in depths:
        corner = 0.0
        for blocks in sizes:
            if depth > deepest and blocks > largest:
                options.append((corner, depth, blocks))
            corner += shallower[blocks]
            shallower[blocks] += logs.get((blocks, depth), 0)
    _, depth, blocks = max(options)
    return depth, blocks


def grid_of(run: RunRecord, *, one_core: bool) -> Grid:
    grid: dict[tuple[int, int, int], FioResult] = {}
    for gate in run.gates:
        given = gate.parameters
        if given.get("workload") == "FioRead" and given.get("one_core", False) == one_core:
            sides = [gate.sides.get(CONTROL), gate.sides.get(SUBJECT)]
            results = [
                FioResult(1 / side.cost, side.medians("metrics").get(Metric.LATENCY_MEAN, 0) * 1e3)
                for side in sides
                if side and side.cost
            ]
            if len(results) == 2:
                grid |= {(given["blocks"], given["depth"], n): results[n] for n in (0, 1)}
    return grid
