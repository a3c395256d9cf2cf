"""Counting lists of workloads, each list on one warm server."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..builds.build import digest_of
from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..system.errors import PgaioError
from ..workloads.base import Workload
from ..workloads.paths import SEQUENCES, Statement
from .base import CountResult
from .callgrind.valgrind import Valgrind, find_valgrind
from .warm import WarmServer, counted_launch

Results = list[CountResult] | PgaioError


def count(
    host: LocalHost, variants: Sequence[Variant], runs: int = 1, *, as_timed: bool = False
) -> list[Results]:
    """Each variant `runs` times. Those that can share a server do, in the order given.

    Raises Unavailable where there is no valgrind.
    """
    valgrind = find_valgrind(host.resources.cache, host.resources.workspace)
    groups: dict[str, list[int]] = defaultdict(list)
    for place, variant in enumerate(variants):
        alone = as_timed or not _leaves_no_trace(variant.workload)
        groups[str(place) if alone else server_key(host, variant)].append(place)

    def count_group(places: list[int]) -> dict[int, Results]:
        workloads = [variants[place].workload for place in places]
        found = one_pass(host, valgrind, variants[places[0]], workloads, runs, as_timed=as_timed)
        return dict(zip(places, found, strict=True))

    results: dict[int, Results] = {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for found in pool.map(count_group, groups.values()):
            results |= found
    return [results[place] for place in range(len(variants))]


def one_pass(
    host: LocalHost,
    valgrind: Valgrind,
    variant: Variant,
    workloads: Sequence[Workload],
    runs: int = 1,
    *,
    as_timed: bool = False,
) -> Iterator[Results]:
    """The workloads in turn, on the variant's server. One that fails stops no other."""
    left = list(workloads)
    try:
        with WarmServer(host, variant, valgrind, as_timed=as_timed) as warm:
            while left:
                workload = left.pop(0)
                try:
                    if as_timed or sequence_of(workload):
                        yield [warm.count(workload) for _ in range(runs)]
                    else:
                        answer = warm.check(workload).answer
                        yield [replace(warm.count(workload), answer=answer) for _ in range(runs)]
                except PgaioError as error:
                    yield error
    except PgaioError as error:
        yield from [error] * len(left)


def sequence_of(workload: Workload) -> list[Workload]:
    """Empty if it is in none."""
    return next((sequence for sequence in SEQUENCES if workload in sequence), [])


def server_key(host: LocalHost, variant: Variant) -> str:
    """The same for variants whose counted servers are alike."""
    launch = counted_launch(host, variant)
    how = repr((str(variant.setup), sorted(launch.settings.items()), launch.one_core))
    return digest_of(
        [variant.build.info.digest, host.resources.data_for(variant.workload).key, how]
    )


def _leaves_no_trace(workload: Workload) -> bool:
    """Whether the next workload finds the data as it needs it."""
    return not workload.writes or isinstance(workload, Statement) or bool(sequence_of(workload))
