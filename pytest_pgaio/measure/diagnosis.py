"""An untimed round that watches a side closely, which would disturb a timed one."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil
import psycopg

from ..server import counters
from ..server.base import Server
from .lab import Arm, Lab
from .record import Diagnosis

SECONDS = 1.0
RUNNING = "no wait event"


@dataclass
class _Watch:
    waits: Counter[str] = field(default_factory=Counter)
    usage: dict[str, float] = field(default_factory=dict)


def diagnose(lab: Lab, arm: Arm) -> Diagnosis:
    watch = _Watch()
    runs, spent = 0, 0.0
    read = counters.Reading(0, 0, 0)
    with lab.serving(arm) as server:
        while spent < SECONDS and runs < 20:
            arm.workload.reset(server)
            before = counters.reading(server) if server.owned else read
            with _watching(server, watch):
                started = time.monotonic()
                arm.workload.run(server)
                spent += time.monotonic() - started
            if server.owned:
                time.sleep(0.02)  # Clients' backends report their reads as they exit.
                read = counters.reading(server) - (before - read)
            runs += 1
        found = {name: total / runs for name, total in watch.usage.items()}
        if read.reads:
            found |= {"reads": read.reads / runs, "bytes a read": read.bytes / read.reads}
            if counters.io_workers(server):
                found["worker share"] = min(1, read.worker_bytes / read.bytes)
        waits = {name: total / runs / 1e6 for name, total in watch.waits.most_common(8)}
        return Diagnosis(counters=found, waits=waits, plan=arm.workload.plan(server))


@contextmanager
def _watching(server: Server, watch: _Watch) -> Iterator[None]:
    """Samples the backends' wait events, and follows each process's use of the CPU."""
    workers = {worker.pid for worker in counters.io_workers(server)}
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
                ).fetchall()
                now = time.monotonic()
                for _, event in rows:
                    watch.waits[event or RUNNING] += round((now - previous) * 1e6)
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
        for name, amount in (
            (f"{who} CPU, s", cpu - cpu_before),
            ("context switches", switches - switches_before),
        ):
            watch.usage[name] = watch.usage.get(name, 0) + amount


def _usage(pid: int) -> tuple[float, int]:
    process = psutil.Process(pid)
    times = process.cpu_times()
    return times.user + times.system, sum(process.num_ctx_switches())
