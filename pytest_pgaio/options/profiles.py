"""Profiles: how large, how long and which cells."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

Size = int | tuple[float, ...]

# fmt: off
_SIZES: dict[str, tuple[Size, Size, Size]] = {
    # The `full` column holds the published parameters. A duration of 0 s means "count
    # transactions instead": pgbench cannot run for less than a second.
    #                          smoke    quick     full
    "load_scale":             (1,       1,        100),
    "pgbench_scale":          (2,       10,       100),
    "pgbench_buffers_mb":     (64,      64,       2048),
    "tpcb_transactions":      (300,     400,      400),
    "tpcb_seconds":           (0,       0,        600),
    "sustained_seconds":      (5,       10,       300),
    "scan_mb":                (72,      128,      4096),
    "full_scan_scale":        (3,       10,       1000),
    "read_only_tables":       (2,       4,        100),
    "read_only_rows":         (20_000,  50_000,   13_000_000),
    "read_only_buffers_mb":   (4,       16,       16384),
    "read_only_transactions": (100,     200,      200),
    "read_only_seconds":      (0,       0,        300),
    "read_only_warmup":       (0,       0,        600),
    "concurrent_clients":     (4,       8,        32),
    "churn_connections":      (40,      100,      5000),
    "fio_mb":                 (64,      256,      4096),
    "fio_milliseconds":       (100,     150,      1000),
    # Lists are cells: a test argument of the same name is parametrized over them.
    "tpcb_clients":           ((2,),    (2, 10, 20), (2, 10, 20)),
    "read_only_clients":      ((10,),   (10,),    (1, 10, 50)),
    "range_size":             ((100,),  (100,),   (100, 10_000)),
    "selectivity":            ((1,),    (1,),     (0.001, 0.01, 0.1, 1, 10, 50, 97)),
    "io_concurrency":         ((4,),    (4,),     (0, 1, 4, 16, 64)),
    "combine_blocks":         ((2,),    (2,),     (1, 2, 4, 16)),
    "fio_blocks":             ((16,),   (16,),    (1, 2, 4, 8, 16, 32, 64, 128)),
    "fio_depth":              ((16,),   (16,),    (1, 2, 4, 8, 16, 32)),
    "swept_workers":          ((32,),   (32,),    (1, 8, 32)),
}
# fmt: on
MAY_BE_ZERO = ("tpcb_seconds", "read_only_seconds", "read_only_warmup", "io_concurrency")


@dataclass(frozen=True)
class Profile:
    name: str
    sizes: Mapping[str, Size]
    gates: int
    """How many timed gates it holds under --io-method=all."""
    gate_seconds: float
    baseline_pairs: int

    def budget(self, timed: int, *, reference: bool) -> float:
        """Seconds for all timed gates of a green run. A few gates alone may use all of it."""
        return self.gate_seconds * max(timed, self.gates) * (2 if reference else 1)


def _profile(column: int, name: str, gates: int, seconds: float, pairs: int) -> Profile:
    sizes = {size: values[column] for size, values in _SIZES.items()}
    return Profile(name, sizes, gates, seconds, pairs)


PROFILES = {
    "smoke": _profile(0, "smoke", 7, 5, 12),
    "quick": _profile(1, "quick", 39, 240 / 36, 16),
    "full": _profile(2, "full", 1, math.inf, 12),
}
