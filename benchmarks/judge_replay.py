"""Replays real paired timings of two identical servers through the judge.

python benchmarks/judge_replay.py [RECORDING.csv]
"""

import csv
import random
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from pytest_pgaio import judge

WINDOW = 60
TRIALS = 400
MEAN_OF = 5
"""pytest-benchmark's default number of rounds for a slow test."""
TARGETS = {
    1.0: lambda fail, passed, pairs: fail == 0 and passed >= 0.94,
    1.10: lambda fail, passed, pairs: fail <= 0.015,
    1.25: lambda fail, passed, pairs: fail >= 0.93,
    1.5: lambda fail, passed, pairs: fail >= 0.995 and pairs <= 14,
}


def read(path: Path) -> list[list[tuple[float, float]]]:
    workloads = defaultdict(list)
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            workloads[row["workload"]].append((float(row["a"]), float(row["b"])))
    return list(workloads.values())


def window(pairs: list[tuple[float, float]], rng: random.Random) -> list[tuple[float, float]]:
    start = rng.randrange(max(1, len(pairs) - WINDOW + 1))
    return pairs[start : start + WINDOW]


def stored_mean_fails(pairs: list[tuple[float, float]], factor: float, rng: random.Random) -> bool:
    """--benchmark-compare-fail=mean:10%, with the stored run taken at another time."""
    stored, now = (statistics.fmean(a for a, _ in window(pairs, rng)[:MEAN_OF]) for _ in range(2))
    return factor * now > 1.10 * stored


def main() -> int:
    default = Path(__file__).with_name("identical-servers.csv")
    workloads = read(Path(sys.argv[1]) if len(sys.argv) > 1 else default)
    print("factor  fail    pass    pairs  fail, a slowed  b slowed  stored mean fails  target")
    met = True
    for factor, target in TARGETS.items():
        rng = random.Random(18)
        trials = [pairs for pairs in workloads for _ in range(TRIALS)]
        sides = [
            [judge((factor * p[s], p[1 - s]) for p in window(pairs, rng)) for pairs in trials]
            for s in (0, 1)
        ]
        results = sides[0] + sides[1]
        fail_a, fail_b = (statistics.fmean(r.outcome == "fail" for r in side) for side in sides)
        fail, passed = (fail_a + fail_b) / 2, statistics.fmean(r.outcome == "pass" for r in results)
        length = statistics.fmean(result.pairs for result in results)
        naive = statistics.fmean(stored_mean_fails(pairs, factor, rng) for pairs in trials)
        met &= (reached := target(fail, passed, length))
        print(
            f"{factor:<8.2f}{fail:<8.1%}{passed:<8.1%}{length:<7.1f}{fail_a:<16.1%}{fail_b:<10.1%}"
            f"{naive:<19.1%}{'met' if reached else 'MISSED'}"
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
