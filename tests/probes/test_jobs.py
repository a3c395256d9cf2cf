"""How counts share cores and servers."""

import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import SUITE

from pytest_pgaio.probes import jobs
from pytest_pgaio.probes.jobs import Job, Jobs
from pytest_pgaio.servers.availability import NO_LOCKED_MEMORY
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.errors import BuildFault, Lacking

PATIENCE = 60


def variant(gate="", method="sync"):
    return SimpleNamespace(gate=gate, setup=Setup(method), workload=None)


class Server:
    started = is_small = True

    def __init__(self):
        self.variant, self.aborted = variant(), threading.Event()

    def can_count(self, workload):
        return True

    def abort(self):
        self.aborted.set()

    def close(self):
        pass


def cores(monkeypatch, number):
    monkeypatch.setattr(jobs, "at_once", lambda: number)


def test_eight_cores_keep_eight_counts_going_also_for_one_kind_of_server(monkeypatch):
    cores(monkeypatch, 8 + 1)
    together, queue = threading.Barrier(8, timeout=PATIENCE), Jobs({})
    waits = [lambda _: together.wait()] * 8 + [lambda _: None] * 64
    futures = [queue.add(Job(action, variant(), Server, "key")) for action in waits]
    assert sorted(future.result() for future in futures[:8]) == list(range(8))


def test_a_few_counts_wait_for_their_server_and_start_no_other(monkeypatch):
    cores(monkeypatch, 8)
    queue = Jobs({})
    futures = [queue.add(Job(lambda warm: warm, variant(), Server, "key")) for _ in range(5)]
    assert len({id(future.result()) for future in futures}) == 1


def test_the_lowest_rank_goes_first_and_a_stop_drops_the_rest(monkeypatch):
    cores(monkeypatch, 1)
    queue, order, free = Jobs({"late": 2, "changed": 1}), [], threading.Event()
    queue.add(Job(lambda _: free.wait(PATIENCE), variant()))
    names = ("late", "changed")
    futures = [queue.add(Job(lambda _, n=name: order.append(n), variant(name))) for name in names]
    free.set()
    futures[0].result()
    assert order == ["changed", "late"]

    stuck = queue.add(Job(lambda warm: warm.aborted.wait(PATIENCE), variant(), Server))
    waiting = queue.add(Job(lambda _: None, variant()))
    queue.stop()
    assert (stuck.result(), waiting.cancelled()) == (True, True)


def test_servers_that_do_not_all_get_their_rings_go_on_with_fewer_at_once(monkeypatch):
    cores(monkeypatch, 32)
    memory, refused = threading.Semaphore(2), threading.Event()

    def count(_):
        if not memory.acquire(blocking=False):
            refused.set()
            raise BuildFault(f"FATAL: could not setup {NO_LOCKED_MEMORY}", "digest")
        refused.wait(PATIENCE)
        memory.release()
        return "counted"

    queue = Jobs({})
    futures = [queue.add(Job(count, variant(method="io_uring"))) for _ in range(32)]
    assert {future.result() for future in futures} == {"counted"}


@pytest.mark.parametrize("cause", [NO_LOCKED_MEMORY, "it crashes"])
def test_a_server_that_cannot_start_even_alone_is_not_tried_for_each_count(monkeypatch, cause):
    cores(monkeypatch, 1)
    tries, queue = [], Jobs({})

    def count(server):
        tries.append(1)
        server.started = False
        raise BuildFault(cause, "digest")

    made = (Job(count, variant(method="io_uring"), Server, "key") for _ in range(20))
    assert all(cause in str(future.exception()) for future in [queue.add(job) for job in made])
    assert len(tries) <= 2


def test_a_module_that_one_count_lacks_fails_no_other_count_on_that_server():
    def lacking(_):
        raise Lacking("this build has no pg_prewarm", "digest")

    queue = Jobs({})
    assert queue.add(Job(lacking, variant(), Server, "key")).exception()
    assert queue.add(Job(lambda _: "counted", variant(), Server, "key")).result() == "counted"


def test_a_server_with_much_data_ends_when_no_count_waits_for_it(monkeypatch):
    monkeypatch.setattr(Server, "is_small", False)
    queue = Jobs({})
    first, second = (queue.add(Job(lambda it: it, variant(), Server, "k")).result() for _ in "12")
    assert first is not second


def test_gates_whose_servers_do_not_all_get_their_rings_pass(project, stock, io_uring):
    project.pytester.makeconftest(Path(__file__).with_name("few_rings.py").read_text())
    chosen = (*SUITE, "-k", "scan_counters", "--pgaio-profile=quick", "--pgaio-size=scan_mb=16")
    result = project.run(*chosen, "--io-method=io_uring", f"--pgaio-reference={stock.bindir}", "-s")
    assert set(project.verdicts.values()) == {"pass"}
    assert "refused a server its rings" in result.text
