"""The read-only OLTP study in small: 17 against 18 under each method, with and without latency.

python benchmarks/read_only_study.py [--rounds N] [LATENCY ...]
"""

import argparse
import math
import random
import statistics
from contextlib import ExitStack
from dataclasses import dataclass

from pytest_pgaio import ReadOnly
from pytest_pgaio.builds.conda import provision
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.table import parse_options
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.system.workspace import machine_lock
from pytest_pgaio.verdict.judge import estimate

METHODS = ("sync", "worker", "io_uring")
TRANSACTIONS = {(100, 1): 8, (100, 10): 40, (10_000, 1): 80, (10_000, 10): 400}
"""By range size and clients. The workload runs a fortieth of them for the long ranges."""


@dataclass(frozen=True)
class Cold(ReadOnly):
    """The study's data was five times its memory. Ours would fit, so each sample starts cold."""

    def reset(self, server):
        server.set_cache("cold", [f"sbtest{n + 1}" for n in range(self.tables)])


def cell(hosts, old, workload, rounds):
    variants = [Variant("17", "17", old, Setup("sync"), workload)]
    variants += [
        Variant(name, name, hosts.subject, Setup.named(name), workload) for name in METHODS
    ]
    costs = {variant.name: [] for variant in variants}
    for _ in range(rounds):
        random.shuffle(variants)
        for variant, taken in zip(variants, hosts.local.sample(variants), strict=True):
            costs[variant.name].append(taken.sample.cost)
    yield f"{1 / statistics.median(costs['17']):,.0f}"
    for name in METHODS:
        logs = [math.log(a / b) for a, b in zip(costs[name], costs["17"], strict=True)]
        yield "{:.2f}x ({:.2f} to {:.2f})".format(*estimate(logs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("latencies", nargs="*", default=["0", "1ms"])
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    cache = Cache(print)
    old, new = provision(cache, "17"), provision(cache, "18")
    print("| Latency | Range | Clients | 17, queries a second |", " | ".join(METHODS), "|")
    for latency in given.latencies:
        options = parse_options({"latency": latency})
        with machine_lock(print), ExitStack() as stack:
            hosts = Hosts(options, cache, new, stack)
            for (span, clients), transactions in TRANSACTIONS.items():
                workload = Cold(clients, span, rows=200_000, transactions=transactions)
                figures = cell(hosts, old, workload.sized(options.sizes), given.rounds)
                print(f"| {latency} | {span:,} | {clients} |", " | ".join(figures), "|", flush=True)


if __name__ == "__main__":
    main()
