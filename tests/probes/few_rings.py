"""A conftest.py for a machine with 8 cores and locked memory for one server's rings.

A real limit would not do, since only some kernels charge rings to it.
"""

import os
import threading

from pytest_pgaio.servers.local import LocalServer
from pytest_pgaio.system.errors import PgaioError

holders, lock = set(), threading.Lock()
start, close = LocalServer.start, LocalServer.close


def start_within_the_limit(server, **options):
    with lock:
        if holders - {server}:
            print("refused a server its rings")
            raise PgaioError("could not setup io_uring queue: Cannot allocate memory")
        holders.add(server)
    start(server, **options)


def close_and_release(server):
    close(server)
    holders.discard(server)


LocalServer.start, LocalServer.close = start_within_the_limit, close_and_release
os.sched_getaffinity = lambda _: set(range(8))
