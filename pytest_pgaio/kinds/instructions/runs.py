"""Running workloads on one server under callgrind."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ...probes.callgrind.reader import read_counts
from ...probes.callgrind.server import CountedServer
from ...probes.callgrind.valgrind import Valgrind
from ...record.counts import Counts
from ...servers.host import Variant
from ...servers.local import Launch
from ...servers.local_host import LocalHost
from ...system.errors import PgaioError
from ...system.files import Model
from ...workloads.base import Workload
from ...workloads.paths import Statement
from ...workloads.query import Reader

RUNS = 3
SLOWDOWN = 50
"""How many times as long a workload may take under callgrind."""

STEADY = {
    # The background and WAL writers wake by the clock, and take work off the backend when they do.
    "bgwriter_lru_maxpages": "0",
    "bgwriter_delay": "10s",
    "wal_writer_delay": "10s",
    "wal_buffers": "64kB",
    # At higher levels a record is logged every 15 s, which moves the pages of the WAL.
    "wal_level": "minimal",
}
# With more than 4 reads in flight, io_uring uses kernel threads, which cannot be made to wait.
INLINE = {"effective_io_concurrency": "4", "maintenance_io_concurrency": "4"}
# Evicting a table visits every buffer. These few also run out, so the clock sweep is counted.
SMALL = {"shared_buffers": "64MB"}


class Tally(Model):
    """What counting a variant gave."""

    counts: Counts
    answer: str | None
    settings: dict[str, str]
    files: dict[str, str]
    """callgrind's own files, by name."""


def steady_launch(host: LocalHost, variant: Variant) -> Launch:
    defaults = {**variant.defaults, **STEADY}
    if variant.setup.method == "io_uring":
        defaults |= INLINE
    if isinstance(variant.workload, Statement):
        defaults |= SMALL
    return _launch(host, replace(variant, defaults=defaults))


def count_paths(
    host: LocalHost, valgrind: Valgrind, variant: Variant, paths: Sequence[Statement]
) -> list[Tally | PgaioError]:
    """Each path once, on one server with the variant's build. One that fails stops no other."""
    results: list[Tally | PgaioError] = []
    with _serving(host, valgrind, variant, steady_launch(host, variant)) as server:
        for path in paths:
            try:
                with server.watched():
                    server.sql("RESET ALL")
                    path.reset(server)
                    if path.warms_up:
                        path.execute(server)
                    with server.counting() as files, server.in_turns():
                        rows = path.execute(server)
                results.append(_tally(server, files, path.answer(rows)))
            except PgaioError as error:
                results.append(error)
    return results


def count_repeatedly(host: LocalHost, valgrind: Valgrind, variant: Variant) -> Tally:
    """Nothing is known of this workload, so further runs show how far its counts can be trusted."""
    workload, tallies = variant.workload, []
    with (
        _serving(host, valgrind, variant, steady_launch(host, variant)) as server,
        server.watched(),
    ):
        # The first run checks the result, and fills the caches of catalogs and open files.
        workload.reset(server)
        with server.in_turns():
            answer = workload.run(server).answer
        server.reruns = True
        for _ in range(RUNS):
            workload.reset(server)
            with server.counting() as files, server.in_turns():
                _work(server, workload)
            tallies.append(_tally(server, files, answer))
    instructions = [tally.counts.instructions for tally in tallies]
    system_calls = [tally.counts.system_calls for tally in tallies]
    least = tallies[instructions.index(min(instructions))]
    least.counts.more_instructions = max(instructions) - min(instructions)
    least.counts.system_calls = min(system_calls)
    least.counts.more_system_calls = max(system_calls) - min(system_calls)
    return least


def count_as_timed(host: LocalHost, valgrind: Valgrind, variant: Variant) -> Tally:
    """One run, just as a timed sample makes it. Such counts explain, and are never judged."""
    with _serving(host, valgrind, variant, _launch(host, variant)) as server, server.watched():
        variant.workload.reset(server)
        with server.counting() as files:
            _work(server, variant.workload)
        return _tally(server, files, None)


def _launch(host: LocalHost, variant: Variant) -> Launch:
    """A limit on the disk changes no count, and valgrind would not fit under one on memory."""
    # An elastic pool of workers grows by the clock, so it is held at its first size.
    setup = replace(variant.setup, elastic=False)
    launch = host.launch(replace(variant, setup=setup))
    timeout = host.resources.timeout or launch.timeout + 4 * SLOWDOWN * variant.workload.seconds()
    return replace(launch, timeout=timeout, disk=None)


@contextmanager
def _serving(
    host: LocalHost, valgrind: Valgrind, variant: Variant, launch: Launch
) -> Iterator[CountedServer]:
    """On a new copy, since what other gates left would show. So it needs no clean stop."""
    data = variant.workload.dataset()
    folder = host.clusters.copy(variant.build, data.cache_key, data.create)
    server = CountedServer(host.resources.workspace, folder, launch, valgrind)
    try:
        with server.watched():
            server.start()
        yield server
    finally:
        server.close()
        host.resources.logs.move_server_log(variant.gate, server.log)
        shutil.rmtree(folder, ignore_errors=True)


def _tally(server: CountedServer, files: dict[str, str], answer: str | None) -> Tally:
    counts = read_counts(files.values(), server.toolchain)
    return Tally(counts=counts, answer=answer, settings=server.settings, files=files)


def _work(server: CountedServer, workload: Workload) -> None:
    """A reader's `run` also asks the server for statistics, which would dilute its counts."""
    if isinstance(workload, Reader):
        workload.execute(server)
    else:
        workload.run(server)
