"""An untimed round that watches a side closely, which would disturb a timed one."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil
import psycopg

from ..hosts.host import Host, Variant
from ..record.gate import RUNNING, Diagnosis
from ..servers import statistics
from ..servers.base import Server

SECONDS = 1.2
IDLE = "IoWorkerMain"
Totals = defaultdict[str, float]


@dataclass
class _Watch:
    waits: Totals = field(default_factory=lambda: defaultdict(float))
    worker_waits: Totals = field(default_factory=lambda: defaultdict(float))
    usage: Totals = field(default_factory=lambda: defaultdict(float))


def diagnose(host: Host, variant: Variant) -> Diagnosis:
    watch = _Watch()
    runs, deadline = 0, time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        with host.serving(variant) as server:
            variant.workload.reset(server)
            plan = variant.workload.plan(server)
            before = statistics.reading(server) if server.owned else None
            with _watching(server, watch):
                variant.workload.run(server)
            if before:
                server.await_clients()
                for name, value in statistics.since(server, before).items():
                    watch.usage[name] += value
        runs += 1
    longest = sorted(watch.waits.items(), key=lambda item: -item[1])
    return Diagnosis(
        counters={name: total / runs for name, total in watch.usage.items()},
        waits={name: total / runs for name, total in longest[:8]},
        worker_waits={name: total / runs for name, total in watch.worker_waits.items()},
        plan=plan,
    )


@contextmanager
def _watching(server: Server, watch: _Watch) -> Iterator[None]:
    """Samples the wait events of backends and I/O workers, and follows their use of the CPU."""
    workers = {worker.pid for worker in server.io_workers()}
    standing = {*workers, server.session.info.backend_pid} if server.owned else set()
    first = {pid: _usage(pid) for pid in standing}
    last = dict(first)
    done = threading.Event()

    def follow(pids: set[int]) -> None:
        for pid in pids if server.owned else ():
            with suppress(psutil.Error):
                last[pid] = _usage(pid)

    def poll() -> None:
        with suppress(psycopg.Error):
            previous, polls = time.monotonic(), 0
            while not done.wait(0.001):
                rows = connection.execute(
                    "SELECT pid, wait_event FROM pg_stat_activity WHERE state = 'active'"
                    " AND backend_type IN ('client backend', 'parallel worker')"
                    " AND pid <> pg_backend_pid() AND usename = current_user"
                    " OR pid = ANY(%s)",
                    [list(workers)],
                ).fetchall()
                now = time.monotonic()
                for pid, event in rows:
                    if event != IDLE:
                        waits = watch.worker_waits if pid in workers else watch.waits
                        waits[event or RUNNING] += now - previous
                previous, polls = now, polls + 1
                if polls % 5 == 0:
                    follow({pid for pid, _ in rows})

    with server.connect() as connection:
        thread = threading.Thread(target=poll, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
    follow(standing)
    for pid, (cpu, switches) in last.items():
        cpu_before, switches_before = first.get(pid, (0, 0))
        who = "I/O worker" if pid in workers else "backend"
        watch.usage[f"{who} CPU, s"] += cpu - cpu_before
        watch.usage["context switches"] += switches - switches_before


def _usage(pid: int) -> tuple[float, int]:
    process = psutil.Process(pid)
    times = process.cpu_times()
    return times.user + times.system, sum(process.num_ctx_switches())
