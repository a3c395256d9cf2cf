"""Spreading a long history's work over the cores."""

import gc
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

FEWEST = 8
"""With fewer items, starting the processes takes longer than the work."""


def map_on_all_cores(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < FEWEST:
        return list(map(function, items))
    workers = min(len(os.sched_getaffinity(0)), len(items))
    # By default the collector runs hundreds of times while one record is being read.
    with ProcessPoolExecutor(workers, initializer=gc.set_threshold, initargs=(200_000,)) as pool:
        return list(pool.map(function, items))
